"""The compiled game gives the bits of the eager one."""

import copy
import pickle

import pytest
import torch

import orzoo
from orzoo.compiler.cache import library
from orzoo.dispatch import load_tasks
from orzoo.dispatch.game import ASSIGN
from orzoo.dispatch.sim import history
from tests.contract.support import assert_same
from tests.dispatch.contract import assert_sound
from tests.dispatch.support import Desk, assert_checked, breakdown, day, london, odd_day, ride, van


def both(tasks, size, **options):
    return [
        orzoo.make_batch("LondonDispatch", size, tasks=tasks, compile=on, **options)
        for on in (False, True)
    ]


def assert_alike(eager, built):
    assert_same(eager.last, built.last)
    for name, values in vars(eager.state.rows).items():
        assert name == "history" or torch.equal(values, getattr(built.state.rows, name)), name


def play(batches, policy, steps):
    """Returns how many days have ended."""
    eager, built = batches
    step, _ = (batch.reset(0) for batch in batches)
    act, ended = orzoo.make_policy(policy, eager), 0
    for _ in range(steps):
        action = act(step)
        step, other = (batch.step(action) for batch in batches)
        assert_alike(eager, built)
        ended += int(step.done.sum())
        if step.final is not None:
            assert eager.results(step.final.state) == built.results(other.final.state)
            assert eager.solution(state=step.final.state) == built.solution(state=other.final.state)
    assert built.compiled
    return ended


@pytest.mark.parametrize("policy", ["random", "greedy"])
def test_odd_days_and_a_london_day(policy):
    batches = both([london(20040), *map(odd_day, range(20))], 24, autoreset=True)
    assert play(batches, policy, 50) > 24


def test_days_that_are_cut_short():
    assert play(both([london(30024)], 3, max_cycles=9, autoreset="next_step"), "greedy", 20) == 6


def relay_day():
    """All ride in one van after another, as each breaks down: a long history."""
    rides = [ride(1, 4, id=f"r-{number}", service_time=0) for number in range(40)]
    fleet = [van(capacity_seats=40) for _ in range(5)]
    return day(
        *rides,
        fleet=fleet,
        events=[breakdown(15 * k + 11, f"v-{k}") for k in range(4)],
        horizon=300,
    )


def test_a_history_that_outgrows_the_ring_is_kept_whole():
    batch = orzoo.make_batch("LondonDispatch", 2, task=relay_day(), compile=True, autoreset=True)
    step = batch.reset(0)
    while not step.done.any():
        step = batch.step(ASSIGN + step.action_mask[:, ASSIGN:].byte().argmax(1))
    ended = step.final.state
    assert history.pages(ended.rows).min() >= 3
    assert_checked(relay_day(), batch.solution(1, ended), batch.results(ended)[1])
    assert not any(batch.solution(1))


def test_so_it_is_by_the_tools():
    desk = Desk(relay_day())
    for vehicle in range(5):
        for count, request in enumerate(desk.pending()):
            desk.assign(request[2:], vehicle, count, count + 1)
        desk.tick(15)
    desk.submit()
    assert (desk.metrics()["served"], history.pages(desk._desk.state) >= 3) == (40, True)
    assert_checked(desk.task, desk.solution(), desk.metrics())


def test_a_copy_goes_on_with_the_same_build():
    eager, built = both([london(10004)], 2, autoreset=True)
    play((eager, built), "greedy", 5)
    twin = pickle.loads(pickle.dumps(copy.deepcopy(built)))
    for _ in range(20):
        action = eager.sample_action()
        eager.step(action), twin.step(action)
        assert_alike(eager, twin)
    assert twin._stepper.native.source == built._stepper.native.source


def test_a_reset_builds_nothing_and_every_shipped_task_shares_a_build(monkeypatch):
    sources = []
    monkeypatch.setattr(
        "orzoo.compiler.step.library", lambda source: sources.append(source) or library(source)
    )
    for options in ({"split": "test"}, {"split": "tutorial"}, {"task": 7}):
        batch, count = orzoo.make_batch("LondonDispatch", compile=True, **options), len(sources)
        batch.reset(0)
        assert len(sources) == count
        batch.step([0])
    assert sources == sources[:1] * 3


@pytest.mark.exhaustive
@pytest.mark.parametrize("policy", ["random", "greedy"])
def test_every_shipped_day(policy):
    tasks = list(load_tasks())
    assert play(both(tasks, 128, autoreset=True), policy, 200) > len(tasks)


@pytest.mark.exhaustive
def test_a_day_larger_than_the_shipped_ones_and_more_days_than_are_kept():
    rides = [ride(k % 5, (k + 2) % 5, (k, k + 200), id=f"r-{k}") for k in range(70)]
    tasks = [day(*rides, fleet=9, events=[breakdown(60)]), *map(odd_day, range(260))]
    play(both(tasks, 64), "greedy", 40)
    play(batches := both(tasks[:1], 1), "greedy", 100)
    assert_sound(batches[1], 0)
