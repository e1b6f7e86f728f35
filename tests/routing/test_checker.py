import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orzoo.routing.checker import assign, check
from orzoo.routing.instance import Instance
from orzoo.routing.terms import Terms
from orzoo.utils.errors import InputError
from tests.support import TRACES, needs_shared

SPLIT = Terms(split_delivery=True)
TRIPS = Terms(multi_trip=True)


def line(*positions, **fields):
    """An instance whose nodes lie on a line, after a depot at 0."""
    return Instance(coords=[[x, 0] for x in (0, *positions)], **fields)


def broken(instance, routes, *terms, **options):
    report = check(instance, routes, *terms, **options)
    assert report.feasible == (not report.violations)
    return [(each.rule, each.route, each.stop, each.node) for each in report.violations]


def test_every_route_returns_and_an_unused_vehicle_is_free():
    instance = Instance(coords=[[0, 0], [3, 4], [0, 1]], num_vehicles=3, fixed_cost=100)
    report = check(instance, [[1], [], [2]])
    assert (report.distance, report.objective, report.vehicles) == (12, 212, 2)
    assert report.feasible


@pytest.mark.parametrize(
    ("point", "rounding", "leg"),
    [
        ((1, 1), "exact", math.sqrt(2)),
        ((1, 1), "round", 1),
        ((1, 1), "round3", 1.414),
        ((1, 1), "trunc1", 1.4),
        ((1, 1), "trunc2", 1.41),
        ((2.5, 0), "round", 3),
        ((0.29, 0), "trunc2", 0.29),  # 100 * 0.29 is 28.999999999999996
    ],
)
def test_each_leg_is_rounded(point, rounding, leg):
    report = check(Instance(coords=[(0, 0), point], rounding=rounding), [[1]])
    assert report.distance == pytest.approx(2 * leg, abs=1e-12)


def test_matrices_are_directed_and_rounded():
    instance = Instance(
        distance=[[0, 1.4], [2.6, 0]], duration=[[0, 9.6], [4, 0]], speed=2, rounding="round"
    )
    assert check(instance, [[1]]).distance == 4
    assert broken(instance.replace(time_window=[[0, 7], [0, 5]]), [[1]]) == []
    assert broken(instance.replace(time_window=[[0, 7], [0, 4.9]]), [[1]]) == [
        ("time_window", 1, 1, 1)
    ]


@pytest.mark.parametrize(
    ("objective", "value", "feasible"),
    [("distance", 23, False), ("time", 3, False), ("prize", 10, True), ("profit", 30, True)],
)
def test_objectives(objective, value, feasible):
    instance = line(3, 4, prize=[0, 10, 7], speed=2, fixed_cost=5, distance_cost=3)
    report = check(instance, [[1]], Terms(objective=objective))
    assert (report.objective, report.feasible, report.unserved) == (value, feasible, [2])


def test_each_customer_is_served_once():
    assert broken(line(1, 2), [[1]]) == [("unserved", None, None, 2)]
    assert broken(line(1, 2), [[1, 2], [1]]) == [("repeated", 2, 1, 1)]


@pytest.mark.parametrize("node", [2, -1, 1.5, "1", None])
def test_unknown_node(node):
    assert broken(line(1), [[1, node]]) == [("unknown_node", 1, 2, node)]


def test_routes_may_be_arrays():
    assert check(line(1, 2), np.array([[1], [2]]), order=np.array([0, 1, 1, 0])).distance == 6


def test_a_fleet_of_alike_vehicles_ignores_empty_routes():
    instance = line(1, 2, 3, num_vehicles=2, demand=[0, 1, 1, 1], capacity=2)
    assert broken(instance, [[], [1], [], [2, 3]]) == []
    assert broken(instance, [[], [], [1, 2, 3]]) == [("capacity", 3, 3, 3)]
    assert broken(instance, [[1], [], [2], [3]]) == [("fleet", 4, None, None)]
    assert assign(instance, [[], [1], [], [2, 3]])[1] == [[1], [2, 3]]
    assert assign(instance, [[1, 2, 3]])[1] == [[1, 2, 3], []]
    assert assign(instance, [[1], [], [2], [3]])[1] == [[1], [2], [3]]


def test_a_mixed_fleet_counts_empty_routes():
    instance = line(1, demand=[0, 5], capacity=[4, 5])
    assert broken(instance, [[1]]) == [("capacity", 1, 1, 1)]
    assert broken(instance, [[], [1], []]) == []
    assert broken(instance, [[], [], [1]]) == [("fleet", 3, None, None)]
    assert assign(instance, [[], [1], []])[1] == [[], [1]]


def test_an_unlimited_fleet_grows():
    instance = line(1, 2, 3, num_vehicles=1, unlimited_fleet=True)
    assert broken(instance, [[1], [2], [3]]) == []
    grown, routes = assign(instance, [[1], [], [2, 3]])
    assert (grown.num_vehicles, routes) == (2, [[1], [2, 3]])


def test_a_vehicle_starts_at_its_own_depot_when_it_opens():
    instance = line(10, 9, num_depots=2, time_window=[[0, 99], [5, 99], [0, 6]])
    assert check(instance, [[], [2]]).distance == 2
    assert broken(instance, [[], [2]]) == []
    late = instance.replace(time_window=[[0, 99], [5.1, 99], [0, 6]])
    assert broken(late, [[], [2]]) == [("time_window", 2, 1, 2)]


def test_capacity_names_the_place_and_the_excess():
    assert broken(line(1, 2, demand=[0, 6, 4], capacity=10), [[1, 2]]) == []
    (violation,) = check(line(1, 2, demand=[0, 6, 5], capacity=10), [[1, 2]]).violations
    assert str(violation) == (
        "route 1, stop 2, customer 2: capacity: "
        "the load reaches 11, which is 1 over the limit of 10"
    )


def test_one_unit_too_many_is_caught_at_any_size_but_float_error_is_not():
    huge = line(1, 2, demand=[0, 10**12, 1], capacity=10**12)
    assert broken(huge, [[1, 2]], tolerance=1e-5) == [("capacity", 1, 2, 2)]
    assert broken(line(1, 2, demand=[0, 0.1, 0.2], capacity=0.3), [[1, 2]]) == []


def test_mixed_backhauls_count_the_peak_load():
    instance = line(
        1, 2, 3, demand=[0, 0, 3, 3], backhaul=[0, 6, 0, 0], backhaul_mode="mixed", capacity=10
    )
    assert broken(instance, [[1, 2, 3]]) == [("capacity", 1, 3, 3)]
    assert broken(instance.replace(capacity=12), [[1, 2, 3]]) == []
    assert broken(instance, [[2, 1, 3]]) == []


def test_strict_backhauls_come_last_and_may_need_a_delivery():
    instance = line(1, 2, demand=[0, 1, 0], backhaul=[0, 0, 1], backhaul_mode="strict")
    assert broken(instance, [[2, 1]]) == [("backhaul", 1, 2, 1)]
    assert broken(instance, [[1], [2]]) == []
    instance = instance.replace(backhaul_only_routes=False)
    assert broken(instance, [[1], [2]]) == [("backhaul", 2, 1, 2)]
    assert broken(instance, [[1, 2]]) == []


def test_an_initial_load_limits_deliveries_and_takes_up_room():
    instance = line(
        1, 2, demand=[0, 4, 0], backhaul=[0, 0, 7], backhaul_mode="mixed", capacity=10
    ).replace(initial_load=7)
    assert broken(instance, [[1, 2]]) == []
    assert broken(instance.replace(initial_load=8), [[1, 2]]) == [("capacity", 1, 2, 2)]
    assert broken(instance.replace(initial_load=4), [[1, 2]]) == []
    assert broken(instance.replace(initial_load=3), [[1], [2]]) == [("capacity", 1, 1, 1)]


def test_pairs():
    instance = line(1, 2, 3, 4, demand=[0, 6, 6, -6, -6], pickup_of=[-1, -1, -1, 1, 2], capacity=6)
    assert broken(instance, [[1, 3, 2, 4]]) == []
    assert broken(instance, [[1, 2, 3, 4]]) == [("capacity", 1, 2, 2)]
    assert broken(instance, [[3, 1], [2, 4]]) == [("pair", 1, 1, 3)]
    assert broken(instance, [[1], [2, 4, 3]]) == [("pair", 2, 3, 3)]
    assert broken(instance, [[1, 0, 3], [2, 4]], TRIPS) == [("pair", 1, 3, 3)]
    assert broken(instance, [[1, 3, 2]]) == [("unserved", None, None, n) for n in (2, 4)]
    assert check(instance, [[1, 3, 4]]).unserved == [2, 4]


@pytest.mark.parametrize(("due", "rules"), [(0.3, []), (0.299, [("time_window", 1, 2, 2)])])
def test_a_deadline_is_inclusive_despite_float_error(due, rules):
    distance = [[0, 0.1, 1], [1, 0, 0.2], [1, 1, 0]]
    instance = Instance(distance=distance, time_window=[[0, 9], [0, 9], [0, due]])
    assert broken(instance, [[1, 2]]) == rules


def test_a_window_limits_the_start_and_the_horizon_the_return():
    instance = line(1, time_window=[[0, 9], [5, 5]], service_time=3)
    assert broken(instance, [[1]]) == []
    late = [("horizon", 1, None, None)]
    assert broken(instance.replace(horizon=8.9), [[1]]) == late
    assert broken(instance.replace(time_window=[[0, 8.9], [5, 5]], horizon=20), [[1]]) == late
    assert broken(instance.replace(horizon=8.9), [[1]], Terms(hard_horizon=False)) == []


def test_a_route_may_end_elsewhere_and_an_unused_vehicle_need_not_get_there():
    instance = line(1, 5, end_depot=[2, 2], horizon=5)
    assert (check(instance, [[1]]).distance, broken(instance, [[1]])) == (5, [])
    assert broken(instance.replace(horizon=4), [[1]]) == [("horizon", 1, None, None)]
    assert broken(instance.replace(horizon=4), [], Terms(objective="prize")) == []
    assert broken(instance, [[1, 2]]) == [("depot", 1, 2, 2)]


def test_an_open_route_has_no_return_and_no_horizon():
    report = check(line(3, open_routes=True, horizon=1, max_route_length=3), [[1]])
    assert (report.distance, report.feasible) == (3, True)


def test_route_length_may_count_service():
    instance = line(2, service_time=1, max_route_length=4)
    assert broken(instance, [[1]]) == []
    instance = instance.replace(length_counts_service=True)
    assert broken(instance, [[1]]) == [("route_length", 1, None, None)]
    assert broken(instance.replace(max_route_length=5), [[1]]) == []


@pytest.mark.parametrize(("due", "duration"), [(6, 17), (50, 4)])
def test_a_vehicle_leaves_as_late_as_its_windows_allow(due, duration):
    instance = line(1, 2, time_window=[[0, 99], [3, due], [20, 30]])
    assert broken(instance.replace(max_route_duration=duration), [[1, 2]]) == []
    assert broken(instance.replace(max_route_duration=duration - 0.01), [[1, 2]]) == [
        ("route_duration", 1, None, None)
    ]


def test_a_release_is_tested_before_leaving():
    instance = line(1, 9, release_time=[0, 0, 1])
    assert broken(instance, [[1, 2]], Terms(wait=False)) == broken(instance, [[2, 1]]) == []
    assert broken(instance, [[2, 1]], Terms(wait=False)) == [("release", 1, 1, 2)]
    early, late = ({"order": [0, 0, 0], "departures": [time] * 3} for time in (0.5, 1))
    assert broken(instance, [[2, 1]], **early) == [("release", 1, 1, 2)]
    assert broken(instance, [[2, 1]], **late) == []
    with pytest.raises(InputError, match="departures needs an order"):
        check(instance, [[2, 1]], departures=[1, 1, 1])


def test_soft_windows_charge_every_move():
    instance = line(1, 2, time_window=[[0, 5], [4, 9], [0, 3]], prize=[0, 50, 50])
    soft = {"soft_windows": True, "hard_horizon": False, "early_weight": 1, "late_weight": 10}
    report = check(instance, [[1, 2]], Terms(**soft))
    assert (report.objective, report.feasible) == (4 + 3 + 20 + 20, True)
    assert check(instance, [[1, 2]], Terms(objective="prize", **soft)).objective == 100 - 43


@pytest.mark.parametrize(
    ("window", "feasible"),
    [((35, 40), True), ((35.1, 40), False), ((0, 10), True), ((0, 9.9), False)],
)
def test_soft_windows_have_bounds(window, feasible):
    instance = line(20, time_window=[(0, 100), window])
    terms = Terms(soft_windows=True, max_deviation=0.1, max_wait=0.05)
    assert broken(instance, [[1]], terms) == ([] if feasible else [("time_window", 1, 1, 1)])


def test_the_order_says_which_move_is_slow():
    instance = line(1, 2, time_window=[[0, 99], [0, 1], [0, 2]], speed_factor=[1, 0.5])
    terms = Terms(soft_windows=True, late_weight=1)
    assert check(instance, [[1], [2]], terms).objective == 6
    assert check(instance, [[1], [2]], terms, order=[0, 1, 0, 1]).objective == 8
    assert check(instance, [[], [1, 2]], terms).objective == 4 + 1 + 1
    with pytest.raises(InputError, match=r"order has 0 move\(s\) of vehicle 1"):
        check(instance, [[1], [2]], order=[0, 0])


def test_a_move_is_judged_at_the_nominal_speed_from_the_actual_clock():
    instance = line(1, 2, time_window=[[0, 4], [0, 1], [0, 2]], speed_factor=[0.1])
    assert broken(instance, [[1], [2]]) == []
    assert ("time_window", 1, 2, 2) in broken(instance, [[1, 2]])


def test_loads_reset_between_trips_but_length_runs_on():
    instance = line(1, 2, demand=[0, 6, 6], capacity=10, num_vehicles=1, max_route_length=6)
    assert broken(instance, [[1, 0, 2]], TRIPS) == []
    assert broken(instance.replace(max_route_length=5), [[1, 0, 2]], TRIPS) == [
        ("route_length", 1, None, None)
    ]


def test_a_depot_stands_only_between_trips_and_only_the_vehicles_own():
    instance = line(1, 2, 3, num_depots=2)
    assert broken(instance, [[2, 0, 3]]) == [("depot", 1, 2, 0)]
    assert broken(instance, [[2, 1, 3]], TRIPS) == [("depot", 1, 2, 1)]
    assert broken(instance, [[0, 2, 0, 0, 3, 0]], TRIPS) == [("depot", 1, n, 0) for n in (1, 4, 6)]


def test_a_split_is_free_without_an_order_and_greedy_with_one():
    instance = line(1, 2, demand=[0, 12, 8], capacity=10)
    routes = [[1, 2], [1]]
    assert broken(instance, routes, SPLIT) == []
    assert broken(instance, routes, SPLIT, order=[1, 0, 0, 0, 1]) == []
    assert broken(instance, routes, SPLIT, order=[0, 0, 0, 1, 1]) == [
        ("capacity", 1, 2, 2),
        ("unserved", None, None, 2),
    ]
    (short,) = check(instance.replace(demand=[0, 12, 9]), routes, SPLIT).violations
    assert str(short) == "customer 2: unserved: it receives 8 of 9"


def test_a_split_does_not_excuse_a_needless_visit():
    instance = line(1, demand=[0, 5], capacity=10, num_vehicles=2)
    assert broken(instance, [[1, 1]], SPLIT) == [("repeated", 1, 2, 1)]
    assert broken(instance, [[1], [1]], SPLIT, order=[1, 0, 0, 1]) == [("repeated", 1, 1, 1)]


def test_pairs_cannot_be_split():
    with pytest.raises(InputError, match="cannot have split delivery"):
        check(line(1, 2, pickup_of=[-1, -1, 1]), [[1, 2]], SPLIT)


@given(
    demands=st.lists(st.integers(1, 9), min_size=4, max_size=4),
    routes=st.lists(st.lists(st.integers(1, 4), min_size=1, unique=True), min_size=3, max_size=4),
)
def test_a_split_exists_if_every_group_of_customers_meets_enough_vehicles(demands, routes):
    groups = (set(group) for n in range(1, 5) for group in itertools.combinations(range(1, 5), n))
    enough = all(
        sum(demands[node - 1] for node in group) <= 6 * sum(bool(group & set(r)) for r in routes)
        for group in groups
    )
    instance = line(1, 2, 3, 4, demand=[0, *demands], capacity=6)
    assert check(instance, routes, SPLIT).feasible == enough


def episodes():
    for path in sorted(TRACES.glob("*.json")):
        data = json.loads(path.read_text())
        for case in data.get("cases", []):
            yield pytest.param(case["rules"], case["episode"], id=case["name"])
        for index, episode in enumerate(data.get("episodes", [])):
            yield pytest.param(data["rules"], episode, id=f"{path.stem}-{index}")


@needs_shared
@pytest.mark.parametrize(("rules", "episode"), list(episodes()))
def test_reference_episodes(rules, episode):
    steps = episode["steps"]
    instance = Instance.from_dict(episode["instance"] | {"speed_factor": steps["speed_factor"]})
    routes = [[] for _ in range(instance.num_vehicles)]
    for vehicle, node in zip(steps["vehicle"], steps["action"], strict=True):
        routes[vehicle].append(node)
    for route in routes:
        while route and route[-1] < instance.num_depots:
            route.pop()
    terms = Terms(
        objective="time" if rules["travel_weight"] else "prize",
        soft_windows=rules["windows"] == "soft",
        **{key: value for key, value in rules.items() if hasattr(Terms, key)},
    )
    report = check(instance, routes, terms, order=steps["vehicle"])
    assert {violation.rule for violation in report.violations} <= {"unserved"}
    assert report.unserved == episode["unserved"]
    assert report.distance == pytest.approx(episode["total_distance"], rel=1e-5, abs=1e-4)

    earned = -report.objective if rules["travel_weight"] else report.objective
    if rules["travel_weight"] and instance.prize is not None:
        earned += instance.prize.sum() - instance.prize[report.unserved].sum()
    for depot, node in itertools.product(range(instance.num_depots), report.unserved):
        earned -= rules["unserved_weight"] * math.dist(*instance.coords[[depot, node]])
    assert earned == pytest.approx(sum(steps["reward"] + steps["penalty"]), rel=1e-5, abs=1e-3)


def test_it_takes_what_an_environment_takes(tmp_path):
    fields = {"coords": [[0, 0], [3, 4]]}
    (tmp_path / "one.json").write_text(json.dumps(fields))
    assert check(fields, [[1]]).distance == check(tmp_path / "one.json", [[1]]).distance == 10
    with pytest.raises(InputError, match="one instance, not a set"):
        check([fields], [[1]])
