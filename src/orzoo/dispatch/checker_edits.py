"""The checker's replay of the edits to one vehicle's route, which decides who may be late.

Each insertion is checked against what was known at its minute, and the legs must be those that the
edits lead to. So only what comes after an assignment can make its stops late, and a forged edit
helps only as far as the same move would have helped in play.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from orzoo.core.validation import Violation
from orzoo.dispatch.checker_roads import Roads
from orzoo.dispatch.task import TOLERANCE, Breakdown, CapacityDrop, Request, Task, Vehicle

Leg = Mapping[str, Any]  # kind, request_id, node, leave, arrive, eta and edits
Edit = Mapping[str, Any]  # minute, request_id and positions, which are None for a removal
SLACK = 1e-3  # minutes between two times that should be equal; either may have been a float32


class Stop(NamedTuple):
    kind: str
    request: Request | None  # none: the way home, which "opens" as the shift ends
    node: int
    opens: float
    closes: float

    def __str__(self) -> str:
        return f"the {self.kind} of {self.request.id}" if self.request else "the depot"


# Where each request waits, and from when: its release, and each breakdown that strands it.
Pickups = Mapping[str, Sequence[tuple[float, Stop]]]


class _Visit(NamedTuple):
    stop: Stop
    leave: float
    arrive: float
    eta: float | None  # none: called off


def dropoff(request: Request) -> Stop:
    window = request.earliest_dropoff, request.latest_dropoff
    return Stop("dropoff", request, request.dropoff_node_idx, *window)


def breaks_at(task: Task, vehicle: str) -> float:
    events = (e for e in task.dynamic_events if isinstance(e, Breakdown))
    times = (e.t for e in events if e.vehicle_id == vehicle and e.t <= task.horizon_minutes)
    return min(times, default=math.inf)


def seat_cuts(task: Task, vehicle: str) -> list[CapacityDrop]:
    events = (e for e in task.dynamic_events if isinstance(e, CapacityDrop))
    return [e for e in events if e.vehicle_id == vehicle and e.t <= task.horizon_minutes]


def edits_of(route: Sequence[Leg]) -> list[Edit]:
    return [edit for leg in route for edit in leg.get("edits") or ()]


class Replay:
    def __init__(self, task: Task, roads: Roads, pickups: Pickups, vehicle: Vehicle) -> None:
        self._task, self._roads, self._pickups, self._vehicle = task, roads, pickups, vehicle
        self._breaks_at, self._cuts = breaks_at(task, vehicle.id), seat_cuts(task, vehicle.id)
        self._last = min(task.horizon_minutes, self._breaks_at)
        self._home = Stop("depot", None, task.depot, vehicle.shift_end, vehicle.shift_end)
        self._clock, self._node, self._free = 0.0, task.depot, float(vehicle.shift_start)
        self._route: list[Stop] = []  # not yet set out for
        self._driven: list[_Visit] = []

    def violations(self, legs: Sequence[Leg]) -> Iterator[Violation]:
        """After one of the rule `edits`, nothing is known of the vehicle's plans."""
        for edit in edits_of(legs):
            minute, request = edit["minute"], edit["request_id"]
            if possible := self._clock <= minute <= self._last and minute == int(minute):
                self._advance(minute)
                before = self._forecast()
                places = edit["positions"]
                possible = self._remove(request) if places is None else self._put(request, *places)
            who = f"{self._vehicle.id}, at minute {minute:g},"
            if not possible:
                verb = "give up" if edit["positions"] is None else "take"
                yield Violation("edits", f"{who} cannot {verb} {request} as stated")
                return
            if places is not None:
                yield from self._broken_promises(f"{who} takes {request},", before)
        self._advance(self._last)
        if self._last < self._breaks_at:
            self._route = []
            self._drive(math.inf)
        for leg, visit in zip_longest(legs, self._driven):
            if not (leg and visit and _same(leg, visit)):
                planned = f"leave for {visit.stop} at {visit.leave:g}" if visit else "stay"
                done = f"leaves for node {leg['node']} at {leg['leave']:g}" if leg else "stays"
                yield Violation("edits", f"{self._vehicle.id} {done}; its plan is to {planned}")
                return

    def _put(self, request_id: str, first: int, second: int) -> bool:
        waiting = [stop for since, stop in self._pickups[request_id] if since <= self._clock]
        working = self._clock < min(self._last, self._vehicle.shift_end)
        if not (waiting and working and 0 <= first < second <= len(self._route) + 1):
            return False
        request = waiting[-1].request
        assert request is not None
        if any(stop.request is request for stop in self._route):
            return False
        self._route.insert(first, waiting[-1])
        self._route.insert(second, dropoff(request))
        return True

    def _remove(self, request_id: str) -> bool:
        """Once the vehicle has set out for a request, only an event takes it away."""

        def is_its(stop: Stop) -> bool:
            return stop.request is not None and stop.request.id == request_id

        ahead = sum(map(is_its, self._route))
        self._route = [stop for stop in self._route if not is_its(stop)]
        busy = self._driven and self._free > self._clock and self._driven[-1].eta is not None
        under_way = busy and is_its(self._driven[-1].stop)
        if under_way:
            self._driven[-1] = self._driven[-1]._replace(eta=None)
        if ahead == 2 or self._clock == self._breaks_at:
            return bool(ahead or under_way)
        return bool(ahead and under_way) and any(cut.t == self._clock for cut in self._cuts)

    def _broken_promises(self, who: str, before: Sequence[_Visit]) -> Iterator[Violation]:
        """A stop that was late before an insertion may stay so, but get no later."""
        expected = {visit.stop: visit.arrive for visit in before}
        cuts = [cut.new_capacity_seats for cut in self._cuts if cut.t <= self._clock]
        seats = min([self._vehicle.capacity_seats, *cuts])
        chairs = self._vehicle.capacity_wheelchair
        for stop, _, arrive, _ in reversed(self._forecast()):  # every route ends empty
            if arrive > (limit := max(stop.closes, expected.get(stop, 0))) + TOLERANCE:
                late = f"{who} though it would reach {stop} at {arrive:g}, after {limit:g}"
                yield Violation("window" if stop.request else "home", late)
            if stop.kind == "pickup" and min(seats, chairs) < 0:
                yield Violation("capacity", f"{who} though it would be overfull at {stop}")
            if stop.request:
                sign = 1 if stop.kind == "pickup" else -1
                seats += sign * stop.request.passengers
                chairs += sign * stop.request.wheelchairs

    def _advance(self, until: float) -> None:
        """The plan is timed anew whenever a slowdown is revealed."""
        for minute in (*(t for t in self._roads.reveals if t < until), until):
            if minute > self._clock:
                self._drive(minute)
                self._clock = minute

    def _drive(self, until: float) -> None:
        for visit in self._forecast():
            if visit.leave >= until or not (self._route or self._node != self._task.depot):
                break
            self._driven.append(visit)
            self._route, self._node = self._route[1:], visit.stop.node
            self._free = _end(visit.stop, visit.arrive)

    def _forecast(self) -> list[_Visit]:
        """The route and the way home, as known now. Each leg leaves just in time for its window."""
        visits, node, ready = [], self._node, max(self._free, self._clock)
        for stop in (*self._route, self._home):
            due = 0.0
            for _ in range(2):  # in the day's worst conditions, then in those of the time left
                due = stop.opens - self._minutes(node, stop.node, due, stop.opens)
            leave = max(ready, due)
            arrive = leave + self._minutes(node, stop.node, leave, leave)
            node, ready = stop.node, _end(stop, arrive)
            visits.append(_Visit(stop, leave, arrive, ready if stop.request else arrive))
        return visits

    def _minutes(self, a: int, b: int, since: float, until: float) -> float:
        return self._roads.minutes(a, b, self._clock, since, until) / self._vehicle.speed_factor


def _end(stop: Stop, arrive: float) -> float:
    return max(arrive, stop.opens) + (stop.request.service_time if stop.request else 0)


def _same(leg: Leg, visit: _Visit) -> bool:
    stop = visit.stop
    if stop.request and leg["request_id"] != stop.request.id:
        return False
    alike = leg["kind"] == stop.kind and (leg["eta"] is None) == (visit.eta is None)
    return (
        alike and max(abs(leg["leave"] - visit.leave), abs(leg["arrive"] - visit.arrive)) <= SLACK
    )
