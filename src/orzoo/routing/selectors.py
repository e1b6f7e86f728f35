"""Who moves next. A selector ranks the fleet, [B, K]; the lowest vehicle that can act goes."""

from collections.abc import Callable

import torch
from torch import Tensor

from orzoo.core.tensors import positions
from orzoo.routing.move import FieldView

Selector = Callable[[FieldView, FieldView], Tensor]


def sequential(fleet: FieldView, instance: FieldView) -> Tensor:
    """One route is finished before the next starts."""
    return positions(fleet.can_act, torch.float32)


def smallest_time(fleet: FieldView, instance: FieldView) -> Tensor:
    return fleet.clock


def round_robin(fleet: FieldView, instance: FieldView) -> Tensor:
    """The next index after the last mover's, round and round."""
    return (fleet.id <= instance.mover).float()


def random(fleet: FieldView, instance: FieldView) -> Tensor:
    draw = instance.turn_noise.gather(1, instance.moves)
    return (fleet.can_act.cumsum(1) <= draw * fleet.can_act.sum(1, keepdim=True)).float()


def policy(fleet: FieldView, instance: FieldView) -> Tensor:
    """The action names the vehicle. This only says whose view is shown: the last mover's."""
    return (fleet.id != instance.mover).float()


SELECTORS: dict[str, Selector] = {
    selector.__name__: selector
    for selector in (sequential, smallest_time, round_robin, random, policy)
}
