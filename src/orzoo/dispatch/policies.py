"""The two baselines. Neither looks at anything that lies in the future."""

from torch import Tensor

from orzoo.core.batch import Batch, Step
from orzoo.dispatch.game import ASSIGN, DEFER
from orzoo.dispatch.table import NEVER


class Greedy:
    """Cheapest insertion. What fits nowhere is deferred."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    def __call__(self, step: Step) -> Tensor:
        state = self._batch.state
        vehicle = state.added_km.where(state.feasible, NEVER).argmin(1)
        action = (ASSIGN + vehicle).where(state.feasible.any(1) & ~state.done, DEFER)
        return action.view(step.action_mask.shape[:-1])


class Expert(Greedy):
    pass
