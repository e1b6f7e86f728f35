"""What the dispatcher of the RL game sees. Every number lies from -1 to 1."""

import torch
from torch import Tensor

from orzoo.core.game import Field
from orzoo.core.tensors import positions
from orzoo.dispatch.state import (
    DROPOFFS,
    PICKUPS,
    DispatchState,
    TaskTable,
    available,
    delivered,
    last_chance,
    pending,
    picked_up,
)

# What counts as 1. Times are shares of the day, counted from now.
_MAP_KM, _LEG_KM, _ROUTE_KM, _SEATS, _CHAIRS, _STOPS, _SPEED = 20, 100, 500, 24, 2, 40, 2

DAY = ("clock", "to_come", "pending", "served", "calls", "can_add_vehicle")
REQUEST = (
    *("pickup_x", "pickup_y", "dropoff_x", "dropoff_y"),
    *("pickup_opens", "pickup_closes", "dropoff_opens", "dropoff_closes"),
    *("seats", "wheelchairs", "priority", "waiting", "assigned", "aboard", "vehicle"),
)
VEHICLE = (
    *("available", "x", "y", "free_in", "shift_left", "seats", "wheelchairs", "speed"),
    *("stops", "route_km", "feasible", "added_km", "pickup_in", "dropoff_in"),
)


def fields(vehicles: int, requests: int, hours: int) -> dict[str, Field]:
    return {
        "day": Field((len(DAY),), -1, columns=DAY),
        "weather": Field((hours,), -1),
        "request": Field((len(REQUEST),), -1, columns=REQUEST),
        "vehicles": Field((vehicles, len(VEHICLE)), -1, columns=VEHICLE),
        "requests": Field((requests, len(REQUEST)), -1, columns=REQUEST),
    }


def observe(tasks: TaskTable, state: DispatchState) -> dict[str, Tensor]:
    requests = _requests(tasks, state)
    day = (
        state.clock / tasks.horizon,
        1 - (tasks.released <= state.clock[:, None]).sum(1) / tasks.size,
        pending(state).sum(1) / tasks.size,
        delivered(state).sum(1) / tasks.size,
        state.calls / tasks.budget,
        state.added < 0,
    )
    return {
        "day": _columns(day),
        "weather": tasks.table.weather.diagonal(0, 1, 2).float()[tasks.index],
        "request": requests[positions(state.clock), state.request] * ~state.over[:, None],
        "vehicles": _vehicles(tasks, state),
        "requests": requests,
    }


def _requests(tasks: TaskTable, state: DispatchState) -> Tensor:
    """Rows of zeros for those that are unreleased, delivered, cancelled or out of time."""
    now, placed, aboard = state.clock[:, None], state.carrier >= 0, picked_up(state)
    waiting = ~placed & ~state.cancelled & (tasks.released <= now) & (now <= last_chance(state))
    x, y = _map(tasks, state.place)
    opens, closes = (_from_now(tasks, state, when) for when in (state.opens, state.closes))
    columns = (
        *(values[:, end] for end in (PICKUPS, DROPOFFS) for values in (x, y)),
        *(values[:, end] for end in (PICKUPS, DROPOFFS) for values in (opens, closes)),
        tasks.boarding[:, PICKUPS] / _SEATS,
        tasks.boarding_chairs[:, PICKUPS] / _CHAIRS,
        tasks.priority / 5,
        waiting,
        ~waiting & ~aboard,
        aboard,
        (state.carrier + 1) / state.node.shape[1],
    )
    return _columns(columns, waiting | placed & ~delivered(state))


def _vehicles(tasks: TaskTable, state: DispatchState) -> Tensor:
    """Rows of zeros for those that take no more work."""
    usable = available(state)
    columns = (
        usable,
        *_map(tasks, state.node),
        _from_now(tasks, state, state.free).clamp(min=0),
        _from_now(tasks, state, state.shift_end),
        state.seats / _SEATS,
        state.chairs / _CHAIRS,
        state.speed / _SPEED,
        state.stops / _STOPS,
        state.route_km / _ROUTE_KM,
        state.feasible,
        state.added_km / _LEG_KM,
        _from_now(tasks, state, state.pickup_eta) * state.feasible,
        _from_now(tasks, state, state.dropoff_eta) * state.feasible,
    )
    return _columns(columns, usable)


def _map(tasks: TaskTable, nodes: Tensor) -> tuple[Tensor, ...]:
    at = 2 * (tasks.index[:, None] * tasks.table.xy.shape[1] + nodes)
    return tuple(tasks.table.xy.take(at + axis) / _MAP_KM for axis in (0, 1))


def _from_now(tasks: TaskTable, state: DispatchState, minutes: Tensor) -> Tensor:
    return (minutes - state.clock[:, None]) / tasks.horizon[:, None]


def _columns(columns: tuple[Tensor, ...], shown: Tensor | None = None) -> Tensor:
    stacked = torch.stack([column.float() for column in columns], -1).clamp_(-1, 1)
    # Adding 0 turns -0 into 0, whose sign would tell of a hidden request.
    return stacked if shown is None else stacked.mul_(shown[..., None]).add_(0.0)
