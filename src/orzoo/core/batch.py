"""The batch runner: seeding, illegal actions, step caps, auto-reset, sampling and compiling."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orzoo.core.compiling import CompiledStep, compile_step
from orzoo.core.episodes import Episodes, Seed
from orzoo.core.errors import InputError, affordable, illegal, number, one_of, switch, whole
from orzoo.core.game import Game
from orzoo.core.layout import Layout
from orzoo.core.random import Sampler, Stream
from orzoo.core.state import Rows, State
from orzoo.core.tape import Taped
from orzoo.core.tensors import GROWING, Instances, Tensors, keep_memory
from orzoo.core.transition import Kernel, Transition

RENDER_MODES = ("human", "rgb_array")
_VERDICTS = ("reward", "agent_rewards", "penalty", "truncated", "illegal_action", "conflict")


@dataclass(frozen=True)
class Final:
    """The episodes that a same-step auto-reset has just replaced."""

    rows: Tensor  # int64 [R]
    observation: Any  # their last observation, [R, ...]
    action_mask: Tensor
    state: State  # for `batch.metrics(state)` and `batch.solution(state=state)`


@dataclass(slots=True)
class Step:
    """What a batch shows after a reset or a step. `(A)` is there in simultaneous games only."""

    observation: Any  # named tensors [B, (A), ...], the mask too; or one flat tensor
    action_mask: Tensor  # bool [B, (A), actions]
    agent: Tensor  # by turns int64 [B], who acts next; simultaneous bool [B, A], who does
    reward: Tensor  # [B], the team's, penalties included
    agent_rewards: Tensor  # [B, A]
    terminated: Tensor  # bool [B]
    truncated: Tensor  # bool [B]
    done: Tensor  # bool [B]
    info: dict[str, Tensor]  # penalty [B], illegal_action [B, (A)]; simultaneous: conflict [B, A]
    final: Final | None = None


class Batch:
    """Many episodes of one game, stepped together: tensors in, tensors out.

    Build one with `orzoo.make_batch`. Treat the tensors that it hands out as read-only.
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
        self.batch_size, self.device = whole("batch_size", batch_size), torch.device(device)
        if self.device.type == "cpu":  # a GPU refuses by itself
            views = self.batch_size * (len(self.spec.agents) if self.spec.simultaneous else 1)
            affordable(f"a batch of {self.batch_size:,}", 4 * views * self.layout.size)
        one_of("autoreset", autoreset, (False, True, "same_step", "next_step"))
        self.autoreset = autoreset if isinstance(autoreset, str) else autoreset and "same_step"
        self.observation = one_of("observation", observation, ("flat", "dict"))
        self.on_illegal = one_of("on_illegal", on_illegal, ("penalize", "terminate", "raise"))
        self.shared_reward = switch("shared_reward", shared_reward)
        self.render_mode = one_of("render_mode", render_mode, (None, *RENDER_MODES))
        sparse = one_of("reward", reward, ("dense", "sparse", *self.spec.rewards)) == "sparse"
        self._transition = Transition(game, on_illegal == "terminate", sparse)
        if illegal_penalty is None and on_illegal == "terminate":
            illegal_penalty = self.spec.forfeit_penalty
        if illegal_penalty is None:
            illegal_penalty = self.spec.illegal_penalty
        self.illegal_penalty = illegal_penalty
        self.max_cycles = self.spec.max_cycles if max_cycles is None else max_cycles
        keep_memory()
        self._compile = switch("compile", compile) and self.spec.compiles
        self._kernel: Kernel | None = None
        self._episodes: Episodes | None = None
        self._window: Any = None

    @property
    def max_cycles(self) -> int:
        """How many decisions each agent may make. It may be changed at any time."""
        return self._max_cycles

    @max_cycles.setter
    def max_cycles(self, value: int) -> None:
        self._max_cycles = whole("max_cycles", value)
        self._cap = torch.tensor(self._max_cycles, dtype=torch.float32, device=self.device)

    @property
    def illegal_penalty(self) -> float:
        """What an illegal action costs. It may be changed at any time."""
        return self._illegal_penalty

    @illegal_penalty.setter
    def illegal_penalty(self, value: float) -> None:
        self._illegal_penalty = number("illegal_penalty", value)
        self._penalty = torch.tensor(float(value), dtype=self.spec.dtype, device=self.device)

    @property
    def compiled(self) -> bool:
        """Whether steps run compiled. The first reset builds or loads the code."""
        return isinstance(self._kernel, CompiledStep)

    @property
    def state(self) -> State:
        """The episodes as they stand. Assign `batch.state[rows]`, or an earlier state, to fork."""
        self._started()
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        if not isinstance(state, State) or _form(state) != _form(self.state) or not len(state):
            raise InputError("assign rows of a state that came from a batch with the same options")
        if self.autoreset and len(state) != self.batch_size:
            raise InputError(f"with autoreset a state keeps its {self.batch_size} rows")
        self._started().forget()
        self._show(state)

    @property
    def last(self) -> Step:
        """What the latest reset, step or assignment of the state showed."""
        self._started()
        return self._last

    def reset(self, seed: Seed = None) -> Step:
        """Begin an episode in every row: the first of a seed, or without one the next.

        A list of seeds makes each row the lone environment of its seed.
        """
        if seed is not None or self._episodes is None:
            self._episodes = Episodes(self._transition, seed, self.batch_size, self.device)
            self._samplers: dict[int, Sampler] = {}
        return self._show(self._episodes.start())

    def step(self, action: Any) -> Step:
        """Play one action per row, [B], or in a simultaneous game one per agent, [B, A]."""
        episodes, state = self._started(), self._state
        action = self._checked(action)
        if self.autoreset == "next_step" and len(rows := state.done.nonzero().squeeze(1)):
            state, fresh = episodes.restart(state, rows)
            state = State(state.table, state.rows.put(rows, fresh.rows))
        state, shown = self._advance(state, action)
        if self.autoreset == "same_step" and len(rows := state.done.nonzero().squeeze(1)):
            return self._replace_finished(state, shown, rows)
        return self._publish(state, shown)

    def reset_rows(self, rows: Rows) -> Step:
        """Begin the next episode in some rows, and leave the others as they are."""
        if len(self.state) != self.batch_size:
            raise InputError(f"reset_rows needs a state of {self.batch_size} rows, as reset() gave")
        if not len(chosen := self.state.numbers(rows).unique()):
            return self._last
        state, fresh = self._started().restart(self.state, chosen)
        return self._show(State(state.table, state.rows.put(chosen, fresh.rows)))

    def sample_action(self) -> Tensor:
        """A uniformly random legal action for each row, repeatable from the seed."""
        episodes, size = self._started(), self._mask.shape[0]
        if size not in self._samplers:
            self._samplers[size] = Sampler(episodes.stream(size, -1 - len(self._samplers)))
        return self._samplers[size](self._mask)

    def stream(self) -> Stream:
        """The random numbers of each row's episode. A policy draws under labels of its own."""
        return self._started().stream(len(self._state))

    def observe(self, agent: int) -> Any:
        """What one agent sees in each row of a game by turns, whether or not it acts."""
        state, last = self.state, self._last
        asked = torch.full_like(last.agent, agent)
        first = torch.arange(self.spec.num_actions, device=self.device) == 0
        mask = torch.where((last.agent == asked)[:, None], last.action_mask, first)
        seen = self.game.observe(self._instances, state.rows, asked[:, None])
        return self._observation(self._instances, seen, mask)

    def metrics(self, state: State | None = None) -> dict[str, Tensor]:
        """Each row's results so far, [B]. An episode that was cut short counts as ended there."""
        state = self.state if state is None else state
        metrics = self.game.metrics(*self._settled(state))
        return {name: value.to(self.spec.dtype) for name, value in metrics.items()}

    def results(self, state: State | None = None) -> list[dict[str, Any]]:
        """`metrics` row by row, as plain numbers at the game's full precision."""
        metrics = self.game.metrics(*self._settled(self.state if state is None else state))
        columns = (value.tolist() for value in metrics.values())
        return [dict(zip(metrics, row, strict=True)) for row in zip(*columns, strict=True)]

    def solution(self, row: int | None = None, state: State | None = None) -> Any:
        """What one row has decided so far, as plain lists; without `row`, a list over all rows."""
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
            from orzoo.core.display import Window

            self._window = Window(f"orzoo {self.spec.name}", self.spec.render_fps)
        self._window.show(frame)
        return None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
            self._window = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kernel": None, "_window": None}

    def _started(self) -> Episodes:
        if self._episodes is None:
            raise RuntimeError("call reset() first")
        return self._episodes

    def _checked(self, action: Any) -> Tensor:
        """The action as contiguous int64 [B, 1 or A]; compiled code trusts its inputs."""
        if isinstance(action, np.ndarray):
            action = action.copy()  # torch takes no reversed or read-only view
        try:
            action = torch.as_tensor(action, device=self.device)
        except (TypeError, ValueError, RuntimeError):
            raise InputError(f"an action is a whole number, not {action!r}") from None
        shape = self._mask.shape[:-1]
        if action.is_floating_point() or action.dtype == torch.bool:
            raise InputError(f"an action is a whole number, not of type {action.dtype}")
        if action.shape != shape and action.shape != (*shape, 1):
            raise InputError(f"expected actions of shape {list(shape)}, not {list(action.shape)}")
        action = action.long().reshape(shape[0], -1).contiguous()
        size = self.spec.num_actions
        if action.is_cpu:
            values = action.numpy()
            low, high = values.min(), values.max()
            if low < 0 or high >= size:
                bad = low if low < 0 else high
                raise InputError(f"action {bad} is out of range: actions are 0 to {size - 1}")
        else:
            # Reading the answer would stall the device at every step.
            inside = ((action >= 0) & (action < size)).all()
            torch._assert_async(inside, f"an action is out of range: actions are 0 to {size - 1}")
        if self.on_illegal == "raise":
            legal = self._mask.reshape(*action.shape, size).gather(2, action[..., None]).squeeze(2)
            for row, agent in (self._state.deciding > legal).nonzero()[:1].tolist():
                chosen = action[row, agent if self.spec.simultaneous else 0]
                raise illegal(int(chosen), f"{self.spec.agents[agent]} in row {row}")
        return action

    def _advance(self, state: State, action: Tensor | None = None) -> tuple[State, Tensors]:
        """Play an action; without one, only observe."""
        rows = state.rows
        if action is None:
            rows = rows.replace(deciding=torch.zeros_like(rows.deciding))
            width = len(self.spec.agents) if self.spec.simultaneous else 1
            action = rows.instance.new_zeros(len(state), width)
        given = Tensors(action=action, max_cycles=self._cap, illegal_penalty=self._penalty)
        if self._kernel is None:
            built = self._compile and compile_step(
                self._transition, self.spec.sizes, state.table, rows, given
            )
            self._kernel = built or (
                Taped(self._transition) if self.spec.tapes else self._transition
            )
        rows, shown = self._kernel(self._instances_of(state), rows, given)
        return State(state.table, rows), shown

    def _instances_of(self, state: State) -> Instances:
        """Keeps the gathered columns for as long as the rows keep their instances."""
        kept = vars(self).get("_instances")
        if kept is None or kept.index is not state.rows.instance or kept.table is not state.table:
            self._instances: Instances = state.instances
        return self._instances

    def _show(self, state: State) -> Step:
        return self._publish(*self._advance(state))

    def _replace_finished(self, state: State, shown: Tensors, rows: Tensor) -> Step:
        ended, last = state[rows], shown.take(rows)
        mask = last.mask.view(torch.bool)
        final = Final(rows, self._observation(ended.instances, vars(last), mask), mask, ended)
        terminated, done = state.terminated, state.done
        state, fresh = self._started().restart(state, rows)
        fresh, first = self._advance(fresh)
        verdicts = {k: v for k, v in vars(shown).items() if k in _VERDICTS + self.spec.info}
        state = State(state.table, state.rows.put(rows, fresh.rows))
        step = self._publish(state, shown.put(rows, first).replace(**verdicts))
        step.terminated, step.done, step.final = terminated, done, final
        return step

    def _publish(self, state: State, shown: Tensors) -> Step:
        mask, rewards = shown.mask.view(torch.bool), shown.agent_rewards
        self._state, self._mask = state, mask
        info = {"penalty": shown.penalty, "illegal_action": shown.illegal_action}
        if self.spec.simultaneous:
            info["conflict"] = shown.conflict
        for name in self.spec.info:
            info[name] = getattr(shown, name)
        self._last: Step = Step(
            self._observation(self._instances_of(state), vars(shown), mask),
            mask,
            state.rows.deciding.bool() if self.spec.simultaneous else shown.agent,
            shown.reward,
            shown.reward[:, None].expand_as(rewards) if self.shared_reward else rewards,
            state.rows.terminated,
            shown.truncated,
            state.rows.done,
            info,
        )
        return self._last

    def _observation(self, instances: Instances, seen: dict[str, Tensor], mask: Tensor) -> Any:
        observation = {"action_mask": mask}
        for name, field in self.spec.fields.items():
            value = getattr(instances, name) if field.constant else seen[name]
            if value.dtype != field.dtype:
                value = value.to(field.dtype)
            if self.spec.simultaneous:
                value = value[:, None] if field.constant else value
                value = value.expand(*mask.shape[:2], *field.shape)
            observation[name] = value
        return self.layout.flatten(observation) if self.observation == "flat" else observation

    def _settled(self, state: State) -> tuple[Instances, Tensors]:
        """The state with its ended rows closed, as their reward has already assumed."""
        instances, rows = state.instances, state.rows
        if len(ended := rows.done.nonzero().squeeze(1)):
            rows = rows.put(ended, self.game.close(instances, rows).state.take(ended))
        return instances, rows


def _form(state: State) -> list[dict[str, Any]]:
    """All that compiled code assumes about a state."""
    parts = (state.table, state.rows)
    return [
        {k: (v.shape[1 : v.ndim - (k == GROWING)], v.dtype, v.device) for k, v in vars(p).items()}
        for p in parts
    ]
