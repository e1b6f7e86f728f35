"""Who moves next. A selector ranks the fleet, [B, K]; the lowest vehicle that can act goes."""

from collections.abc import Callable

import torch
from torch import Tensor

from orzoo.core.tensors import positions
from orzoo.routing.move import Side

Selector = Callable[[Side, Side], Tensor]


def sequential(fleet: Side, instance: Side) -> Tensor:
    """One route is finished before the next starts."""
    return positions(fleet.can_act, torch.float32)


def smallest_time(fleet: Side, instance: Side) -> Tensor:
    return fleet.clock


def round_robin(fleet: Side, instance: Side) -> Tensor:
    """The next index after the last mover's, round and round."""
    return (fleet.id <= instance.mover).float()


def random(fleet: Side, instance: Side) -> Tensor:
    draw = instance.turn_noise.gather(1, instance.moves)
    return (fleet.can_act.cumsum(1) <= draw * fleet.can_act.sum(1, keepdim=True)).float()


def policy(fleet: Side, instance: Side) -> Tensor:
    """The action names the vehicle. This only says whose view is shown: the last mover's."""
    return (fleet.id != instance.mover).float()


SELECTORS: dict[str, Selector] = {
    selector.__name__: selector
    for selector in (sequential, smallest_time, round_robin, random, policy)
}
