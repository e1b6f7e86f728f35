"""The protocol between a family of problems and the runner.

B is the batch and A the agents. In a game by turns one agent acts and tensors for it have no
agent axis; in a simultaneous game they have one, shown as `(A)`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from orzoo.core.random import Stream
from orzoo.core.tensors import Instances, Tensors


@dataclass(frozen=True)
class Field:
    """One named part of an agent's observation. The bounds are finite and broadcast to `shape`."""

    shape: tuple[int, ...]
    low: Any = 0.0
    high: Any = 1.0
    dtype: torch.dtype = torch.float32
    columns: tuple[str, ...] = ()  # the names along the last axis, where it has any
    constant: bool = False  # a column of the instance table, which `observe` leaves out


@dataclass(frozen=True)
class Spec:
    """What is fixed about a game once it is built."""

    name: str
    agents: tuple[str, ...]
    num_actions: int
    simultaneous: bool
    fields: dict[str, Field]
    global_state: Field
    max_cycles: int  # decisions per agent
    illegal_penalty: float  # about one typical step
    dtype: torch.dtype  # of rewards and of `Batch.metrics`
    objective: str  # the metric by which solutions are compared
    maximize: bool = False
    shortfall: str | None = None  # a metric that must be 0 in a whole solution, and comes first
    about: Mapping[str, Any] = field(default_factory=dict)  # conventions that results must state
    render_fps: float = 10.0
    info: tuple[str, ...] = ()  # what `observe` also returns for `Step.info`: [B], 0 at the start
    forfeit_penalty: float | None = None  # stands for `illegal_penalty` where that ends the episode
    compiles: bool = True  # False: its step loops on data, and `compile=True` leaves it eager
    settles_apart: bool = False  # `finalize` does, so it stays eager, and so does the game's `tidy`
    tapes: bool = False  # a step is known to make the same torch calls every time; see `tape`
    rewards: tuple[str, ...] = ()  # further values of `reward`, which the game itself pays
    charges_cut: bool = True  # `finalize` pays for what an episode that is cut short leaves undone
    user_rules: tuple[Any, ...] = ()  # a user's objects that a step calls; see `watching`
    user_generators: tuple[Any, ...] = ()  # those that only the start of an episode calls


class Turn(NamedTuple):
    """The decisions of one step, after the runner has judged them."""

    actions: Tensor  # int64 [B, 1] or [B, A], in range
    plays: Tensor  # bool [B, A]: whose action is legal and is to be carried out
    spent: Tensor  # bool [B, A]: who has just made its last decision, and must not act again


class Outcome(NamedTuple):
    state: Tensors
    reward: Tensor  # [B, A], each agent's share, penalties included
    penalty: Tensor | None = None  # [B, A], the part of the reward that is a penalty
    conflict: Tensor | None = None  # bool [B, A]: played legally, but lost to another agent


class Game(Protocol):
    """A game holds only configuration.

    `acting`, `action_mask`, `observe`, `step`, `done` and `finalize` are compiled. They are pure,
    take sizes from their tensors' shapes, and never branch on data. A state also has the runner's
    fields (`RUNNER_FIELDS` in `transition`), so build the next one with `state.replace`.

    A game that `settles_apart` also has `tidy(state)`, for rare work on its `GROWING` field.
    """

    spec: Spec

    def generate(self, stream: Stream) -> Instances:
        """An instance for each row of the stream."""

    def reset(self, instances: Instances, stream: Stream) -> Tensors:
        """The first state. It holds all randomness that the episode will need."""

    def acting(self, state: Tensors) -> Tensor:
        """0/1 or bool [B, A]: who decides now. Nobody, once it is done or all agents are spent."""

    def action_mask(self, instances: Instances, state: Tensors) -> Tensor:
        """float32 0/1 [B, (A), actions], not empty for an agent that acts."""

    def observe(
        self, instances: Instances, state: Tensors, agent: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The fields [B, (A), ...]. By turns, `agent` [B, 1] asks for another agent's view."""

    def step(self, instances: Instances, state: Tensors, turn: Turn) -> Outcome:
        """Carry out a turn. A row in which nobody plays or is spent stays as it is."""

    def done(self, state: Tensors) -> Tensor:
        """bool [B]: the game has reached its natural end."""

    def finalize(self, instances: Instances, state: Tensors) -> Outcome:
        """End the episode where it stands, done or not, and charge what that costs.

        Only the rows that `state.done` flags are used, so costly work may skip the others.
        """

    def metrics(self, instances: Instances, state: Tensors) -> dict[str, Tensor]:
        """Named results, [B] each: counts as integers, the rest at full precision."""

    def global_state(self, instances: Instances, state: Tensors) -> Tensor:
        """[B, S]: the whole state as one vector, for a central critic."""

    def instance(self, instances: Instances, state: Tensors) -> Any:
        """The instance of a one-row state, as plain data."""

    def solution(self, instances: Instances, state: Tensors) -> Any:
        """What has been decided in a one-row state, as plain data."""

    def render(self, instances: Instances, state: Tensors) -> np.ndarray:
        """A uint8 [H, W, 3] picture of a one-row state."""
