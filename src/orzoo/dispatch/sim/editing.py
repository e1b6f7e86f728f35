"""Changes to the plan. Whoever calls them has checked that they are allowed."""

import torch
from torch import Tensor

from orzoo.core.tensors import lengthened, positions
from orzoo.dispatch.sim import scoring
from orzoo.dispatch.sim.insertion import Insertion
from orzoo.dispatch.state import LEG, NEVER, DispatchState, TaskTable, per_stop
from orzoo.dispatch.task import VEHICLE_TYPES


def assign(
    tasks: TaskTable, state: DispatchState, new: Insertion, added_km: Tensor
) -> DispatchState:
    """At most one insertion in a row. Only a request's first assignment is paid."""
    at, width = (new.row, new.request), state.route.shape[2]
    reward = scoring.for_assigning(added_km, tasks.most_km[new.row]) * ~state.rewarded[at]
    return _logged(state, new).replace(
        route=state.route.index_put((new.row, new.vehicle), new.into(state.route)[:, :width]),
        carrier=state.carrier.index_put(at, new.vehicle),
        stranded=state.stranded.index_put(at, torch.full_like(new.vehicle, -1)),
        rewarded=state.rewarded.index_put(at, new.vehicle >= 0),
        unpaid=state.unpaid.index_add(0, new.row, reward),
    )


def unassign(state: DispatchState, requests: Tensor) -> DispatchState:
    """Take `requests` (bool [B, R]) off their vehicles. A leg that has begun is still driven."""
    placed = requests & (state.carrier >= 0)
    while placed.any():
        row = placed.any(1).nonzero()[:, 0]
        request, nowhere = placed[row].byte().argmax(1), torch.full_like(row, -1)
        state = _logged(
            state, Insertion(row, state.carrier[row, request], request, nowhere, nowhere)
        )
        placed[row, request] = False
    stops = per_stop(requests)
    gone = stops.gather(1, state.route.flatten(1)).view_as(state.route)
    order = gone.byte().argsort(dim=2, stable=True)
    left, history = stops.gather(1, state.current), state.history
    row, vehicle = (left & (state.free > state.clock[:, None])).nonzero().unbind(1)
    if len(row):
        history = history.clone()
        history[row, vehicle, LEG.index("end"), state.legs[row, vehicle] - 1] = NEVER
    return state.replace(
        route=state.route.masked_fill(gone, 0).gather(2, order),
        current=state.current.masked_fill(left, 0),
        done_at=state.done_at.masked_fill(stops, NEVER),
        carrier=state.carrier.masked_fill(requests, -1),
        history=history,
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


def _logged(state: DispatchState, edit: Insertion) -> DispatchState:
    """With one more edit in the history, at most one in a row."""
    at = edit.row, edit.vehicle
    edits = state.edits.index_put(at, state.edits[at] + 1)
    history = lengthened(state.history, int(edits.max())).clone()
    record = torch.stack([state.clock[edit.row], edit.request, edit.pickup, edit.dropoff], 1)
    history[edit.row, edit.vehicle, len(LEG) :, state.edits[at]] = record
    return state.replace(edits=edits, history=history)
