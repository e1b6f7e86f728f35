"""Tasks as a table of padded tensors. T is the tasks, N nodes, V vehicles and R requests.

A request r has two stops: its pickup is 2r + 1 and its drop-off 2r + 2. Stop 0 is the way home,
and pads every route. Of the S = 2R + 1 stops, `[:, PICKUPS]` and `[:, DROPOFFS]` are [T, R].
The slot after a task's own vehicles is kept for the one that may be added.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from orzoo.core.tensors import Tensors
from orzoo.dispatch.conditions import area, hourly_factors
from orzoo.dispatch.geography import CHARING_CROSS, offsets
from orzoo.dispatch.task import Breakdown, CapacityDrop, Task, Traffic

NEVER = 1e9  # a minute that does not come; unlike infinity, it may be multiplied by 0
PICKUPS, DROPOFFS = slice(1, None, 2), slice(2, None, 2)
_WHOLE = ("depot", "fleet", "place", "cut_vehicle")
_LATE = ("released", "breaks_at", "cut_at", "slow_from")  # padded with NEVER
_ONES = ("speed", "slow_factor")


def tabulate(
    tasks: Sequence[Task], device: torch.device | str = "cpu", vehicles: int = 0, requests: int = 0
) -> Tensors:
    """With room for at least so many vehicles and requests."""
    vehicles = max(vehicles, *(len(task.vehicles) + 1 for task in tasks))
    requests = max(requests, *(len(task.requests) for task in tasks))
    rows = [(_day(task), _slowdowns(task), _cuts(task)) for task in tasks]
    days, slowdowns, cuts = zip(*rows, strict=True)
    groups = (
        (days, 1),
        (slowdowns, 1),
        (cuts, 1),
        ([_vehicles(task) for task in tasks], vehicles),
        ([_requests(task) for task in tasks], requests),
        ([_stops(task) for task in tasks], 2 * requests + 1),
    )
    return Tensors(
        **{
            name: _stacked(name, [row[name] for row in group], least).to(device)
            for group, least in groups
            for name in group[0]
        }
    )


def _stacked(name: str, rows: list[Any], least: int) -> torch.Tensor:
    arrays = [np.asarray(row) for row in rows]
    shape = np.max([array.shape for array in arrays], 0, initial=least).astype(int)
    dtype = np.int64 if name in _WHOLE else np.int8 if name == "slow_weight" else np.float64
    whole = np.full((len(rows), *shape), NEVER if name in _LATE else name in _ONES, dtype)
    for row, array in enumerate(arrays):
        whole[(row, *map(slice, array.shape))] = array
    return torch.from_numpy(whole)


def _day(task: Task) -> dict[str, Any]:
    hours, size, reference = hourly_factors(task), len(task.requests), task.or_tools_baseline_cost
    span, km = range(len(hours)), np.array(task.distance_matrix_km)
    return {
        "depot": task.depot,
        "fleet": len(task.vehicles),
        "size": size,
        "horizon": task.horizon_minutes,
        "tick": task.tick_minutes,
        "budget": math.ceil(task.horizon_minutes / task.tick_minutes) + max(40, 8 * size),
        "reference_km": reference if 0 < reference < math.inf else 0,
        "most_km": max(1, 2 * km.max()),
        "km": km,  # [N, N]
        "minutes": task.duration_matrix_min,
        "xy": offsets([node.position for node in task.nodes], CHARING_CROSS),  # [N, 2]
        # The worst factor from one hour to another; the diagonal is each hour's own.
        "weather": [[min(hours[min(i, j) : j + 1]) for j in span] for i in span],
    }


def _slowdowns(task: Task) -> dict[str, Any]:
    """A slowdown applies to a leg whose two nodes have weights that add up to 2 or more."""
    timed = sorted(task.slowdowns, key=lambda pair: pair[0])
    weight = np.zeros((len(task.nodes), len(timed)))
    replaced, latest = [NEVER] * len(timed), {}
    for column, (minute, one) in enumerate(timed):
        if one.radius_km is not None:
            weight[area(task, one), column] = 2
            continue
        weight[[one.node_a, one.node_b], column] = 1
        if isinstance(one, Traffic):
            if (pair := frozenset((one.node_a, one.node_b))) in latest:
                replaced[latest[pair]] = minute
            latest[pair] = column
    lasts = [NEVER if one.duration_minutes is None else one.duration_minutes for _, one in timed]
    return {
        "slow_from": [minute for minute, _ in timed],
        "slow_until": np.add([minute for minute, _ in timed], lasts),
        "slow_replaced": replaced,  # kept apart from its end, which is known in advance
        "slow_factor": [one.speed_factor for _, one in timed],
        "slow_weight": weight,  # [N, slowdowns]
    }


def _cuts(task: Task) -> dict[str, Any]:
    ids = [vehicle.id for vehicle in task.vehicles]
    cuts = [event for event in task.dynamic_events if isinstance(event, CapacityDrop)]
    return {
        "cut_at": [cut.t for cut in cuts],
        "cut_vehicle": [ids.index(cut.vehicle_id) for cut in cuts],
        "cut_seats": [cut.new_capacity_seats for cut in cuts],
    }


def _vehicles(task: Task) -> dict[str, Any]:
    fleet = task.vehicles
    breaks = [event for event in task.dynamic_events if isinstance(event, Breakdown)]
    return {
        "seats": [vehicle.capacity_seats for vehicle in fleet],
        "chairs": [vehicle.capacity_wheelchair for vehicle in fleet],
        "speed": [vehicle.speed_factor for vehicle in fleet],
        "shift_start": [vehicle.shift_start for vehicle in fleet],
        "shift_end": [vehicle.shift_end for vehicle in fleet],
        "breaks_at": [
            min((event.t for event in breaks if event.vehicle_id == vehicle.id), default=NEVER)
            for vehicle in fleet
        ],
    }


def _requests(task: Task) -> dict[str, Any]:
    return {
        "released": [request.released_at for request in task.requests],
        "priority": [request.priority for request in task.requests],
    }


def _stops(task: Task) -> dict[str, Any]:
    stops = [(task.depot, 0, 0, 0, 0, 0)]
    for r in task.requests:
        service, seats, chairs = r.service_time, r.passengers, r.wheelchairs
        stops += [
            (r.pickup_node_idx, r.earliest_pickup, r.latest_pickup, service, seats, chairs),
            (r.dropoff_node_idx, r.earliest_dropoff, r.latest_dropoff, service, -seats, -chairs),
        ]
    names = ("place", "opens", "closes", "service", "boarding", "boarding_chairs")
    return dict(zip(names, zip(*stops, strict=True), strict=True))
