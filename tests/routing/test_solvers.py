"""Plans against the checker, against brute force and against published solutions."""

import itertools
import sys

import numpy as np
import pytest

from orzoo.routing.checker import check
from orzoo.routing.formats import read_instance
from orzoo.routing.instance import ROUNDINGS, Instance
from orzoo.routing.solvers import plan, planning, with_pyvrp
from orzoo.routing.solvers.modelling import describe
from orzoo.routing.solvers.repair import faults, mend
from orzoo.routing.terms import Terms
from orzoo.utils.errors import InputError, MissingExtra
from tests.support import BENCHMARKS, expected_rows, needs_shared

pytest.importorskip("pyvrp")
pytest.importorskip("ortools")

SOFT = {"soft_windows": True, "early_weight": 0.5, "late_weight": 2.0}


def features(random, depots, size):
    """For each feature: what it adds to an instance of two vehicles, and to the terms."""

    def nodes(values):
        return np.concatenate([np.zeros(depots), values])

    total = depots + size
    opens = random.uniform(0, 25, size)
    windows = np.column_stack([nodes(opens), nodes(opens + random.uniform(2, 9, size))])
    windows[:depots, 1] = 45
    timed = {"time_window": windows, "service_time": 1.3}
    amounts, collects = random.integers(1, 6, size), np.arange(size) % 2
    hauls = {"demand": nodes(amounts * (1 - collects)), "backhaul": nodes(amounts * collects)}
    half = amounts[: size // 2]
    pairs = {
        "demand": nodes([*half, *-half]),
        "pickup_of": [-1] * (depots + len(half)) + list(range(depots, depots + len(half))),
    }
    prizes = {"prize": nodes(random.uniform(1, 12, size)), "horizon": 22}
    matrices = {name: random.uniform(3, 9, (total, total)) for name in ("distance", "duration")}
    return {
        "capacity": ({}, {}),
        "depots": ({}, {}),
        **{name: ({"rounding": name}, {}) for name in ROUNDINGS[1:]},
        "windows": (timed, {}),
        "matrices": (matrices, {}),
        "end_depot": ({"end_depot": [0, 1], "vehicle_depot": [0, 0]}, {}),
        "speeds": ({"speed": [0.6, 1.5], "capacity": [11, 6.5]}, {"objective": "time"}),
        "costs": ({"fixed_cost": [9, 2], "distance_cost": [1, 1.7]}, {}),
        "trips": ({"capacity": 5.5}, {"multi_trip": True}),
        "prize": (prizes, {"objective": "prize"}),
        "profit": (prizes, {"objective": "profit"}),
        "open": ({"open_routes": True}, {}),
        "length": ({"max_route_length": 17}, {}),
        "service": ({"max_route_length": 22, "length_counts_service": True, "service_time": 2}, {}),
        "duration": ({**timed, "max_route_duration": [18, 24]}, {}),
        "strict": ({**hauls, "backhaul_mode": "strict"}, {}),
        "mixed": ({**hauls, "backhaul_mode": "mixed", "capacity": 6}, {}),
        "no_lone_pickup": ({"backhaul_only_routes": False}, {}),
        "initial": ({"initial_load": [5, 4]}, {}),
        "pairs": (pairs, {}),
        "soft": (timed, SOFT),
        "bounded": (timed, {**SOFT, "max_deviation": 0.05, "max_wait": 0.1}),
        "no_horizon": ({"horizon": 20}, {"hard_horizon": False}),
        "releases": ({"release_time": nodes(random.uniform(-8, 12, size).clip(0))}, {}),
    }


def case(name, seed=0, size=4):
    random, names = np.random.default_rng(seed), name.split("+")
    depots = 2 if {"depots", "end_depot"} & set(names) else 1
    data = {
        "coords": random.uniform(0, 10, (depots + size, 2)),
        "demand": [0] * depots + random.integers(1, 6, size).tolist(),
        "capacity": 8,
        "num_depots": depots,
        "num_vehicles": 2,
    }
    terms, known = {}, features(random, depots, size)
    for feature in names:
        data, terms = data | known[feature][0], terms | known[feature][1]
    return Instance(**data), Terms(**terms)


BY_PYVRP = """
    capacity depots windows matrices+windows end_depot end_depot+trips speeds+windows costs trips
    trips+speeds trips+windows+depots prize prize+end_depot profit+windows open open+windows+length
    open+trips length service service+profit duration strict mixed strict+no_lone_pickup
    mixed+no_lone_pickup strict+trips+no_lone_pickup initial pairs pairs+windows pairs+trips
    pairs+initial pairs+open+profit no_horizon round+windows round3+length trunc1+windows
    trunc2+matrices+length
"""
BY_ORTOOLS = """
    soft bounded soft+no_horizon soft+open soft+depots+speeds soft+pairs soft+trips soft+profit
    soft+mixed bounded+trunc1 soft+strict+no_lone_pickup mixed+initial strict+initial+length
    mixed+initial+trips+depots mixed+initial+duration mixed+initial+end_depot+open service+costs
    releases+windows
"""
CASES = (BY_PYVRP + BY_ORTOOLS).split()
# OR-Tools' search stops short of the optimum here. Started from it, its model must still admit it.
LOCAL_OPTIMA = {
    ("mixed+initial+duration", 0),
    ("mixed+initial+duration", 4),
    ("mixed+initial+trips+depots", 4),
    ("soft+strict+no_lone_pickup", 4),
    ("soft+trips", 4),
}


def loss(instance, routes, terms):
    """Minus the return."""
    report = check(instance, routes, terms)
    if terms.optional_customers:
        return -report.objective if terms.objective == "prize" else report.objective
    depots = range(instance.num_depots)
    ways = sum(way(instance, depot, node) for depot in depots for node in report.unserved)
    if instance.fixed_cost is not None:
        ways = ways * max(instance.distance_cost) + len(report.unserved) * max(instance.fixed_cost)
    return report.objective + 10 * ways


def way(instance, depot, node):
    if instance.distance is not None:
        return instance.distance[depot, node]
    return np.linalg.norm(instance.coords[depot] - instance.coords[node])


def all_plans(instance, terms):
    """Every feasible plan for two vehicles."""
    tours = [[], []]
    for vehicle, home in enumerate(instance.vehicle_depot.tolist()):
        for count in range(len(instance.customers) + 1):
            for stops in itertools.permutations(instance.customers, count):
                gaps = [[], [home]][: 1 + terms.multi_trip]
                for breaks in itertools.product(gaps, repeat=max(0, count - 1)):
                    parts = zip([[], *breaks], stops, strict=False)
                    route = [node for gap, stop in parts for node in (*gap, stop)]
                    if not faults(instance, [[], route][1 - vehicle :], terms):
                        tours[vehicle].append((set(stops), route))
    return [[a, b] for (some, a), (others, b) in itertools.product(*tours) if not some & others]


def visited(routes):
    return set(itertools.chain(*routes))


@pytest.fixture
def unmended(monkeypatch):
    """Fails where the checker has to overrule a solver, which would hide a wrong model."""

    def strict(instance, routes, terms):
        mended = mend(instance, routes, terms)
        calls.append(set(instance.customers) & visited(routes) <= visited(mended))
        return mended

    calls = []
    monkeypatch.setattr(planning, "mend", strict)
    yield
    assert calls[-1]


@pytest.mark.usefixtures("unmended")
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(1, 6))]
)
def test_a_tiny_plan_is_the_best_there_is(name, seed):
    instance, terms = case(name, seed)
    assert with_pyvrp.expresses(describe(instance, terms, 1, 10)) == (name in BY_PYVRP.split())
    rivals = all_plans(instance, terms)
    complete = [rival for rival in rivals if check(instance, rival, terms).feasible]
    best = min(complete or rivals, key=lambda rival: loss(instance, rival, terms))
    start = best if (name, seed) in LOCAL_OPTIMA else None
    routes = plan(instance, terms, iterations=300, start=start)
    assert faults(instance, routes, terms) == []
    assert check(instance, routes, terms).feasible == bool(complete)
    assert loss(instance, routes, terms) == pytest.approx(loss(instance, best, terms), rel=1e-3)


@pytest.mark.usefixtures("unmended")
@pytest.mark.parametrize("name", CASES)
def test_a_fleet_that_is_too_small_serves_what_it_can(name):
    instance, terms = case(name, size=16)
    routes = plan(instance, terms, iterations=100)
    assert len(routes) == 2
    assert faults(instance, routes, terms) == []
    assert loss(instance, routes, terms) < loss(instance, [[], []], terms)


@pytest.mark.parametrize("name", ["windows", "soft"])
def test_iterations_give_the_same_plan_whatever_the_clock_says(name, monkeypatch):
    instance, terms = case(name, size=20)
    first = plan(instance, terms, iterations=50, seed=3)
    monkeypatch.setattr("time.perf_counter", itertools.count(step=1000).__next__)
    assert plan(instance, terms, iterations=50, seed=3) == first


@pytest.mark.parametrize("name", ["windows", "soft"])
def test_no_time_at_all_still_gives_a_plan(name):
    instance, terms = case(name, size=10)
    routes = plan(instance, terms, seconds=0)
    assert any(routes)
    assert faults(instance, routes, terms) == []


@pytest.mark.parametrize("name", ["trips", "soft+trips"])
def test_a_start_is_never_made_worse(name):
    instance, terms = case(name, size=12)
    good = plan(instance, terms, iterations=300)
    again = plan(instance, terms, iterations=1, seed=1, start=good)
    assert loss(instance, again, terms) <= loss(instance, good, terms) * (1 + 1e-4)


BOTH = pytest.mark.parametrize(
    "terms",
    [Terms(), Terms(**SOFT, max_deviation=0.0)],
    ids=["pyvrp", "ortools"],
)


@BOTH
@pytest.mark.usefixtures("unmended")
@pytest.mark.parametrize(
    ("rounding", "deadline", "served"),
    [
        ("trunc1", 1.4, True),
        ("trunc2", 1.41, True),
        ("round", 1, True),
        ("round3", 1.414, True),
        ("round3", 1.4139, False),
        ("exact", 1.41422, True),
        ("exact", 1.41421, False),
    ],
)
def test_a_deadline_is_met_exactly_or_not_at_all(terms, rounding, deadline, served):
    windows = [[0, 10], [0, deadline]]
    instance = Instance(coords=[[0, 0], [1, 1]], time_window=windows, rounding=rounding)
    assert plan(instance, terms, iterations=10) == [[1] * served]


@BOTH
def test_a_customer_at_the_depot_is_served_though_it_forfeits_nothing(terms):
    instance = Instance(coords=[[0, 0], [0, 0], [3, 4]], demand=[0, 1, 1], capacity=1)
    assert visited(plan(instance, terms, iterations=10)) == {1, 2}


@BOTH
def test_with_too_little_room_the_weight_decides_who_is_worth_the_way(terms):
    instance = Instance(coords=[[0, 0], [1, 0], [9, 0]], demand=[0, 1, 1], capacity=[1])
    assert plan(instance, terms, iterations=50) == [[2]]
    assert plan(instance, terms, iterations=50, unserved_weight=1) == [[]]


@pytest.mark.parametrize(
    ("demand", "fleet", "multi_trip", "unserved"),
    [
        ([2, 2, 2], 2, False, 0),
        ([7, 1, 0], 3, False, 0),
        ([8, 4, 2], 1, True, 0),
        ([7, 1, 1], 2, False, 1),
    ],
)
def test_splitting_serves_what_cannot_be_served_whole(demand, fleet, multi_trip, unserved):
    coords = [[0, 0], [1, 0], [0, 2], [3, 3]]
    instance = Instance(coords=coords, demand=[0, *demand], capacity=[3] * fleet)
    terms = Terms(split_delivery=True, multi_trip=multi_trip)
    routes = plan(instance, terms, iterations=50)
    for vehicles in itertools.permutations(range(fleet)):
        order = [k for k in vehicles for _ in range(len(routes[k]) + 2)]
        report = check(instance, routes, terms, order=order)
        assert [fault.rule for fault in report.violations] == ["unserved"] * unserved


def test_mending_drops_both_ends_of_a_pair():
    instance = Instance(
        coords=[[0, 0], [1, 0], [2, 0], [3, 0], [4, 0]],
        pickup_of=[-1, -1, -1, 1, 2],
        time_window=[[0, 99], [0, 99], [0, 99], [0, 2], [0, 99]],
        num_vehicles=1,
    )
    assert mend(instance, [[1, 2, 3, 4]], Terms()) == [[2, 4]]


@pytest.mark.parametrize("option", [{"seconds": -1}, {"iterations": 0}, {"seed": 0.5}])
def test_a_wrong_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        plan(*case("capacity"), **option)


def test_a_missing_solver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyvrp", None)
    with pytest.raises(MissingExtra, match="solvers"):
        plan(*case("capacity"))


@needs_shared
@pytest.mark.parametrize(
    ("name", "objective", "gap"),
    [
        ("solomon/R101.txt", "distance", 0.05),
        ("cvrplib/E-n13-k4.vrp", "distance", 0),
        ("cvrplib/CMT6.vrp", "distance", 0.03),
        ("lilim/lc101.txt", "distance", 0.02),
        ("cordeau/pr02.txt", "distance", 0.06),
        ("hfvrp/X110-HD.vrp", "distance", 0.06),
        ("vrpb/X-n561-80-k34.vrp", "distance", 0.2),
        ("top/p2.2.k.txt", "prize", 0.02),
        ("top/p4.3.a.txt", "prize", 0),
    ],
)
def test_a_short_search_comes_near_a_published_solution(name, objective, gap):
    family = name.split("/")[0]
    (row,) = (row for row in expected_rows(family) if row["instance"] == name)
    rounding = row["convention"].replace("explicit", "exact")
    instance, terms = (
        read_instance(BENCHMARKS / name).replace(rounding=rounding),
        Terms(objective),
    )
    report = check(instance, plan(instance, terms, iterations=300), terms)
    assert report.violations == []
    published = float(row["recomputed"]) * (100 if family == "hfvrp" else 1)
    assert report.objective == pytest.approx(published, rel=gap)
