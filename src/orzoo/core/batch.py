"""The batch runner: seeding, illegal actions, step caps, auto-reset, sampling and compiling."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orzoo.compiler.packed import Packed
from orzoo.compiler.stepper import Stepper
from orzoo.core.actions import Sampler, checked
from orzoo.core.autoreset import Episodes, Seed
from orzoo.core.game import Game, provides
from orzoo.core.random import Stream
from orzoo.core.state import Rows, State
from orzoo.core.tensors import Instances, Tensors, form_of, outside_inference
from orzoo.core.timestep import Final, Formatter, Layout, Step
from orzoo.core.transition import Transition
from orzoo.utils.errors import InputError, illegal
from orzoo.utils.memory import check_memory, within_memory
from orzoo.utils.process import keep_memory
from orzoo.utils.validate import check_bool, check_int, check_number, one_of

RENDER_MODES = ("human", "rgb_array")
Replaced = tuple[Tensor, State, Tensors]  # an auto-reset's rows, their last state and outputs


class Batch:
    """Many episodes of one game, stepped together: tensors in, tensors out.

    Build one with `orzoo.make_batch`. Treat the tensors that it hands out as read-only.

    Args:
        game: The rules.
        batch_size: How many episodes.
        device: Where the tensors live.
        compile: Build the step once as native code, which is much faster.
        autoreset: Replace finished episodes: `"same_step"` (or True), `"next_step"`, or False.
        observation: `"dict"` for named fields, `"flat"` for one vector that starts with the mask.
        on_illegal: What an illegal action does: `"penalize"`, `"terminate"` or `"raise"`.
        illegal_penalty: What an illegal action costs. By default about one typical step.
        reward: `"dense"`, or `"sparse"` for the same sum at the episode's end.
        shared_reward: Pay every agent the team's reward, in place of its own share.
        max_cycles: How many decisions each agent may make before the episode is cut short.
        render_mode: `"rgb_array"` returns pictures, and `"human"` shows them in a window.
    """

    def __init__(
        self,
        game: Game,
        batch_size: int = 1,
        device: torch.device | str = "cpu",
        *,
        compile: bool = False,
        autoreset: bool | str = False,
        observation: str = "dict",
        on_illegal: str = "penalize",
        illegal_penalty: float | None = None,
        reward: str = "dense",
        shared_reward: bool = False,
        max_cycles: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        self.game, self.spec, self.layout = game, game.spec, Layout(game.spec)
        self.batch_size, self.device = check_int("batch_size", batch_size), torch.device(device)
        if self.device.type == "cpu":  # a GPU refuses by itself
            views = self.batch_size * self.spec.actors
            check_memory(f"a batch of {self.batch_size:,}", 4 * views * self.layout.size)
        one_of("autoreset", autoreset, (False, True, "same_step", "next_step"))
        self.autoreset = autoreset if isinstance(autoreset, str) else autoreset and "same_step"
        self.observation = one_of("observation", observation, ("flat", "dict"))
        self.on_illegal = one_of("on_illegal", on_illegal, ("penalize", "terminate", "raise"))
        self.shared_reward = check_bool("shared_reward", shared_reward)
        self.render_modes = RENDER_MODES if provides(game, "render") else ()
        self.render_mode = one_of("render_mode", render_mode, (None, *self.render_modes))
        sparse = one_of("reward", reward, ("dense", "sparse", *self.spec.rewards)) == "sparse"
        self.transition = Transition(game, on_illegal == "terminate", sparse)
        if illegal_penalty is None and on_illegal == "terminate":
            illegal_penalty = self.spec.forfeit_penalty
        if illegal_penalty is None:
            illegal_penalty = self.spec.illegal_penalty
        self._settings = Tensors()  # what a step takes besides the action
        self.illegal_penalty = illegal_penalty
        self.max_cycles = self.spec.max_cycles if max_cycles is None else max_cycles
        keep_memory()
        self._compile = check_bool("compile", compile) and self.spec.compiles
        flat = self.observation == "flat"
        self.formatter = Formatter(self.spec, self.layout if flat else None, named=not flat)
        self._stepper: Stepper | None = None
        self._episodes: Episodes | None = None
        self._instances: Instances | None = None
        self._last: Step | None = None
        self._outputs: Tensors
        self._window: Any = None

    @property
    def max_cycles(self) -> int:
        """How many decisions each agent may make. It may be changed at any time."""
        return self._max_cycles

    @max_cycles.setter
    def max_cycles(self, value: int) -> None:
        self._max_cycles = check_int("max_cycles", value)
        cap = torch.tensor(self._max_cycles, dtype=torch.float32, device=self.device)
        self._settings = self._settings.replace(max_cycles=cap)

    @property
    def illegal_penalty(self) -> float:
        """What an illegal action costs. It may be changed at any time."""
        return self._illegal_penalty

    @illegal_penalty.setter
    def illegal_penalty(self, value: float) -> None:
        self._illegal_penalty = check_number("illegal_penalty", value)
        penalty = torch.tensor(float(value), dtype=self.spec.dtype, device=self.device)
        self._settings = self._settings.replace(illegal_penalty=penalty)

    @property
    def compiled(self) -> bool:
        """Whether steps run compiled. The first reset builds or loads the code."""
        return self._stepper is not None and self._stepper.compiled

    @property
    def state(self) -> State:
        """The episodes as they stand. Assign `batch.state[rows]`, or an earlier state, to fork."""
        self._started()
        self._aliased = True
        return self._state

    @state.setter
    @outside_inference
    def state(self, state: State) -> None:
        if not isinstance(state, State) or _form(state) != _form(self.state) or not len(state):
            raise InputError("assign rows of a state that came from a batch with the same options")
        if self.autoreset and len(state) != self.batch_size:
            raise InputError(f"with autoreset a state keeps its {self.batch_size} rows")
        self._started().forget()
        self._observe_again(state)

    @property
    @within_memory
    def last(self) -> Step:
        """What the latest reset, step or assignment of the state showed."""
        self._started()
        return self._last or self._timestep()

    @outside_inference
    @within_memory
    def reset(self, seed: Seed = None) -> Step:
        """Begin an episode in every row: the first of a seed, or without one the next.

        Args:
            seed: An integer, or a list that makes each row the single environment of its seed.
        """
        if seed is not None or self._episodes is None:
            self._episodes = Episodes(self.transition, seed, self.batch_size, self.device)
            self._samplers: dict[int, Sampler] = {}
        self._keep(*self._advance(self._episodes.start(self._current(), self._pack)))
        return self.last

    def step(self, action: Any) -> Step:
        """Play one step in every row.

        Args:
            action: Integers: one for each row, [B], or in a simultaneous game each agent, [B, A].
        """
        self.play(action)
        return self.last

    @outside_inference
    def reset_rows(self, rows: Rows) -> Step:
        """Begin the next episode in some rows, and leave the others as they are.

        Args:
            rows: An index, a slice, some indices or a mask.
        """
        if len(self.state) != self.batch_size:
            raise InputError(f"reset_rows needs a state of {self.batch_size} rows, as reset() gave")
        if not len(chosen := self.state.numbers(rows).unique()):
            return self.last
        state, fresh = self._restart(self.state, chosen)
        self._observe_again(State(state.table, state.rows.put(chosen, fresh.rows)))
        return self.last

    @outside_inference
    def sample_action(self) -> Tensor:
        """A uniformly random legal action for each row, repeatable from the seed."""
        episodes, mask = self._started(), self._outputs.mask
        if (size := mask.shape[0]) not in self._samplers:
            stream = episodes.stream(size, -1 - len(self._samplers))
            self._samplers[size] = Sampler(stream, compile=self._pack is not None)
        return self._samplers[size](mask)

    def stream(self) -> Stream:
        """The random numbers of each row's episode. A policy draws under labels of its own."""
        return self._started().stream(len(self._state))

    @outside_inference
    def observe(self, agent: int) -> Any:
        """What one agent sees in each row of a turn-based game, whether or not it acts.

        Args:
            agent: Its index in `spec.agents`.
        """
        state, outputs, formatter = self.state, self._outputs, self.formatter
        asked, instances = torch.full_like(outputs.agent, agent), self._instances_of(state)
        first = torch.arange(self.spec.num_actions, device=self.device) == 0
        mask = torch.where((outputs.agent == asked)[:, None], outputs.mask, first)
        seen = formatter.typed(self.game.observe(instances, state.rows, asked[:, None]))
        named = formatter.fields(instances, Tensors(**seen), mask)
        return named if formatter.named else self.layout.flatten(named)

    def metrics(self, state: State | None = None) -> dict[str, Tensor]:
        """Each row's results so far, [B]. An episode that was cut short counts as ended there.

        Args:
            state: By default the present one.
        """
        state = self.state if state is None else state
        metrics = self.transition.rules.metrics(*self._settled(state))
        return {name: value.to(self.spec.dtype) for name, value in metrics.items()}

    def results(self, state: State | None = None) -> list[dict[str, Any]]:
        """`metrics` row by row, as plain numbers at the game's full precision."""
        state = self.state if state is None else state
        columns = {
            k: v.tolist() for k, v in self.transition.rules.metrics(*self._settled(state)).items()
        }
        return [{k: v[row] for k, v in columns.items()} for row in range(len(state))]

    def solution(self, row: int | None = None, state: State | None = None) -> Any:
        """What one row has decided so far, as plain lists; without `row`, a list over all rows.

        Args:
            row: Its index.
            state: By default the present one.
        """
        state = self.state if state is None else state
        if row is None:
            return [self.solution(index, state) for index in range(len(state))]
        return self.game.solution(*self._settled(state[row]))

    def instance(self, row: int = 0, state: State | None = None) -> Any:
        """The instance that one row plays, as plain data."""
        one = (self.state if state is None else state)[row]
        return self.game.instance(one.instances, one.rows)

    def render(self, row: int = 0) -> np.ndarray | None:
        """A picture of one row: shown in a window under `render_mode="human"`, else returned."""
        frame = self.game.render(*self._settled(self.state[row]))
        if self.render_mode != "human":
            return frame
        if self._window is None:
            from orzoo.render.window import Window

            self._window = Window(f"orzoo {self.spec.name}", self.spec.render_fps)
        self._window.show(frame)
        return None

    def close(self) -> None:
        """Close the window, if one is open."""
        if self._window is not None:
            self._window.close()
            self._window = None

    def __getstate__(self) -> dict[str, Any]:
        self._aliased = True
        return {**vars(self), "_stepper": None, "_window": None}

    @property
    def started(self) -> bool:
        """Whether it has been reset."""
        return self._episodes is not None

    @property
    def outputs(self) -> Tensors:
        """The latest step's raw tensors, which the adapters read in place of a `Step`."""
        self._started()
        return self._outputs

    def reseed(self, seeds: dict[int, int | None]) -> None:
        """Give some rows seeds of their own, from their next episodes on."""
        self._started().reseed(seeds)

    def _started(self) -> Episodes:
        if self._episodes is None:
            raise RuntimeError("call reset() first")
        return self._episodes

    @outside_inference
    def _timestep(self) -> Step:
        instances = self._instances_of(self._state)
        final = self.replaced and self._final(*self.replaced)
        self._last = self.formatter.step(instances, self._outputs, self.shared_reward, final)
        return self._last

    def _current(self) -> bool:
        """Whether what was made ahead of time still holds. Ask once before episodes begin."""
        return self._stepper is not None and not self._stepper.outdated()

    def _restart(self, state: State, rows: Tensor) -> tuple[State, State]:
        return self._started().restart(state, rows, self._current(), self._pack)

    @property
    def _pack(self) -> Callable[[Tensors], Tensors] | None:
        """What puts a state into the form that native code steps, if that is in use."""
        return self._stepper.native.pack if self._stepper and self._stepper.native else None

    @outside_inference
    @within_memory
    def play(self, action: Any, late: Tensor | None = None) -> None:
        """`step` without building a `Step`: the results are in `outputs`.

        Args:
            action: As for `step`.
            late: bool [B], the rows that a time limit ends here, with no charge.
        """
        action, state = checked(action, self.outputs.mask), self._state
        if self.on_illegal == "raise":
            self._refuse_illegal(action.view(len(state), -1))
        donated = not self._aliased and isinstance(state.rows, Packed)
        if self.autoreset == "next_step" and len(rows := _flagged(self._outputs.done)):
            state, fresh = self._restart(state, rows)
            state = State(state.table, state.rows.put(rows, fresh.rows, donated))
        state, outputs = self._advance(state, action, donated)
        outputs = outputs if late is None else _cut(outputs, late)
        if self.autoreset == "same_step" and len(rows := _flagged(outputs.done)):
            self._replace_finished(state, outputs, rows)
        else:
            self._keep(state, outputs)

    def truncate(self, late: Tensor) -> None:
        """Mark the rows in `late` as ended by a time limit, which a partial reset forgets."""
        self._outputs, self._last = _cut(self.outputs, late), None

    def _refuse_illegal(self, action: Tensor) -> None:
        mask = self._outputs.mask.reshape(*action.shape, -1)
        legal = mask.gather(2, action[..., None]).squeeze(2)
        for row, agent in (self._state.deciding > legal).nonzero()[:1].tolist():
            chosen = action[row, agent if self.spec.simultaneous else 0]
            raise illegal(int(chosen), f"{self.spec.agents[agent]} in row {row}")

    def _advance(
        self, state: State, action: Tensor | None = None, donated: bool = False
    ) -> tuple[State, Tensors]:
        """Play an action. A state in which nobody is deciding needs none, and is only observed."""
        if action is None:
            action = state.rows.instance.new_zeros(len(state), self.spec.actors)
        if self._stepper is None:
            self._stepper = Stepper(self.transition, self.formatter, self._compile)
        instances = self._instances_of(state)
        rows, outputs = self._stepper(instances, state.rows, action, self._settings, donated)
        return state if rows is state.rows else State(state.table, rows), outputs

    def _instances_of(self, state: State) -> Instances:
        """Keeps the gathered columns for as long as the rows keep their instances."""
        kept = self._instances
        if kept is None or kept.index is not state.rows.instance or kept.table is not state.table:
            kept = self._instances = state.instances
        return kept

    def _observe_again(self, state: State) -> None:
        waiting = state.rows.replace(deciding=torch.zeros_like(state.deciding))
        self._keep(*self._advance(State(state.table, waiting)))

    def _keep(self, state: State, outputs: Tensors, ended: Replaced | None = None) -> None:
        self._state, self._outputs, self.replaced = state, outputs, ended
        self._last = None
        self._aliased = False  # whether a user may hold the state

    def _replace_finished(self, state: State, outputs: Tensors, rows: Tensor) -> None:
        ended = rows, state[rows], outputs.take(rows)
        state, fresh = self._restart(state, rows)
        fresh, first = self._advance(fresh)
        of_last_action, ours = self.formatter.of_last_action, self._pack is not None
        seen = Tensors(**{k: v for k, v in vars(outputs).items() if k not in of_last_action})
        state = State(state.table, state.rows.put(rows, fresh.rows, ours))
        self._keep(state, outputs.replace(**vars(seen.put(rows, first, ours))), ended)

    def _final(self, rows: Tensor, state: State, outputs: Tensors) -> Final:
        observation = self.formatter.observation(state.instances, outputs)
        return Final(rows, observation, outputs.mask, state)

    def _settled(self, state: State) -> tuple[Instances, Tensors]:
        """The state with its ended rows closed, as their reward has already assumed."""
        instances, rows = state.instances, state.rows
        if len(ended := rows.done.nonzero().squeeze(1)):
            rows = rows.put(ended, self.game.finalize(instances, rows)[0].take(ended))
        return instances, rows


def _flagged(flags: Tensor) -> Tensor:
    return flags.nonzero().squeeze(1)


def _cut(outputs: Tensors, late: Tensor) -> Tensors:
    return outputs.replace(done=outputs.done | late, truncated=outputs.truncated | late)


def _form(state: State) -> list[dict[str, Any]]:
    return [form_of(state.table), form_of(state.rows)]
