"""Tiny days in a town of one street, and ways to play them.

The depot is node 0. From each node to the next it is 5 km and 10 minutes, so an insertion's km
are measured against 2 * 25 = 50.
"""

import math
import random
from functools import cache
from itertools import combinations

import pytest

from orzoo.dispatch import Episode, Task, check
from orzoo.dispatch.pipeline.generator import generate_task
from orzoo.dispatch.reference import referenced
from orzoo.dispatch.task import VEHICLE_TYPES

STREET = range(6)
CALL, REFUSED = -0.005, -0.025
CLEAR = {"precip_mm": 0, "wind_kph": 0, "visibility_km": 10, "temp_c": 12}


def near(value):
    return pytest.approx(value, abs=1e-9)


def ride(start, end, pickup=(0, 960), dropoff=(0, 960), **changes):
    windows = "earliest_pickup", "latest_pickup", "earliest_dropoff", "latest_dropoff"
    return {
        "kind": "passenger",
        "pickup_node_idx": start,
        "dropoff_node_idx": end,
        **dict(zip(windows, (*pickup, *dropoff), strict=True)),
        "passengers": 1,
        "service_time": 2,
        "priority": 1,
    } | changes


def van(kind="minibus_16", **changes):
    return {"type": kind, **VEHICLE_TYPES[kind]._asdict()} | changes


def breakdown(t, vehicle="v-0"):
    return {"type": "vehicle_breakdown", "t": t, "vehicle_id": vehicle}


def drop(t, seats, vehicle="v-0"):
    return {"type": "capacity_drop", "t": t, "vehicle_id": vehicle, "new_capacity_seats": seats}


def jam(t, a, b, factor=0.5, **changes):
    return {"t_reveal": t, "node_a": a, "node_b": b, "speed_factor": factor} | changes


def works(t, a, b, factor=0.5, **changes):
    record = {"type": "road_disruption", "t": t, "node_a": a, "node_b": b}
    return record | {"speed_factor": factor} | changes


def day(*rides, fleet=2, events=(), traffic=(), weather=None, horizon=960, **changes):
    """`fleet` is a number of minibuses or a list. `weather` is by the hour of the day's clock."""
    fleet = [van()] * fleet if isinstance(fleet, int) else fleet
    nodes = [
        {"idx": i, "name": f"Stop {i}", "lat": 51.4 + math.degrees(5 * i / 6371), "lon": -0.1}
        for i in STREET
    ]
    record = {
        "id": "street",
        "task_type": "pdptw",
        "difficulty": 1,
        "split": "train",
        "horizon_minutes": horizon,
        "depots": [nodes[0] | {"id": "depot-0", "node_idx": 0}],
        "nodes": nodes,
        "vehicles": [{"id": f"v-{i}", "shift_end": horizon} | v for i, v in enumerate(fleet)],
        "requests": [{"id": f"r-{i}"} | one for i, one in enumerate(rides)],
        "distance_matrix_km": [[5 * abs(a - b) for b in STREET] for a in STREET],
        "duration_matrix_min": [[10 * abs(a - b) for b in STREET] for a in STREET],
        "weather_timeline": [
            CLEAR | {"t": 60 * hour} | (weather or {}).get(hour - 6, {}) for hour in range(24)
        ],
        "traffic_events": traffic,
        "dynamic_events": events,
        "or_tools_baseline_cost": 30,
    }
    return Task.model_validate(record | changes)


def odd_day(seed):
    """A short random day. Its services may take no time, its windows be inverted, and so on."""
    rng = random.Random(seed)
    horizon, calm = rng.choice([150, 200, 247]), seed % 4 == 0

    def minute():
        return rng.choice([0, horizon, horizon + 9, *rng.choices(range(0, horizon, 5), k=9)])

    def nodes():
        return rng.choices(STREET, k=2)

    def window():
        opens = rng.choice([0, rng.randrange(0, horizon - 60, 10)])
        return opens, max(0, opens + rng.choice([-5, 0, 30, 60, 90, 200, 200, 200]))

    def slowdown(make):
        return make(
            minute(),
            *nodes(),
            rng.choice([0.05, 0.5, 0.8]),
            duration_minutes=rng.choice([None, 0, 40, 90]),
            radius_km=rng.choice([None, None, 0, 6]),
        )

    rides = [
        ride(
            *nodes(),
            window(),
            window(),
            passengers=rng.choice([0, 1, 2, 3, 6]),
            wheelchairs=int(rng.random() < 0.3),
            priority=rng.randint(1, 5),
            service_time=rng.choice([0, 0, 2, 10]),
            released_at=rng.choice([0, 0, 0, minute()]),
        )
        for _ in range(rng.randint(5, 9))
    ]
    fleet = [
        van(
            rng.choice(list(VEHICLE_TYPES)),
            shift_start=rng.choice([0, 0, 0, 40]),
            shift_end=rng.choice([horizon, horizon, horizon - 50, horizon + 50]),
        )
        for _ in range(3)
    ]
    events = [breakdown(minute(), f"v-{rng.randrange(3)}") for _ in range(2)]
    events += [drop(minute(), rng.randrange(5), f"v-{rng.randrange(3)}") for _ in range(3)]
    storm = {"precip_mm": 6, "wind_kph": 40, "visibility_km": 0.5}
    return day(
        *rides,
        fleet=fleet,
        events=events + [slowdown(works) for _ in range(0 if calm else 2)],
        traffic=[slowdown(jam) for _ in range(0 if calm else 4)],
        weather={} if calm else {rng.randrange(4): storm},
        horizon=horizon,
        id=f"odd-{seed}",
        or_tools_baseline_cost=60,
    )


@cache
def london(number):
    return referenced([generate_task(f"london-routing-{number}")])[0]


class Desk(Episode):
    """An episode with short names for its calls. Requests and vehicles go by their numbers."""

    def assign(self, request, vehicle=0, pickup=0, dropoff=1):
        who = {"request_id": f"r-{request}", "vehicle_id": self._name(vehicle)}
        return self.call("assign", who | {"pickup_position": pickup, "dropoff_position": dropoff})

    def reassign(self, request, vehicle, pickup=0, dropoff=1):
        who = {"request_id": f"r-{request}", "new_vehicle_id": self._name(vehicle)}
        return self.call("reassign", who | {"pickup_position": pickup, "dropoff_position": dropoff})

    def swap(self, a, b):
        names = {"vehicle_id_a": self._name(a), "vehicle_id_b": self._name(b)}
        return self.call("swap_vehicles", names)

    def defer(self, request, until):
        return self.call("defer", {"request_id": f"r-{request}", "until_minutes": until})

    def cancel(self, request):
        return self.call("cancel", {"request_id": f"r-{request}"})

    def add(self, kind="minibus_16"):
        return self.call("add_vehicle", {"type": kind})

    def tick(self, minutes):
        return self.call("tick", {"minutes": minutes})

    def between(self, tool, a, b):
        return self.call(tool, {"node_a": a, "node_b": b})

    def submit(self):
        """The day must pass the checker."""
        reply = self.call("submit_plan")
        assert_checked(self.task, self.solution(), self.metrics())
        return reply

    def look(self):
        """The data of both views, at no cost."""
        state = self._desk.get_state()[1]
        del state["calls_left"]
        return state | {"waiting": self._desk.list_pending_requests()[1]["requests"]}

    def pending(self):
        return [request["id"] for request in self.look()["waiting"]]

    def vehicle(self, number=0):
        return self.look()["vehicles"][number]

    def route(self, number=0):
        return [(stop["request_id"], stop["eta"]) for stop in self.vehicle(number)["route"]]

    def _name(self, vehicle):
        return self.task.spare_id if vehicle == len(self.task.vehicles) else f"v-{vehicle}"


def places(stops):
    """Every pair of positions on a route of so many stops."""
    return list(combinations(range(stops + 2), 2))


def refused(reply, cause=""):
    said = reply.text.startswith("INVALID") and cause in reply.data["error"]
    return said and reply.reward == near(REFUSED)


def assert_checked(task, solution, metrics):
    """The checker finds no broken rule, and agrees with the metrics."""
    report = check(task, solution)
    assert report.violations == report.unverified == []
    assert metrics["served"] == report.served
    assert metrics["coverage"] == pytest.approx(report.served / len(task.requests))
    assert metrics["on_time"] == pytest.approx(report.on_time / max(1, report.served))
    assert metrics["km"] == pytest.approx(report.km)


def random_call(rng, desk, state):
    """A call that looks valid in a state from `desk.look()`, and often is."""
    task, vehicle = desk.task, rng.choice(state["vehicles"])

    def request(records):
        return rng.choice([one["id"] for one in records] * 9 + [rng.choice(task.requests).id])

    pickup, dropoff = rng.choice(places(len(vehicle["route"])))
    where = {"pickup_position": pickup, "dropoff_position": dropoff}
    waiting = {"request_id": request([one for one in state["waiting"] if not one["expired"]])}
    planned = {"request_id": request(state["requests"])}
    nodes = {end: rng.randrange(len(task.nodes) + 1) for end in ("node_a", "node_b")}
    pair = {"vehicle_id_a": rng.choice(state["vehicles"])["id"], "vehicle_id_b": vehicle["id"]}
    weighted = [
        (40, "assign", waiting | where | {"vehicle_id": vehicle["id"]}),
        (10, "reassign", planned | where | {"new_vehicle_id": vehicle["id"]}),
        (2, "defer", waiting | {"until_minutes": state["clock"] + rng.randrange(40)}),
        (1, "cancel", rng.choice([waiting, planned])),
        (1, "add_vehicle", {"type": rng.choice(list(VEHICLE_TYPES))}),
        (8, "swap_vehicles", pair),
        (1, "query_weather", {"at_minute": rng.randrange(2000)}),
        (3, rng.choice(["query_traffic", "get_distance", "get_eta"]), nodes),
        (2, rng.choice(["get_state", "list_pending_requests"]), {}),
        (20, "tick", {"minutes": rng.choice([1, 5, 10, task.horizon_minutes // 10])}),
        (0.2, "submit_plan", {}),
    ]
    return rng.choices(weighted, [weight for weight, *_ in weighted])[0][1:]


def with_another_future(task, minute):
    """The same until a minute. After it, other requests come and other events strike."""
    soon, last = minute + 1, len(task.nodes) - 1
    other = ride(last, 1, (soon, 900), passengers=2, priority=5, released_at=soon + 30)
    requests = [r if r.released_at <= minute else r.replace(**other) for r in task.requests]
    events = [event for event in task.dynamic_events if event.t <= minute]
    events += [breakdown(soon), drop(soon, 0, "v-1"), works(soon, 0, 0, 0.1, radius_km=99)]
    traffic = [one for one in task.traffic_events if one.t_reveal <= minute]
    traffic += [one.replace(t_reveal=soon, speed_factor=0.9) for one in traffic]
    return task.replace(
        requests=requests, dynamic_events=events, traffic_events=traffic, or_tools_baseline_cost=1
    )
