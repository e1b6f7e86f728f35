"""The ways to run a transition: plain, taped, or as native code."""

import warnings
from functools import partial

from torch import Tensor

from orzoo.compiler.function import NativeFunction
from orzoo.compiler.packed import Packed
from orzoo.compiler.step import NativeStep
from orzoo.compiler.tape import Taped
from orzoo.compiler.trace import Unsupported
from orzoo.compiler.watch import Watch
from orzoo.core.game import Game
from orzoo.core.tensors import Instances, Tensors
from orzoo.core.timestep import Formatter
from orzoo.core.transition import Kernel, Transition

# What following a changed rule costs, and may cost before it must pay, in eager steps of one row.
_RECORDING, _BUILDING, _ALLOWANCE = 150, 3000, 40_000
_ROWS_PER_STEP = 128  # so many more rows take as long as a step of one


class Stepper:
    """A transition and its formatter, on the quickest path that is right for them."""

    def __init__(self, transition: Transition, formatter: Formatter, compile: bool) -> None:
        self._transition, self._present = transition, formatter
        spec = transition.game.spec
        self._apart = spec.settles_apart
        self._rules, self._generators = map(Watch, _users_code(transition.game))
        self.kernel: Kernel = Taped(transition) if spec.tapes else transition
        self.native: NativeStep | None = None
        self._looping: NativeFunction | None = None
        self._due = self.compiled = compile
        self._built: set[int] = set()
        self._credit, self._rows = _ALLOWANCE, 0

    def outdated(self) -> bool:
        """Whether a user's code has changed. If it is the step's, that is compiled again."""
        if changed := self._rules.changed():
            self.native, self._due = None, self.compiled
        return self._generators.changed() or changed

    def __call__(
        self, instances: Instances, state: Tensors, action: Tensor, settings: Tensors, donated: bool
    ) -> tuple[Tensors, Tensors]:
        """`donated`: nobody will read `state` again."""
        if self._due:
            self._compile(instances, state, _inputs(action, settings))
        if self._looping is not None:
            made = self._looping(instances, state, _inputs(action, settings))
            return self._transition.settle(instances, *made)
        if self.native is None:
            state = state._like(vars(state)) if isinstance(state, Packed) else state
            return self._outputs(self.kernel, instances, state, _inputs(action, settings))
        self._rows += _ROWS_PER_STEP + action.shape[0]
        made = self.native(instances.table, state, action, settings, donated)
        return self._transition.settle(instances, *made) if self._apart else made

    def _compile(self, instances: Instances, state: Tensors, inputs: Tensors) -> None:
        try:
            if not state.instance.is_cpu:
                raise Unsupported(f"the device {state.instance.device}")
            if self._transition.game.spec.loops:
                step = partial(self._outputs, self._transition.play)
                self._looping, self._due = NativeFunction(step, instances, state, inputs), False
                return
            native = self._recorded(instances, state, inputs)
            source = hash(native.library.source)
            self._credit -= _RECORDING + _BUILDING * (source not in self._built)
            if self._credit + self._rows // _ROWS_PER_STEP < 0:
                raise Unsupported("a rule that changes too often; keep its numbers in a tensor")
            native.library.load()
            self._built.add(source)
            self.native, self._due = native, False
        except Unsupported as reason:
            self._due = self.compiled = False
            warnings.warn(f"compile=True is running eager, because of {reason}", stacklevel=1)

    def _recorded(self, instances: Instances, state: Tensors, inputs: Tensors) -> NativeStep:
        step = partial(self._outputs, self._transition.play if self._apart else self._transition)
        for _ in range(2):  # the first run may fill a cache
            before = self._rules.imprint()
            native = NativeStep(step, instances, state, inputs, self._present.lazy)
            if self._rules.imprint() == before:
                return native
        raise Unsupported("a rule that draws random numbers, or changes itself, at each call")

    def _outputs(
        self, kernel: Kernel, instances: Instances, state: Tensors, inputs: Tensors
    ) -> tuple[Tensors, Tensors]:
        state, outputs = kernel(instances, state, inputs)
        return state, self._present(instances, state, outputs)


def _inputs(action: Tensor, settings: Tensors) -> Tensors:
    return settings.replace(action=action.view(action.shape[0], -1))


def _users_code(game: Game) -> tuple[tuple, tuple]:
    """What a step calls of it, and what only the start of an episode does."""
    rules, generators = game.spec.user_rules, game.spec.user_generators
    if type(game).__module__.startswith("orzoo."):
        return rules, generators
    step = game.acting, game.action_mask, game.observe, game.step, game.done, game.finalize
    return (*rules, *step), (*generators, game.generate, game.reset)
