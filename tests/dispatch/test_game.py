"""The RL game: its actions, its observations, and its agreement with the tools."""

import random

import gymnasium as gym
import pytest
import torch

import orzoo
from orzoo.dispatch.task import VEHICLE_TYPES
from tests.contract.support import assert_same, finish, total
from tests.dispatch.contract import assert_sound
from tests.dispatch.support import (
    CALL,
    Desk,
    breakdown,
    day,
    london,
    odd_day,
    ride,
    van,
    with_another_future,
)

DEFER, CANCEL, ADD, ASSIGN = 0, 1, 2, 6


def make(*tasks, size=1, **options):
    return orzoo.make_batch("LondonDispatch", size, tasks=list(tasks), **options)


def legal(step):
    return step.action_mask[0].nonzero()[:, 0].tolist()


def shown(batch, name, *row):
    values = batch.last.observation[name][0][row].tolist()
    return dict(zip(batch.spec.fields[name].columns, values, strict=True))


def choose(rng, step):
    """Mostly a vehicle, if one fits."""
    weights = [{DEFER: 3, CANCEL: 0.2}.get(a, 0.1 if a < ASSIGN else 9) for a in legal(step)]
    return rng.choices(legal(step), weights)[0]


def test_each_action_its_mask_and_its_reward():
    rides = ride(1, 3, (0, 500), passengers=20), ride(1, 2, (0, 600), priority=3), ride(1, 3)
    batch = make(day(*rides, fleet=[van(), van("small_van_4")]))
    assert legal(batch.reset(0)) == [DEFER, CANCEL, 2, 3, 4, 5]
    steps = [batch.step([action]) for action in (ADD + 2, ASSIGN + 2, CANCEL, DEFER)]
    assert [legal(step)[2:] for step in steps] == [[8], [6, 7, 8], [6, 7, 8], [6, 7, 8]]
    assert [step.reward.item() - CALL for step in steps] == pytest.approx(
        [-0.5, 0.02, -0.3, 0], abs=1e-7
    )
    assert shown(batch, "day")["clock"] == 15 / 960


def test_the_most_urgent_request_is_shown_with_each_vehicles_offer():
    batch = make(day(ride(1, 2), ride(1, 3, (96, 480), passengers=6, priority=4), fleet=1))
    batch.reset(0)
    request, vehicle = shown(batch, "request"), shown(batch, "vehicles", 0)
    names = "pickup_opens", "pickup_closes", "seats", "priority", "waiting"
    assert [request[name] for name in names] == pytest.approx([0.1, 0.5, 0.25, 0.8, 1])
    assert request["dropoff_y"] - request["pickup_y"] == pytest.approx(10 / 20, rel=0.01)
    offer = [vehicle[name] for name in ("feasible", "added_km", "pickup_in", "dropoff_in")]
    assert offer == pytest.approx([1, 0.3, 98 / 960, 120 / 960])
    assert not any(shown(batch, "vehicles", 1).values())


def test_a_stranded_request_comes_up_again_at_the_next_tick():
    batch = make(day(ride(1, 3), events=[breakdown(20)]))
    batch.reset(0)
    assert legal(batch.step([ASSIGN]))[-2:] == [5, ASSIGN + 1]
    assert shown(batch, "day")["clock"] == 30 / 960
    assert batch.step([ASSIGN + 1]).terminated
    assert (batch.results()[0]["served"], batch.results()[0]["calls"]) == (1, 2 + 64)


def test_deferring_all_day_ends_within_the_step_cap_at_an_uneven_horizon():
    batch = make(day(ride(1, 2), ride(1, 2), horizon=50))
    batch.reset(0)
    steps = [batch.step([DEFER]) for _ in range(8)]
    assert [bool(step.terminated) for step in steps] == [False] * 7 + [True]
    assert total(steps).item() == pytest.approx(4 * CALL - 1)


IDLE_DAYS = [
    day(ride(1, 2, released_at=70), horizon=60),
    day(ride(1, 2, pickup=(0, 10), released_at=5), horizon=60),
]


@pytest.mark.parametrize("task", IDLE_DAYS, ids=["never released", "gone between two ticks"])
def test_a_day_with_nothing_to_decide_takes_one_step_and_is_paid(task):
    env = gym.make("orzoo/LondonDispatch-v0", task=task, observation="dict")
    seen, info = env.reset(seed=0)
    assert info["action_mask"].nonzero()[0].tolist() == [DEFER]
    assert not seen["request"].any()
    assert not seen["vehicles"][:, -4:].any()
    assert env.step(DEFER)[1:4] == (pytest.approx(4 * CALL - 1), True, False)


@pytest.mark.parametrize("policy", ["random", "greedy", "expert"])
def test_such_a_day_may_share_a_batch_with_others(policy):
    if policy == "expert":
        pytest.importorskip("ortools")
    batch = make(*IDLE_DAYS, day(ride(1, 2, released_at=20), horizon=90), size=9)
    steps, _ = finish(batch, policy=policy)
    assert len({batch.instance(row) for row in range(9)}) == 3
    assert total(steps[1:]).tolist() == pytest.approx([r["return"] for r in batch.results()])


def assert_the_tools_agree(task, seed):
    rng, batch, desk = random.Random(seed), make(task), Desk(task)
    step, earned, paid = batch.reset(0), 0, 0
    while not step.done:
        rows, action = batch.state.rows, choose(rng, step)
        request, vehicle = int(rows.request), action - ASSIGN
        if action == CANCEL:
            paid += desk.cancel(request).reward
        elif action >= ASSIGN:
            where = (int(place[0, vehicle]) for place in (rows.pickup, rows.dropoff))
            paid += desk.assign(request, vehicle, *where).reward
        elif action != DEFER:
            paid += desk.add(list(VEHICLE_TYPES)[action - ADD]).reward
        step = batch.step([action])
        earned += step.reward.item()
        while desk._desk.report.clock < batch.state.rows.clock:
            paid += desk.tick(task.tick_minutes).reward
        assert earned == pytest.approx(paid, abs=1e-4)
    assert desk.finished
    assert batch.results()[0] == pytest.approx(desk.metrics())
    assert batch.solution(0) == desk.solution()


@pytest.mark.parametrize("number", [10004, 20040, 30024])
def test_the_tools_agree_on_the_same_decisions(number):
    assert_the_tools_agree(london(number), number)


def test_they_agree_on_odd_days():
    for seed in range(25):
        assert_the_tools_agree(odd_day(seed), seed)


@pytest.mark.parametrize("cap", [None, 3])
@pytest.mark.parametrize("policy", ["random", "greedy"])
def test_a_batch_of_unlike_days_plays_each_as_it_would_alone(policy, cap):
    batch = make(london(30024), *map(odd_day, range(40)), size=64, max_cycles=cap)
    steps, actions = finish(batch, policy=policy)
    assert total(steps).tolist() == pytest.approx([r["return"] for r in batch.results()], abs=1e-4)
    for row in range(64):
        assert_sound(batch, row)
    for row in range(0, 64, 8):
        single = make(batch.instance(row), max_cycles=cap)
        single.reset(0)
        for action in actions:
            if single.step(action[row : row + 1]).done:
                break
        assert single.solution(0) == batch.solution(row)
        assert single.results()[0] == pytest.approx(batch.results()[row])


@pytest.mark.parametrize("seed", range(16))
def test_no_observation_mask_or_reward_depends_on_the_future(seed):
    task, minute = (odd_day(seed), 90) if seed else (london(30024), 300)
    task = task.replace(requests=[ride(1, 2, id="always"), *task.requests[1:]])
    rng, batches = random.Random(seed), (make(task), make(with_another_future(task, minute)))
    one, other = (batch.reset(0) for batch in batches)
    while batches[0].state.rows.clock <= minute:
        assert_same(one, other)
        for name, values in one.observation.items():
            assert torch.equal(values.signbit(), other.observation[name].signbit()), name
        action = choose(rng, one) if batches[0].state.rows.request else DEFER
        one, other = (batch.step([action]) for batch in batches)
    assert batches[1].state.rows.clock > minute
