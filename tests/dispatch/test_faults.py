"""The original's faults F1 to F17, each with the rule that closes it. F18 is the pipeline's."""

import copy

import pytest
from pydantic import ValidationError

from orzoo.dispatch import load_tasks, write_tasks
from orzoo.dispatch.pipeline.generator import generate_task
from orzoo.dispatch.pipeline.places import load_places
from orzoo.dispatch.pipeline.reference import replay, with_reference
from tests.dispatch.support import (
    CALL,
    Desk,
    breakdown,
    day,
    drop,
    jam,
    london,
    near,
    refused,
    ride,
    van,
    works,
)


def test_f01_the_odometer_counts_empty_legs_and_the_way_home():
    desk = Desk(day(ride(1, 3)))
    desk.assign(0)
    desk.submit()
    assert desk.metrics()["km"] == 5 + 10 + 15


@pytest.mark.parametrize(("reference", "ratio"), [(33, 0.1), (400, 1)])
def test_f01_coverage_multiplies_the_bonuses(reference, ratio):
    desk = Desk(day(*[ride(1, 3)] * 4, or_tools_baseline_cost=reference))
    desk.assign(0)
    desk.submit()
    assert desk.metrics()["terminal"] == near((1 + 0.5 * ratio + 0.2 * (1 - 1 / 20)) / 4)


def test_f01_serving_nothing_earns_minus_one():
    assert Desk(day(*[ride(1, 3)] * 6)).submit().reward == near(-1 + CALL)


def test_f02_short_ticks_lose_no_progress():
    desk = Desk(day(ride(3, 5)))
    desk.assign(0)
    assert desk.route() == [("r-0", 32), ("r-0", 54)]
    rewards = [desk.tick(15).reward - CALL for _ in range(4)]
    assert rewards == near([0, 0, 0, 0.1])
    assert desk.vehicle()["node"] == 5


def test_f02_a_leg_once_begun_is_fixed_and_positions_count_after_it():
    desk = Desk(day(ride(3, 5), ride(2, 4)))
    desk.assign(0)
    desk.tick(1)
    assert refused(desk.reassign(0, 1), "set out")
    assert refused(desk.cancel(0), "set out")
    assert refused(desk.assign(1, 0, 2, 3), "1 stop(s) ahead")
    assert desk.assign(1, 0, 0, 1).data["added_km"] == (5 + 10 + 5) - 10
    assert desk.route() == [("r-1", 44), ("r-1", 66), ("r-0", 78)]


def test_f02_a_vehicle_leaves_just_in_time_so_its_stop_stays_editable():
    desk = Desk(day(ride(3, 5, pickup=(100, 110))))
    desk.assign(0)
    desk.tick(70)
    assert desk.reassign(0, 1).data["pickup_eta"] == 102
    desk.tick(1)
    assert refused(desk.reassign(0, 0), "set out")


def test_f03_its_release_alone_brings_a_request_and_only_once():
    marked = {"type": "new_request", "t": 90, "request_id": "r-1"}
    desk = Desk(day(ride(1, 2, released_at=20), ride(1, 2, released_at=30), events=[marked]))
    desk.tick(19)
    assert desk.pending() == []
    assert [event["request_id"] for event in desk.tick(11).data["events"]] == ["r-0", "r-1"]
    desk.cancel(1)
    assert desk.tick(100).data["events"] == []
    assert desk.pending() == ["r-0"]


def test_f04_a_recovery_pays_once_and_only_if_a_request_moved():
    rides = ride(1, 2, pickup=(100, 200), passengers=6), ride(1, 2, pickup=(100, 200))
    fleet = [van(), van("small_van_4"), van(), van(capacity_seats=0)]
    desk = Desk(day(*rides, fleet=fleet, events=[breakdown(5)]))
    desk.assign(0), desk.assign(1), desk.tick(5)
    swaps = [desk.swap(0, taker) for taker in (3, 1, 1, 2)]
    assert [swap.data["moved"] for swap in swaps] == [[], ["r-1"], [], ["r-0"]]
    assert [swap.reward - CALL for swap in swaps] == near([0, 0.2, 0, 0])
    assert refused(desk.swap(1, 1), "differ")
    assert refused(desk.swap(1, 0), "broken")


@pytest.mark.parametrize("tool", ["get_state", "no_such_tool"])
def test_f04_the_budget_is_checked_after_every_call(tool):
    desk = Desk(day(ride(1, 3)))
    desk.assign(0)
    assert [desk.call(tool).finished for _ in range(103)] == [False] * 102 + [True]
    assert desk.metrics()["served"] == 1


def test_f05_added_km_run_from_the_vehicle_through_to_the_depot():
    desk = Desk(day(ride(1, 3), ride(1, 2), ride(4, 5)))
    replies = desk.assign(0), desk.assign(1, 0, 1, 2), desk.assign(2, 0, 4, 5)
    assert [reply.data["added_km"] for reply in replies] == [30, 0, 20]
    assert [reply.reward - CALL for reply in replies] == near([0.02, 0.05, 0.03])


def test_f05_shaping_is_clipped_at_both_ends():
    desk = Desk(day(ride(0, 0), ride(5, 5)))
    desk.assign(0)
    detour = desk.assign(1, 0, 0, 2)
    assert (detour.data["added_km"], detour.reward) == (100, near(CALL))

    km = [[0 if a == b else 50 if (a, b) == (1, 0) else 1 for b in range(6)] for a in range(6)]
    desk = Desk(day(ride(1, 1), ride(2, 3), distance_matrix_km=km))
    desk.assign(0)
    shortcut = desk.assign(1, 0, 2, 3)
    assert (shortcut.data["added_km"], shortcut.reward) == (3 - 50, near(0.05 + CALL))


def test_f05_a_saving_pays_once_for_each_request():
    desk = Desk(day(ride(1, 3), ride(1, 2), fleet=3))
    desk.assign(0), desk.assign(1, 1)
    moves = [desk.reassign(1, *to) for to in ((2,), (0, 1, 2), (1,), (0, 1, 2))]
    assert [move.data["km_change"] for move in moves] == [0, -20, 20, -20]
    assert [move.reward - CALL for move in moves] == near([-0.01, 0.03, -0.01, -0.01])


def test_f06_only_the_first_assignment_pays():
    desk = Desk(day(ride(1, 3, passengers=6), fleet=[van(), van("small_van_4")]))
    assert desk.assign(0).reward == near(0.02 + CALL)
    assert desk.swap(0, 1).data == {"moved": [], "pending": ["r-0"]}
    assert desk.assign(0).reward == near(CALL)


def test_f07_an_episode_leaves_its_task_alone():
    task = day(ride(1, 3, priority=3), ride(1, 2), events=[drop(50, 2), breakdown(200)])
    kept = copy.deepcopy(task)

    def play(desk):
        return desk.add(), desk.defer(0, 100), desk.tick(100), desk.assign(0), desk.submit()

    assert play(Desk(task)) == play(Desk(task))
    assert (task, hash(task)) == (kept, hash(kept))
    with pytest.raises(ValidationError, match="frozen"):
        task.requests[0].released_at = 100


def test_f07_completed_and_cancelled_are_final():
    desk = Desk(day(ride(1, 3), ride(1, 2), events=[breakdown(50)]))
    desk.assign(0), desk.defer(1, 40), desk.cancel(1), desk.tick(60)
    for request, status in enumerate(["completed", "cancelled"]):
        replies = desk.assign(request, 1), desk.reassign(request, 1), desk.defer(request, 99)
        assert all(refused(reply, status) for reply in (*replies, desk.cancel(request)))
    assert desk.pending() == []


@pytest.mark.parametrize(("minute", "served"), [(33, 0), (34, 1)])
def test_f08_a_long_tick_does_not_outrun_a_breakdown(minute, served):
    desk = Desk(day(ride(1, 3), events=[breakdown(minute)]))
    desk.assign(0)
    desk.submit()
    assert desk.metrics()["served"] == served


def test_f08_submitting_is_ticking_to_the_horizon_and_nothing_follows():
    first, second = (Desk(day(ride(1, 3, priority=4), horizon=100)) for _ in range(2))
    first.assign(0), second.assign(0)
    last = first.submit()
    assert last == second.tick(480)
    assert (last.data["clock"], last.finished) == (100, True)
    assert last.reward == near(0.4 + (1.5 + 0.19) / 2 + CALL)
    for after in (first.submit(), first.tick(1), first.call("get_state"), first.call("other")):
        assert (after.text[:7], after.reward, after.finished) == ("INVALID", 0, True)
    assert first.metrics() == second.metrics()


def test_f09_riders_wait_where_the_leg_ends_until_their_deadline():
    rides = ride(1, 4, (0, 10), (0, 300)), ride(4, 5, (0, 200))
    desk = Desk(day(*rides, events=[breakdown(15)]))
    desk.assign(0), desk.assign(1, 0, 2, 3), desk.tick(15)
    keys = "pickup_node_idx", "earliest_pickup", "latest_pickup", "stranded_by"
    waiting = [[request[key] for key in keys] for request in desk.look()["waiting"]]
    assert waiting == [[4, 42, 300, "v-0"], [4, 0, 200, "v-0"]]
    assert (desk.vehicle()["stranded"], desk.vehicle()["aboard"]) == (["r-0", "r-1"], [])
    assert sorted(desk.swap(0, 1).data["moved"]) == ["r-0", "r-1"]
    desk.submit()
    assert (desk.metrics()["served"], desk.metrics()["km"]) == (2, 20 + 50)


def test_f09_nobody_collects_a_rider_before_the_broken_vehicle_arrives():
    desk = Desk(day(ride(5, 0), events=[breakdown(53)]))
    desk.assign(0), desk.tick(53)
    assert desk.assign(0, 1).data["pickup_eta"] == 52 + 50 + 2
    desk.submit()


def test_f09_a_working_vehicle_keeps_its_riders_in_a_swap():
    desk = Desk(day(ride(1, 4), ride(4, 5)))
    desk.assign(0), desk.assign(1, 0, 2, 3), desk.tick(12)
    swap = desk.swap(0, 1)
    assert (swap.data["moved"], swap.reward) == (["r-1"], near(CALL))
    assert (desk.vehicle()["aboard"], desk.route()) == (["r-0"], [("r-0", 44)])


@pytest.mark.parametrize(
    ("party", "lacking"), [({"passengers": 9}, "seats"), ({"wheelchairs": 1}, "wheelchair")]
)
@pytest.mark.parametrize("aboard", [False, True])
def test_f10_riders_take_up_room(party, lacking, aboard):
    desk = Desk(day(*[ride(1, 2, dropoff=(500, 960), **party)] * 2))
    desk.assign(0)
    if aboard:
        desk.tick(20)
    stops = len(desk.route())
    assert refused(desk.assign(1, 0, stops - 1, stops), lacking)
    assert desk.assign(1, 0, stops, stops + 1).data["pickup_eta"] == 514


def test_f10_a_capacity_drop_bumps_the_lowest_priority_that_is_not_aboard():
    rides = [ride(1, 5, passengers=4)]
    rides += [ride(2, 4, pickup=(100, 200), passengers=2, priority=p) for p in (3, 2, 4)]
    rides += [ride(5, 0, passengers=8)]
    desk = Desk(day(*rides, events=[drop(50, 8), drop(60, 3)]))
    desk.assign(0), desk.assign(4, 0, 2, 3)
    for request in (1, 2, 3):
        desk.assign(request, 0, request, request + 1)
    assert desk.tick(50).data["events"][-1]["returned"] == ["r-2"]
    assert desk.tick(10).data["events"][-1]["returned"] == ["r-1", "r-3", "r-4"]
    assert desk.vehicle()["aboard"] == ["r-0"]
    desk.submit()
    assert desk.metrics()["served"] == 1


def test_f11_events_of_minute_0_hold_from_the_start():
    desk = Desk(day(ride(1, 3), traffic=[jam(0, 1, 0)], events=[breakdown(0, "v-1"), drop(0, 5)]))
    assert desk.assign(0).data["pickup_eta"] == 22
    assert (desk.vehicle()["capacity_seats"], desk.vehicle(1)["status"]) == (5, "broken")
    assert "x0.50 between nodes 1 and 0" in desk.prompt


def test_f11_a_disruption_lasts_for_its_duration():
    desk = Desk(day(ride(1, 3), events=[works(10, 1, 2, 0.25, duration_minutes=30)]))
    minutes = []
    for wait in (9, 1, 29, 1):
        desk.tick(wait)
        minutes.append(desk.between("get_eta", 2, 1).data["minutes"])
    assert minutes == [10, 40, 40, 10]


def test_f11_a_leg_is_timed_at_its_departure_by_its_vehicle():
    rain = {1: {"precip_mm": 6}}
    task = day(ride(5, 1), fleet=[van(speed_factor=0.8)], weather=rain, traffic=[jam(1, 0, 5)])
    desk = Desk(task)
    desk.assign(0), desk.submit()
    assert [leg["arrive"] for leg in desk.solution()[0][:2]] == near([62.5, 64.5 + 62.5])


def test_f11_an_area_slows_every_leg_that_begins_or_ends_in_it():
    desk = Desk(day(ride(1, 3), traffic=[jam(0, 2, 2, radius_km=5.1)]))
    legs = (0, 1), (3, 5), (0, 4), (4, 5)
    factors = [desk.between("query_traffic", *leg).data["speed_factor"] for leg in legs]
    assert factors == [0.5, 0.5, 1, 1]


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("cancel", {"request_id": "r-9"}, "no request 'r-9'"),
        ("cancel", {"request_id": "r-2"}, "no request 'r-2'"),
        ("cancel", {"request_id": "r-0"}, "in_vehicle"),
        ("get_distance", {"node_a": 0, "node_b": 6}, "0 to 5"),
        ("get_eta", {"node_a": -1, "node_b": 0}, "node_a"),
        ("query_traffic", {"node_a": 99, "node_b": -5}, "node_b"),
        ("defer", {"request_id": "r-1", "until_minutes": 15}, "16 to 960"),
        ("defer", {"request_id": "r-1", "until_minutes": 961}, "16 to 960"),
        ("tick", {"minutes": 481}, "minutes"),
        ("tick", {"minutes": "soon"}, "minutes"),
        ("tick", {"minutes": True}, "minutes"),
        ("tick", {"minutes": 1.5}, "minutes"),
        ("tick", {}, "minutes"),
        ("tick", [15], "JSON object"),
        ("get_state", {"verbose": True}, "verbose"),
        ("add_vehicle", {"type": "tank"}, "minibus_16"),
        ("_put", {}, "no such tool"),
        ("report", {}, "no such tool"),
    ],
)
def test_f12_a_bad_call_is_a_counted_refusal(tool, arguments, cause):
    desk = Desk(day(ride(1, 3), ride(1, 2), ride(1, 2, released_at=500)))
    desk.assign(0), desk.tick(15)
    before = desk.look()
    assert refused(desk.call(tool, arguments), cause)
    assert (desk.look(), desk.metrics()["calls"]) == (before, 3)


def test_f13_a_task_with_an_impossible_request_loads_with_a_warning(tmp_path):
    rides = ride(1, 2), ride(0, 2, pickup=(0, 333), released_at=696), ride(1, 2, passengers=17)
    write_tasks(tmp_path / "day.jsonl", [day(*rides)])
    with pytest.warns(UserWarning, match="can serve street r-1, street r-2$"):
        assert len(load_tasks(path=tmp_path / "day.jsonl")) == 1


@pytest.mark.parametrize("number", [10001, 20030, 30024])
def test_f13_each_generated_request_can_be_served_alone_from_its_release(number):
    task = london(number).replace(traffic_events=(), dynamic_events=())
    for request in task.requests:
        desk = Desk(task.replace(requests=[request.replace(id="r-0")]))
        while (wait := request.released_at - desk.look()["clock"]) > 0:
            desk.tick(min(wait, 480))
        assert any(not refused(desk.assign(0, v)) for v in range(len(task.vehicles))), request


def test_f14_the_reference_solves_the_problem_that_the_tools_pose():
    pytest.importorskip("ortools")
    rides = [ride(1, 2, wheelchairs=1)] * 2 + [ride(1, 2, passengers=17), ride(1, 2, (500, 600))]
    solved = with_reference(day(*rides, fleet=[van(shift_end=400)]), solutions=20)
    assert (solved.or_tools_baseline_served, solved.or_tools_baseline_unserved) == (2, 2)
    assert solved.or_tools_baseline_cost == 5 + 5 + 5 + 5 + 10
    episode, refusals = replay(solved, solved.reference_routes)
    assert (refusals, episode.metrics()["km"]) == ([], 30)


def test_f14_the_budget_allows_the_advised_loop():
    desk = Desk(day(*[ride(1, 2)] * 6))
    assert desk.call("get_state").data["calls_left"] == 64 + 48 - 1
    assert [desk.tick(15).finished for _ in range(64)] == [False] * 63 + [True]


def test_f15_a_long_log_keeps_every_event():
    desk = Desk(day(*[ride(0, 1)] * 10, events=[breakdown(400)]))
    for request in range(10):
        desk.assign(request)
    reply = desk.tick(480)
    assert len(reply.data["events"]) == 21
    assert reply.text.endswith("400: VEHICLE_BREAKDOWN: v-0 broke down at node 1")


def test_f15_the_state_shows_what_a_dispatcher_needs():
    desk = Desk(day(ride(1, 3, dropoff=(100, 200), passengers=3, wheelchairs=1)))
    desk.assign(0), desk.tick(15)
    text, data, _, _ = desk.call("get_state")
    (request,), vehicle = data["requests"], data["vehicles"][0]
    assert (data["depot"], data["km"], request["latest_dropoff"]) == (0, 5, 200)
    assert (vehicle["node"], vehicle["seats_used"], vehicle["wheelchairs_used"]) == (1, 3, 1)
    assert [(stop["node"], stop["eta"]) for stop in vehicle["route"]] == [(3, 102)]
    for part in ("depot is node 0", "at node 1", "seats 3/16", "ETA 102.0", "in 100-200"):
        assert part in text


def test_f16_the_hard_end_is_hard():
    task = london(30024)
    kinds = [event.type for event in task.dynamic_events]
    assert (task.difficulty, len(task.requests), len(kinds)) == (100, 40, 10)
    broken = [e.vehicle_id for e in task.dynamic_events if e.type == "vehicle_breakdown"]
    assert 1 <= len(set(broken)) == len(broken) < len(task.vehicles)
    surge = task.dynamic_events[kinds.index("surge")]
    assert sum(0 <= request.released_at - surge.t < 30 for request in task.requests) >= 5


def test_f16_the_terminal_reward_grows_with_the_task():
    desk = Desk(day(*[ride(1, 3)] * 8))
    desk.assign(0)
    terminal = (1 + 0.5 * 30 / 730 + 0.2 * (1 - 1 / 40)) / 8
    assert desk.submit().reward == near(0.1 + 4 * terminal + CALL)
    assert desk.metrics()["terminal"] == near(terminal)


def test_f17_weather_is_drawn_for_each_task_and_its_source_recorded():
    one, other = london(10000), generate_task("london-routing-20000")
    assert one.difficulty == other.difficulty
    assert one.weather_timeline != other.weather_timeline
    assert (one.weather_source, one.matrix_source) == ("synthetic", "haversine")


def test_f17_wind_slows_travel():
    desk = Desk(day(ride(1, 3), weather={0: {"wind_kph": 51}}))
    assert desk.between("get_eta", 0, 1).data["minutes"] == near(10 / 0.85)


def test_f17_all_tasks_ship_and_no_two_places_coincide():

    tasks = load_tasks()
    assert (len(tasks), max(task.difficulty for task in tasks)) == (100, 100)
    positions = [place.position for place in load_places()]
    assert len(set(positions)) == len(positions)
