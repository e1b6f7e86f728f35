"""Whether a request fits into a route, and where it adds the fewest kilometres."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from orzoo.compiler.loops import least_pair
from orzoo.dispatch.sim.travel import Walk, length, loads, walk
from orzoo.dispatch.state import NEVER, DispatchState, TaskTable, available
from orzoo.dispatch.task import TOLERANCE


class Insertion(NamedTuple):
    """[C] each. The two positions are those of the new stops in the resulting route."""

    row: Tensor
    vehicle: Tensor
    request: Tensor
    pickup: Tensor
    dropoff: Tensor

    def into(self, values: Tensor, first: Tensor | None = None) -> Tensor:
        """[C, L + 2] from `values` [B, V, L], with `first` [C, 2] put in; by default the stops."""
        if first is None:
            first = 2 * self.request[:, None] + 1 + torch.arange(2, device=values.device)
        place = torch.arange(values.shape[2] + 2, device=values.device)
        pickup, dropoff = self.pickup[:, None], self.dropoff[:, None]
        source = (place - (place > pickup).long() - (place > dropoff).long()).clamp_(max=place[-3])
        moved = values[self.row, self.vehicle].gather(1, source)
        return moved.scatter_(1, torch.cat([pickup, dropoff], 1), first)


class Trial(NamedTuple):
    walk: Walk  # [C, L]
    limit: Tensor  # [C, L], the latest arrival allowed
    late: Tensor  # bool [C, L], and so are the next two
    short_of_seats: Tensor
    short_of_chairs: Tensor
    added_km: Tensor  # [C], from the vehicle's position through to the depot

    @property
    def faults(self) -> Tensor:
        return self.late | self.short_of_seats | self.short_of_chairs


class Offers(NamedTuple):
    """Each vehicle's cheapest insertion of one request, [B, V]; all 0 where it has none."""

    feasible: Tensor
    added_km: Tensor
    pickup: Tensor
    dropoff: Tensor
    pickup_eta: Tensor
    dropoff_eta: Tensor


def trial(tasks: TaskTable, state: DispatchState, plan: Walk, new: Insertion) -> Trial:
    return _trial(tasks, state, plan.stop, _limits(state, plan), length(plan.km), new)


def cheapest(tasks: TaskTable, state: DispatchState, plan: Walk, request: Tensor) -> Offers:
    """For `request` [B]. Of equal insertions the earliest wins."""
    limits, km = _limits(state, plan), length(plan.km)

    def judge(row: Tensor, vehicle: Tensor, before: Tensor, after: Tensor) -> Tensor:
        new = Insertion(row, vehicle, request[row], before, after + 1)
        tried = _trial(tasks, state, plan.stop, limits, km, new)
        added = tried.added_km.masked_fill(tried.faults.any(1), math.inf)
        places = torch.stack([new.pickup, new.dropoff], 1)
        return torch.cat([added[:, None], places, tried.walk.end.gather(1, places)], 1)

    feasible, found = least_pair(*_worth_trying(tasks, state, plan, limits, request), judge)
    added_km, pickup, dropoff, *etas = found.unbind(2)
    return Offers(feasible, added_km, pickup.long(), dropoff.long(), *etas)


def _trial(
    tasks: TaskTable, state: DispatchState, old: Tensor, limits: Tensor, km: Tensor, new: Insertion
) -> Trial:
    """In routes that have the stops `old` and the `limits` [B, V, L], and are `km` [B, V] long."""
    stops, row = new.into(old), new.row[:, None]
    walked = walk(tasks, state, new.row, new.vehicle, stops)
    own = torch.stack([2 * new.request + 1, 2 * new.request + 2], 1)
    limit = new.into(limits, state.closes[row, own])
    pickups, at = (stops & 1) == 1, stops + row * state.place.shape[1]
    seats, chairs = (
        pickups & (loads(boarding.take(at)) > room[new.row, new.vehicle, None])
        for boarding, room in ((tasks.boarding, state.seats), (tasks.boarding_chairs, state.chairs))
    )
    # Rounded, so that ties fall the same way whatever the order of the legs.
    added = (length(walked.km) - km[new.row, new.vehicle]).round(decimals=6)
    return Trial(walked, limit, walked.arrive > limit + TOLERANCE, seats, chairs, added)


def _limits(state: DispatchState, plan: Walk) -> Tensor:
    """[B, V, L]. A stop that events have already made late may stay so, but get no later."""
    closes = state.closes.gather(1, plan.stop.flatten(1)).view_as(plan.stop)
    return torch.maximum(closes.where(plan.stop > 0, state.shift_end[..., None]), plan.arrive)


def _worth_trying(
    tasks: TaskTable, state: DispatchState, plan: Walk, limits: Tensor, request: Tensor
) -> tuple[Tensor, Tensor]:
    """bool [B, V, L] for each new stop: those before which it might go, by windows and seats.

    It only saves walks: `trial` would refuse all that this leaves out.
    """

    def of(values: Tensor, stops: Tensor) -> Tensor:
        return values.gather(1, stops.flatten(1)).view_as(stops)

    def ahead(values: Tensor) -> Tensor:
        return torch.nn.functional.pad(values[..., :-1], (1, 0))

    pickup, dropoff = (2 * request[:, None, None] + end for end in (1, 2))
    gap = ahead(plan.stop == 0).logical_not_() & available(state)[..., None]
    tightest = limits.where(gap, NEVER).flip(2).cummin(2).values.flip(2) + TOLERANCE
    boarding = of(tasks.boarding, plan.stop)
    first = gap & (of(state.opens, pickup) <= tightest)
    first &= ahead(plan.end) <= of(state.closes, pickup) + TOLERANCE
    first &= loads(boarding) - boarding + of(tasks.boarding, pickup) <= state.seats[..., None]
    first &= of(tasks.boarding_chairs, pickup) <= state.chairs[..., None]
    second = gap & (of(state.opens, dropoff) <= tightest)
    second &= ahead(of(state.opens, plan.stop).cummax(2).values) <= of(state.closes, dropoff)
    return first, second
