"""The turn-based game: agents choose in index order, and all move once the last has chosen."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from orzoo.core.game import Outcome, Turn
from orzoo.core.random import Stream
from orzoo.core.tensors import positions
from orzoo.grid.game import GridGame
from orzoo.grid.state import GridState, MapTable


class TurnBasedGrid(GridGame):
    """Collects the agents' choices, and plays them as one simultaneous step."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.spec = replace(self.spec, simultaneous=False)

    def reset(self, instances: MapTable, stream: Stream) -> GridState:
        state = super().reset(instances, stream)
        chosen = torch.zeros_like(state.cell)
        return state.replace(waiting=state.active, chosen=chosen, spent=chosen.bool())

    def acting(self, state: GridState) -> Tensor:
        return state.waiting & (positions(state.waiting) == _next(state))

    def action_mask(self, instances: MapTable, state: GridState) -> Tensor:
        return state.mask.take_along_dim(_next(state)[..., None], 1)[:, 0]

    def observe(
        self, instances: MapTable, state: GridState, agent: Tensor | None = None
    ) -> dict[str, Tensor]:
        seen = super().observe(instances, state, _next(state) if agent is None else agent)
        return {name: value[:, 0] for name, value in seen.items()}

    def step(self, instances: MapTable, state: GridState, turn: Turn) -> Outcome:
        deciding = state.deciding > 0
        waiting, spent = state.waiting & ~deciding, state.spent | turn.spent
        chosen = (turn.actions * turn.plays).where(deciding, state.chosen)
        full = deciding.any(1, keepdim=True) & ~waiting.any(1, keepdim=True)
        moving = state.active & full
        whole = Turn(chosen, moving, spent & full)
        after, reward, *_ = super().step(instances, state.replace(deciding=moving), whole)
        waiting = after.active.where(full, waiting)
        return Outcome(after.replace(waiting=waiting, chosen=chosen, spent=spent), reward)


def _next(state: GridState) -> Tensor:
    """[B, 1]: the first who has yet to choose."""
    return state.waiting.byte().argmax(1, keepdim=True)
