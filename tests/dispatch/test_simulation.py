"""Travel, the clock and insertion."""

import copy
import random
from itertools import pairwise

import pytest
import torch

from orzoo.dispatch.sim.insertion import cheapest
from orzoo.dispatch.sim.travel import plans
from tests.dispatch.support import (
    CALL,
    Desk,
    breakdown,
    day,
    drop,
    jam,
    london,
    near,
    odd_day,
    places,
    random_call,
    refused,
    ride,
    van,
    works,
)


def eta(desk, a=0, b=1):
    return desk.between("get_eta", a, b).data["minutes"]


@pytest.mark.parametrize(
    ("weather", "factor"),
    [
        ({"precip_mm": 2, "wind_kph": 30, "visibility_km": 2}, 1),
        ({"precip_mm": 5}, 0.9),
        ({"precip_mm": 5.1}, 0.8),
        ({"wind_kph": 50}, 0.95),
        ({"visibility_km": 1}, 0.85),
        ({"precip_mm": 6, "wind_kph": 51, "visibility_km": 0.9}, 0.8 * 0.85 * 0.7),
    ],
)
def test_each_hour_has_its_weather(weather, factor):
    desk, seen = Desk(day(ride(1, 2), weather={1: weather})), []
    for wait in (59, 1, 59, 1):
        desk.tick(wait)
        seen.append(eta(desk))
    assert seen == near([10, 10 / factor, 10 / factor, 10])


@pytest.mark.parametrize(
    ("traffic", "events", "minutes"),
    [
        ([jam(1, 0, 1, 0.25), jam(2, 1, 0, 0.8)], [], 12.5),
        ([jam(2, 1, 0, 0.8), jam(1, 0, 1, 0.25)], [], 12.5),
        ([jam(1, 0, 1, 0.25), jam(2, 1, 0, duration_minutes=3)], [], 10),
        ([jam(1, 0, 1, 0.25)], [works(2, 0, 1, 0.8)], 40),
        ([jam(1, 1, 1, 0.25, radius_km=0), jam(2, 1, 1, 0.8, radius_km=0)], [], 40),
        ([jam(1, 0, 2), jam(1, 1, 2)], [], 10),
        ([jam(1, 0, 1, 0.01)], [], 100),
        ([jam(1, 0, 1, 0.5)] + [jam(1, 3, 3, 0.9, radius_km=99)] * 51, [], 20),
    ],
)
def test_the_worst_slowdown_counts_and_later_traffic_replaces_earlier(traffic, events, minutes):
    desk = Desk(day(ride(1, 2), traffic=traffic, events=events))
    desk.tick(10)
    assert eta(desk) == near(minutes)


def test_a_slowdown_that_is_listed_twice_still_holds():
    task = day(ride(1, 2), traffic=[jam(0, 0, 1)])
    assert eta(Desk(task.replace(traffic_events=task.traffic_events * 2))) == 20


def test_a_vehicle_leaves_early_enough_for_bad_weather_ahead():
    desk = Desk(day(ride(4, 5, pickup=(110, 110)), weather={1: {"precip_mm": 6}}))
    desk.assign(0), desk.submit()
    assert [desk.solution()[0][0][key] for key in ("leave", "arrive")] == near([60, 110])


def test_a_vehicle_waits_for_its_shift_and_goes_home_just_in_time():
    desk = Desk(day(ride(1, 3), fleet=[van(shift_start=100, shift_end=500)]))
    desk.assign(0), desk.submit()
    assert [(leg["leave"], leg["eta"]) for leg in desk.solution()[0]] == [
        (100, 112),
        (112, 134),
        (470, 500),
    ]


def test_a_stop_that_events_made_late_is_served_in_overtime_but_may_get_no_later():
    rides = ride(1, 3, dropoff=(0, 40), priority=2), ride(1, 2), ride(2, 2, service_time=0)
    desk = Desk(day(*rides, fleet=[van(shift_end=70)], traffic=[jam(5, 1, 3, 0.25)]))
    desk.assign(0), desk.tick(5)
    assert desk.route() == [("r-0", 92 + 2)]
    assert refused(desk.assign(1, 0, 1, 2), "at 208.0, but must by 124.0")
    assert desk.assign(2, 0, 1, 2).data["dropoff_eta"] == 104
    assert desk.tick(100).reward == near(0.2 / 2 + 0.1 + CALL)
    desk.submit()
    assert (desk.metrics()["on_time"], desk.solution()[0][-1]["arrive"]) == (0.5, 124)


def test_at_the_horizon_stops_stay_undone_and_vehicles_drive_home():
    desk = Desk(day(ride(1, 3), ride(4, 5), fleet=[van(shift_end=200)], horizon=33))
    desk.assign(0), desk.assign(1, 0, 2, 3), desk.submit()
    assert [leg["node"] for leg in desk.solution()[0]] == [1, 3, 0]
    assert (desk.metrics()["served"], desk.metrics()["km"]) == (0, 30)


def test_a_capacity_drop_calls_off_a_pickup_whose_leg_is_still_driven():
    desk = Desk(day(ride(3, 4, passengers=5), events=[drop(10, 4), drop(20, 9)]))
    desk.assign(0), desk.tick(20)
    assert (desk.pending(), desk.vehicle()["capacity_seats"]) == (["r-0"], 4)
    assert "called off" in desk.call("get_state").text
    desk.assign(0, 1), desk.submit()
    assert (desk.metrics()["served"], desk.metrics()["km"]) == (1, 30 + 40)


def test_events_past_the_horizon_never_strike():
    desk = Desk(day(ride(1, 3), events=[breakdown(101)], traffic=[jam(101, 0, 3)], horizon=100))
    desk.assign(0)
    kinds = {event["type"] for event in desk.submit().data["events"]}
    assert (kinds, desk.metrics()["km"]) == ({"pickup", "dropoff", "shift_end"}, 30)


def test_stops_that_take_no_time_are_told_and_paid_once():
    desk = Desk(day(ride(0, 0, service_time=0)))
    desk.assign(0)
    first, second = desk.tick(1), desk.tick(1)
    assert [len(reply.data["events"]) for reply in (first, second)] == [2, 0]
    assert [first.reward, second.reward] == near([0.1 + CALL, CALL])


def offers(desk, request_id):
    """Per vehicle, the cheapest insertion's km and positions, or None."""
    tasks, state = desk._desk.tasks, desk._desk.state
    request = [request.id for request in desk.task.requests].index(request_id)
    found = cheapest(tasks, state, plans(tasks, state), torch.tensor([request]))
    rows = zip(*(part[0].tolist() for part in found[:4]), strict=True)
    return [offer if feasible else None for feasible, *offer in rows]


def fill(desk):
    """Put each pending request where it is cheapest."""
    for request in desk.pending():
        if found := [(offer, v) for v, offer in enumerate(offers(desk, request)) if offer]:
            (_, pickup, dropoff), vehicle = min(found)
            assert not refused(desk.assign(request[2:], vehicle, pickup, dropoff))


def fork(desk):
    twin = copy.copy(desk)
    twin._desk = copy.copy(desk._desk)
    return twin


def assert_any_cutting_agrees(task, seed):
    """An hour at a time, as one tick, as four, and as random ones."""
    rng, desk = random.Random(seed), Desk(task)
    while not desk.finished:
        fill(desk)
        cuts = [0, *sorted(rng.sample(range(1, 60), 3)), 60]
        results = []
        for spans in ([15] * 4, [b - a for a, b in pairwise(cuts)], [60]):
            twin = fork(desk)
            replies = [twin.tick(span) for span in spans if not twin.finished]
            told = [(e["minute"], e["type"]) for reply in replies for e in reply.data["events"]]
            earned = sum(reply.reward - CALL for reply in replies)
            earned -= twin.metrics()["terminal_reward"] * twin.finished
            results.append((twin.look(), twin.solution(), sorted(told), round(earned, 9)))
        assert results[0] == results[1] == results[2]
        desk = twin


@pytest.mark.parametrize("number", [20069, 30020, 30024])
def test_an_hour_is_the_same_however_it_is_cut(number):
    assert_any_cutting_agrees(london(number), number)


def test_that_holds_on_odd_days():
    for seed in range(25):
        assert_any_cutting_agrees(odd_day(seed), seed)


def brute_force(desk, request, vehicle):
    found = []
    for pickup, dropoff in places(len(desk.route(vehicle))):
        data = fork(desk).assign(request[2:], vehicle, pickup, dropoff).data
        if "error" not in data:
            found.append([data["added_km"], pickup, dropoff])
    return min(found, default=None)


def count_agreeing_offers(task, seed):
    """Along a random day that fills its first vehicles. Counts those into a route with stops."""
    rng, desk, count, asked = random.Random(seed), Desk(task), 0, set()
    while not desk.finished and desk.call("get_state").data["calls_left"] > 9:
        for request in sorted(set(desk.pending()) - asked)[:5]:
            asked.add(request)
            fleet = desk.look()["vehicles"]
            found = offers(desk, request)[: len(fleet)]
            assert found == [brute_force(desk, request, number) for number in range(len(fleet))]
            count += sum(bool(offer and v["route"]) for offer, v in zip(found, fleet, strict=True))
            if able := [number for number, offer in enumerate(found) if offer]:
                desk.assign(request[2:], able[0], *found[able[0]][1:])
        desk.call(*random_call(rng, desk, desk.look()))
        desk.tick(task.horizon_minutes // 16)
    return count


def test_the_cheapest_insertion_is_that_of_brute_force():
    assert sum(count_agreeing_offers(odd_day(seed), seed) for seed in range(30)) > 20


@pytest.mark.exhaustive
def test_so_it_is_on_a_london_day():
    assert count_agreeing_offers(london(30024), 1) > 20


@pytest.mark.exhaustive
def test_cutting_and_insertion_on_many_more_days():
    tasks = [odd_day(seed) for seed in range(100, 220)]
    tasks += [london(number) for number in range(30000, 30025, 6)]
    for seed, task in enumerate(tasks):
        assert_any_cutting_agrees(task, seed)
    assert sum(count_agreeing_offers(task, seed) for seed, task in enumerate(tasks)) > 150
