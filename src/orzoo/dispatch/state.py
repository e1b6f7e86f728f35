"""The state of a day, and what can be read off it. The axes are those of `table`."""

from collections.abc import Callable

import torch
from torch import Tensor

from orzoo.core.tensors import Instances, Tensors, positions
from orzoo.dispatch.table import DROPOFFS, NEVER, PICKUPS
from orzoo.dispatch.task import TOLERANCE

LEG = ("stop", "node", "leave", "arrive", "end")  # `end` is NEVER for a stop that was called off
EDIT = ("minute", "request", "pickup", "dropoff")  # the two positions are -1 for a removal


def first_state(tasks: Instances) -> Tensors:
    """Before the events of minute 0."""
    zero, per_vehicle = torch.zeros_like(tasks.horizon), torch.zeros_like(tasks.seats).long()
    nobody = torch.full_like(tasks.released, -1).long()
    return Tensors(
        clock=zero,
        over=zero.bool(),
        calls=zero,
        unpaid=zero,  # the reward since it was last collected
        earned=zero,  # and all before that
        added=zero.long() - 1,  # the type of the added vehicle
        # [B, V]. A leg that has begun is out of the route: `node` and `free` are those of its end.
        route=per_vehicle.new_zeros(*per_vehicle.shape, tasks.place.shape[1]),
        node=per_vehicle + tasks.depot[:, None],
        free=tasks.shift_start,
        current=per_vehicle,  # the stop of that leg
        odometer=per_vehicle.double(),
        working=positions(per_vehicle) < tasks.fleet[:, None],  # exists, and has not broken down
        seats=tasks.seats,
        chairs=tasks.chairs,
        speed=tasks.speed,
        shift_start=tasks.shift_start,
        shift_end=tasks.shift_end,
        legs=per_vehicle,  # how many the history holds
        edits=per_vehicle,  # and, below them, how many changes to the route, for the checker
        history=zero.new_zeros(*per_vehicle.shape, len(LEG) + len(EDIT), 1),
        # [B, S]. A breakdown moves the pickups of the riders aboard.
        place=tasks.place,
        opens=tasks.opens,
        closes=tasks.closes,
        done_at=torch.full_like(tasks.opens, NEVER),  # the end of service, once its leg has begun
        # [B, R]
        carrier=nobody,
        stranded=nobody,  # the broken vehicle that it is listed against
        hidden_until=tasks.released,  # its release, or the end of a deferral
        cancelled=nobody >= 0,
        rewarded=nobody >= 0,  # it has had its first assignment
    )


def picked_up(state: Tensors) -> Tensor:
    return state.done_at[:, PICKUPS] <= state.clock[:, None]


def delivered(state: Tensors) -> Tensor:
    return state.done_at[:, DROPOFFS] <= state.clock[:, None]


def punctual(state: Tensors) -> Tensor:
    deadline = state.closes[:, DROPOFFS] + TOLERANCE
    return delivered(state) & (state.done_at[:, DROPOFFS] <= deadline)


def unplaced(state: Tensors) -> Tensor:
    """[B, R]: on no vehicle and not cancelled. That includes those still to be released."""
    return (state.carrier < 0) & ~state.cancelled


def pending(state: Tensors) -> Tensor:
    return unplaced(state) & (state.hidden_until <= state.clock[:, None])


def last_chance(state: Tensors) -> Tensor:
    """[B, R]: the minute after which no vehicle could take a request, wherever it stood."""
    return torch.minimum(state.closes[:, PICKUPS], state.closes[:, DROPOFFS])


def available(state: Tensors) -> Tensor:
    return state.working & (state.clock[:, None] < state.shift_end) & ~state.over[:, None]


def per_stop(values: Tensor) -> Tensor:
    """[B, S] from [B, R], with 0 for the way home."""
    return torch.nn.functional.pad(values.repeat_interleave(2, 1), (1, 0))


def in_rows(
    flags: Tensor, change: Callable[..., Tensors], tasks: Instances, state: Tensors, *more: Tensor
) -> Tensors:
    """`change(tasks, state, *more)` in the flagged rows alone."""
    rows = flags.nonzero()[:, 0]
    if len(rows) == len(flags):
        return change(tasks, state, *more)
    if not len(rows):
        return state
    some = Instances(tasks.table, tasks.index[rows])
    return state.put(rows, change(some, state.take(rows), *(values[rows] for values in more)))
