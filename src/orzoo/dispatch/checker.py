"""The checker of a finished day, in plain Python. It shares no code with the simulation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from numbers import Integral

from orzoo.core.validation import Violation
from orzoo.dispatch.checker_edits import (
    SLACK,
    Edit,
    Leg,
    Replay,
    Stop,
    breaks_at,
    dropoff,
    edits_of,
    seat_cuts,
)
from orzoo.dispatch.checker_roads import Roads
from orzoo.dispatch.task import TOLERANCE, VEHICLE_TYPES, Request, Task, Vehicle

Routes = Mapping[str, Sequence[Leg]]  # by the vehicle's id


@dataclass(frozen=True)
class Report:
    # The rules: vehicles, unknown, place, start, travel, service, window, order, capacity, broken,
    # home and edits.
    violations: list[Violation]
    served: int = 0
    on_time: int = 0
    km: float = 0.0
    # The missed deadlines and shifts of a day without edits, which events may or may not explain.
    unverified: list[Violation] = field(default_factory=list)

    @property
    def feasible(self) -> bool:
        return not self.violations


@dataclass(frozen=True)
class _Late:
    vehicle: str
    minute: float
    violation: Violation  # unless something explains it


def check(task: Task, solution: Sequence[Sequence[Leg]]) -> Report:
    """Check a finished day, independently of the simulation.

    Args:
        task: The day's task.
        solution: The legs that each vehicle began. An added vehicle comes last, and has any type.
    """
    size = len(task.vehicles)
    if len(solution) not in (size, size + 1):
        return Report([Violation("vehicles", f"{len(solution)} routes for {size} vehicles")])
    requests = {request.id: request for request in task.requests}
    legs = [leg for route in solution for leg in route]
    if unknown := [leg for leg in legs if not _known(task, requests, leg)]:
        return Report([Violation("unknown", f"the task has no {dict(leg)}") for leg in unknown])

    spares = [
        Vehicle(id=task.spare_id, type=name, shift_end=task.horizon_minutes, **kind._asdict())
        for name, kind in VEHICLE_TYPES.items()
    ]
    fleet = [*([vehicle] for vehicle in task.vehicles), spares][: len(solution)]
    routes = {one[0].id: route for one, route in zip(fleet, solution, strict=True)}
    roads, has_edits = Roads(task), any("edits" in leg for leg in legs)
    pickups = {request.id: _pickups(task, request, routes) for request in task.requests}

    def faults(vehicle: Vehicle) -> list[Violation | _Late]:
        route = routes[vehicle.id]
        replayed = Replay(task, roads, pickups, vehicle).violations(route) if has_edits else ()
        return [*_drive(task, roads, requests, vehicle, route), *replayed]

    found: list[Violation | _Late] = []
    unexplained = set()  # the vehicles whose legs do not follow from their edits
    for candidates in fleet:
        found += (fewest := min(map(faults, candidates), key=len))
        if any(isinstance(one, Violation) and one.rule == "edits" for one in fewest):
            unexplained.add(candidates[0].id)
    for request in task.requests:
        found += _journey(request, pickups[request.id], routes)
    found += _shared_requests(routes)

    violations, unverified = [], []
    for one in found:
        if isinstance(one, Violation):
            violations.append(one)
        elif one.vehicle in unexplained or not (has_edits or roads.disturbed(one.minute)):
            violations.append(one.violation)
        elif not has_edits:
            unverified.append(one.violation)

    ends = [leg for leg in legs if leg["kind"] == "dropoff" and _done(task, leg)]
    on_time = sum(e["eta"] <= requests[e["request_id"]].latest_dropoff + TOLERANCE for e in ends)
    tours = ([task.depot, *(leg["node"] for leg in route)] for route in solution)
    km = sum(task.distance_matrix_km[a][b] for tour in tours for a, b in pairwise(tour))
    return Report(violations, len(ends), int(on_time), float(km), unverified)


def _known(task: Task, requests: Mapping[str, Request], leg: Leg) -> bool:
    """Every comparison with NaN is false, so a leg with such a time would break no other rule."""

    def sound(edit: Edit) -> bool:
        places = (0, 1) if edit["positions"] is None else edit["positions"]
        paired = len(places) == 2 and all(isinstance(place, Integral) for place in places)
        return paired and math.isfinite(edit["minute"]) and edit["request_id"] in requests

    if not all(map(math.isfinite, (leg["leave"], leg["arrive"], leg["eta"] or 0))):
        return False
    stop = leg["kind"] in ("pickup", "dropoff") and leg["request_id"] in requests
    home = leg["kind"] == "depot" and leg["request_id"] is None
    place = (stop or home) and 0 <= leg["node"] < len(task.nodes)
    return place and all(map(sound, edits_of([leg])))


def _done(task: Task, leg: Leg) -> bool:
    return leg["eta"] is not None and leg["eta"] <= task.horizon_minutes + TOLERANCE


def _drive(
    task: Task,
    roads: Roads,
    requests: Mapping[str, Request],
    vehicle: Vehicle,
    route: Sequence[Leg],
) -> Iterator[Violation | _Late]:
    """The rules that bind one vehicle."""
    breaks, drops = breaks_at(task, vehicle.id), seat_cuts(task, vehicle.id)
    here, free = task.depot, float(vehicle.shift_start)
    aboard: dict[str, Request] = {}
    for leg in route:
        node, leave, arrive, eta = leg["node"], leg["leave"], leg["arrive"], leg["eta"]
        who = f"{vehicle.id}, bound for node {node} at minute {leave:g},"
        if leave < free - SLACK:
            yield Violation("start", f"{who} is not free until {free:g}")
        minutes = roads.minutes(here, node, leave, leave, leave) / vehicle.speed_factor
        if abs(leave + minutes - arrive) > SLACK:
            yield Violation("travel", f"{who} takes {arrive - leave:g} minutes, not {minutes:g}")
        here, free = node, arrive if eta is None or leg["kind"] == "depot" else eta
        if leave >= breaks or (leg["kind"] != "depot" and (eta or 0) > breaks + SLACK):
            yield Violation("broken", f"{who} works after breaking down at {breaks:g}")
        if leg["kind"] == "depot":
            if node != task.depot:
                yield Violation("place", f"{who} takes it for the depot")
            if eta is None or abs(eta - arrive) > SLACK:
                yield Violation("service", f"{who} has an ETA other than its arrival")
            continue
        if leave >= task.horizon_minutes:
            yield Violation("start", f"{who} sets out after the day")
        request = requests[leg["request_id"]]
        if eta is None:
            causes = [breaks, *(drop.t for drop in drops if leg["kind"] == "pickup")]
            if not any(leave < time < math.inf for time in causes):
                yield Violation("service", f"{who} calls its stop off for no reason")
        elif leg["kind"] == "dropoff":
            if aboard.pop(request.id, None) is None:
                yield Violation("order", f"{who} does not have {request.id} aboard")
        else:
            aboard[request.id] = request
            left = [drop.new_capacity_seats for drop in drops if drop.t < eta - SLACK]
            seats = sum(one.passengers for one in aboard.values())
            chairs = sum(one.wheelchairs for one in aboard.values())
            if seats > min([vehicle.capacity_seats, *left]) or chairs > vehicle.capacity_wheelchair:
                yield Violation("capacity", f"{who} fills {seats} seats and {chairs} wheelchairs")
    if route and breaks == math.inf and here != task.depot:
        yield Violation("home", f"{vehicle.id} ends the day at node {here}")
    elif route and here == task.depot and vehicle.shift_end + TOLERANCE < free <= breaks:
        late = Violation("home", f"{vehicle.id} is back at {free:g}, after its shift")
        yield _Late(vehicle.id, free, late)


def _stops(request: Request, routes: Routes) -> list[tuple[Leg, str]]:
    """The legs to a request's stops, each with its vehicle, in time order."""
    stops = [
        (leg, vehicle)
        for vehicle, route in routes.items()
        for leg in route
        if leg["kind"] != "depot" and leg["request_id"] == request.id
    ]
    return sorted(stops, key=lambda stop: stop[0]["leave"])


def _pickups(task: Task, request: Request, routes: Routes) -> list[tuple[float, Stop]]:
    """Where it waits, and from when: one more place for each vehicle that takes it aboard.

    The last of these begins at infinity, unless that vehicle breaks down with the riders.
    """
    window = request.earliest_pickup, request.latest_pickup
    found = [
        (float(request.released_at), Stop("pickup", request, request.pickup_node_idx, *window))
    ]
    for leg, vehicle in _stops(request, routes):
        if leg["eta"] is not None and leg["kind"] == "pickup":
            breaks, last = breaks_at(task, vehicle), routes[vehicle][-1]
            opens = max(breaks, math.ceil(last["arrive"]))
            found += [
                (breaks, Stop("pickup", request, last["node"], opens, request.latest_dropoff))
            ]
        elif leg["eta"] is not None and len(found) > 1:
            found[-1] = math.inf, found[-1][1]
    return found


def _journey(
    request: Request, pickups: Sequence[tuple[float, Stop]], routes: Routes
) -> Iterator[Violation | _Late]:
    """The rules that bind one request, which changes vehicle only where one breaks down."""
    boarded = 0
    for leg, vehicle in _stops(request, routes):
        what, pickup = f"the {leg['kind']} of {request.id} by {vehicle}", leg["kind"] == "pickup"
        since, stop = pickups[boarded] if pickup else (0, dropoff(request))
        boarded += pickup and leg["eta"] is not None
        if pickup and leg["leave"] < since - SLACK:
            yield Violation("order", f"{what} begins at {leg['leave']:g}, when it is not waiting")
            continue
        if leg["node"] != stop.node:
            yield Violation("place", f"{what} is at node {leg['node']}, not {stop.node}")
        if (arrive := leg["arrive"]) > stop.closes + TOLERANCE:
            late = Violation("window", f"{what} is reached at {arrive:g}, after {stop.closes:g}")
            yield _Late(vehicle, arrive, late)
        end = max(arrive, stop.opens) + request.service_time
        if leg["eta"] is not None and abs(leg["eta"] - end) > SLACK:
            yield Violation("service", f"{what} ends at {leg['eta']:g}, not {end:g}")


def _shared_requests(routes: Routes) -> Iterator[Violation]:
    """By the edits, a request is on one vehicle at a time."""
    spans: dict[str, list[tuple[float, float, str]]] = {}
    for vehicle, route in routes.items():
        removed: dict[str, float] = {}
        for edit in reversed(edits_of(route)):
            request, minute = edit["request_id"], edit["minute"]
            if edit["positions"] is None:
                removed[request] = minute
            else:
                span = minute, removed.pop(request, math.inf), vehicle
                spans.setdefault(request, []).append(span)
    for request, held in spans.items():
        for (_, until, one), (since, _, other) in pairwise(sorted(held)):
            if since < until:
                yield Violation(
                    "edits", f"{other} takes {request} at {since:g}, while {one} has it"
                )
