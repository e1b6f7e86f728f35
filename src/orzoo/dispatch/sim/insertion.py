"""Whether a request fits into a route, and where it adds the fewest kilometres."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from orzoo.compiler.loops import along, least_pair
from orzoo.core.tensors import positions
from orzoo.dispatch.sim.travel import Roads, Walk, aboard, ahead, walk
from orzoo.dispatch.state import NEVER, DispatchState, TaskTable, available
from orzoo.dispatch.task import TOLERANCE


class Insertion(NamedTuple):
    """[C] each. The two positions are those of the new stops in the resulting route."""

    row: Tensor
    vehicle: Tensor
    request: Tensor
    pickup: Tensor
    dropoff: Tensor

    def into(self, routes: Tensor, place: Tensor) -> tuple[Tensor, Tensor]:
        """The stops at `place` [C, L] once they are put into `routes` [B, V, L].

        And where in `routes`, flattened, each was; for a new one, the stop that follows it.
        """
        _, fleet, length = routes.shape
        pickup, dropoff = self.pickup[:, None], self.dropoff[:, None]
        source = (place - (place > pickup).long() - (place > dropoff).long()).clamp_(0, length - 1)
        source += ((self.row * fleet + self.vehicle) * length)[:, None]
        own = 2 * self.request[:, None] + 1
        return own.where(
            place == pickup, (own + 1).where(place == dropoff, routes.take(source))
        ), source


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


class _Standing(NamedTuple):
    """What a new request has to respect at each planned stop, [B, V, L]."""

    limit: Tensor  # the latest arrival allowed
    seats: Tensor  # those taken on arrival
    chairs: Tensor


def trial(tasks: TaskTable, state: DispatchState, plan: Walk, new: Insertion) -> Trial:
    return _trial(tasks, state, plan, _standing(tasks, state, plan), new)


def cheapest(tasks: TaskTable, state: DispatchState, plan: Walk, request: Tensor) -> Offers:
    """For `request` [B]. Of equal insertions the earliest wins."""
    standing = _standing(tasks, state, plan)

    def judge(row: Tensor, vehicle: Tensor, before: Tensor, after: Tensor) -> Tensor:
        new = Insertion(row, vehicle, request[row], before, after + 1)
        tried = _trial(tasks, state, plan, standing, new)
        added = tried.added_km.masked_fill(tried.faults.any(1), math.inf)
        places = torch.stack([new.pickup, new.dropoff], 1)
        return torch.cat([added[:, None], places, tried.walk.end.gather(1, places)], 1)

    feasible, found = least_pair(*_worth_trying(tasks, state, plan, standing, request), judge)
    added_km, pickup, dropoff, *etas = found.unbind(2)
    return Offers(feasible, added_km, pickup.long(), dropoff.long(), *etas)


def _standing(tasks: TaskTable, state: DispatchState, plan: Walk) -> _Standing:
    """A stop that events have already made late may stay so, but get no later."""
    closes = _of(state.closes, plan.stop).where(plan.stop > 0, state.shift_end[..., None])
    seats, chairs = (aboard(of, plan.stop)[0] for of in (tasks.boarding, tasks.boarding_chairs))
    return _Standing(torch.maximum(closes, plan.arrive), seats, chairs)


def _trial(
    tasks: TaskTable, state: DispatchState, plan: Walk, standing: _Standing, new: Insertion
) -> Trial:
    own, first = (new.row, new.vehicle), new.row[:, None] * state.place.shape[1]
    pickup, dropoff = new.pickup[:, None], new.dropoff[:, None]
    kinds = (
        (tasks.boarding, standing.seats, state.seats[own][:, None]),
        (tasks.boarding_chairs, standing.chairs, state.chairs[own][:, None]),
    )
    party = first + 2 * new.request[:, None] + 1

    def demands(place: Tensor) -> tuple[Tensor, ...]:
        stop, was = new.into(plan.stop, place)
        at, is_new = stop + first, (place == pickup) | (place == dropoff)
        boards, riding = (stop & 1) == 1, (place > pickup) & (place < dropoff)
        short = (
            boards & (taken.take(was) + boarding.take(at) + boarding.take(party) * riding > room)
            for boarding, taken, room in kinds
        )
        return stop, state.closes.take(at).where(is_new, standing.limit.take(was)), *short

    places = torch.arange(plan.stop.shape[2] + 2, device=first.device)[None]
    stops, limit, seats, chairs = along(demands, plan.legs[own] + 2, places)
    walked = walk(tasks, state, new.row, new.vehicle, stops)
    # Rounded, so that ties fall the same way whatever the order of the legs.
    added = (walked.length - plan.length[own]).round(decimals=6)
    return Trial(walked, limit, walked.arrive > limit + TOLERANCE, seats, chairs, added)


def _worth_trying(
    tasks: TaskTable, state: DispatchState, plan: Walk, standing: _Standing, request: Tensor
) -> tuple[Tensor, Tensor]:
    """bool [B, V, L] for each new stop: those before which it might go, by windows and seats.

    It only saves walks: `trial` would refuse all that this leaves out.
    """
    pickup, dropoff = (2 * request[:, None, None] + end for end in (1, 2))
    gap = positions(plan.stop) < (plan.legs * available(state))[..., None]
    tightest = standing.limit.where(gap, NEVER).flip(2).cummin(2).values.flip(2) + TOLERANCE
    ready = ahead(plan.end).maximum(state.free.maximum(state.clock[:, None])[..., None])
    origin = torch.cat([state.node[..., None], plan.node[..., :-1]], 2)
    roads = Roads(tasks, state, positions(request)[:, None, None])
    clear = roads.between(origin, _of(state.place, pickup)).nominal / state.speed[..., None]
    first = gap & (ready + clear <= _of(state.closes, pickup) + TOLERANCE)
    first &= (
        _of(state.opens, pickup).maximum(ready + clear) + _of(tasks.service, pickup) <= tightest
    )
    first &= standing.seats + _of(tasks.boarding, pickup) <= state.seats[..., None]
    first &= standing.chairs + _of(tasks.boarding_chairs, pickup) <= state.chairs[..., None]
    second = gap & (_of(state.opens, dropoff) + _of(tasks.service, dropoff) <= tightest)
    second &= ahead(_of(state.opens, plan.stop).cummax(2).values) <= _of(state.closes, dropoff)
    return first, second


def _of(values: Tensor, stops: Tensor) -> Tensor:
    return values.gather(1, stops.flatten(1)).view_as(stops)
