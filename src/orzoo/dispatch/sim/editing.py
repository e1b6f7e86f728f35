"""Changes to the plan. Whoever calls them has checked that they are allowed."""

import torch
from torch import Tensor

from orzoo.core.tensors import positions
from orzoo.dispatch.sim import history, scoring
from orzoo.dispatch.sim.insertion import Insertion
from orzoo.dispatch.state import NEVER, DispatchState, TaskTable, per_stop
from orzoo.dispatch.task import VEHICLE_TYPES


def assign(
    tasks: TaskTable, state: DispatchState, new: Insertion, added_km: Tensor
) -> DispatchState:
    """One insertion in each row. Only a request's first assignment is paid."""
    taker = positions(state.node) == new.vehicle[:, None]
    asked = positions(state.carrier) == new.request[:, None]
    reward = scoring.for_assigning(added_km, tasks.most_km) * ~state.rewarded[new.row, new.request]
    route = new.into(state.route, positions(state.route))[0][:, None]
    edit = (value[:, None] for value in (new.vehicle, new.request, new.pickup, new.dropoff))
    return history.with_edits(state, asked, *edit, torch.zeros_like(asked)).replace(
        route=route.where(taker[..., None], state.route),
        carrier=new.vehicle[:, None].where(asked, state.carrier),
        stranded=state.stranded.masked_fill(asked, -1),
        rewarded=state.rewarded | asked,
        unpaid=state.unpaid + reward,
    )


def unassign(state: DispatchState, requests: Tensor) -> DispatchState:
    """Take `requests` (bool [B, R]) off their vehicles. A leg that has begun is still driven."""
    stops = per_stop(requests)
    stays = ~stops.gather(1, state.route.flatten(1)).view_as(state.route)
    # Those that go become zeros at the last place, which is always 0.
    place = (stays.cumsum(2) - 1).where(stays, stays.shape[2] - 1)
    placed, numbers = requests & (state.carrier >= 0), positions(requests)
    under_way = (state.current * (state.free > state.clock[:, None])).gather(
        1, state.carrier.clamp(min=0)
    )
    edit = (
        state.carrier,
        numbers,
        *[torch.full_like(numbers, -1)] * 2,
        (under_way - 1) >> 1 == numbers,
    )
    return history.with_edits(state, placed, *edit).replace(
        route=torch.zeros_like(place).scatter(2, place, state.route * stays),
        current=state.current.masked_fill(stops.gather(1, state.current), 0),
        done_at=state.done_at.masked_fill(stops, NEVER),
        carrier=state.carrier.masked_fill(requests, -1),
    )


def defer(state: DispatchState, requests: Tensor, until: Tensor) -> DispatchState:
    """Hide `requests` (bool [B, R]) until a minute [B]."""
    return state.replace(hidden_until=torch.where(requests, until[:, None], state.hidden_until))


def cancel(tasks: TaskTable, state: DispatchState, requests: Tensor) -> DispatchState:
    """Give up `requests` (bool [B, R]), which are on no vehicle."""
    state = state.replace(cancelled=state.cancelled | requests)
    return scoring.pay(state, scoring.CANCEL * (tasks.priority * requests).sum(1))


def add_vehicle(tasks: TaskTable, state: DispatchState, kind: Tensor) -> DispatchState:
    """`kind` [B] counts through `VEHICLE_TYPES`. It works from now to the end of the day."""
    slot = positions(state.node) == tasks.fleet[:, None]
    seats, chairs, speed, _ = state.clock.new_tensor(list(VEHICLE_TYPES.values()))[kind].unbind(1)
    new = {"seats": seats, "chairs": chairs, "speed": speed}
    new |= {"shift_start": state.clock, "shift_end": tasks.horizon}
    new = {name: value[:, None].where(slot, getattr(state, name)) for name, value in new.items()}
    state = state.replace(**new, working=state.working | slot, added=kind)
    return scoring.pay(state, scoring.ADD_VEHICLE)
