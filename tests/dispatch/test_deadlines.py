"""A stop may be late only by what came after its assignment, which a day's edits tell."""

import json

import pytest

import orzoo
from orzoo.dispatch import check, load_solution, load_tasks
from orzoo.dispatch.formats import write_solution
from orzoo.utils.errors import InputError
from tests.contract.support import finish
from tests.dispatch.support import Desk, assert_checked, breakdown, day, jam, ride, van


def played(task, policy="greedy"):
    batch = orzoo.make_batch("LondonDispatch", task=task)
    finish(batch, policy=policy)
    return batch.solution(0)


def widened(task):
    late = {"latest_pickup": 960, "latest_dropoff": 960}
    return task.replace(requests=[request.replace(**late) for request in task.requests])


def without_edits(solution):
    return [[{k: v for k, v in leg.items() if k != "edits"} for leg in legs] for legs in solution]


def rules(task, solution):
    return {found.rule for found in check(task, solution).violations}


def trip(jam_at, assigned_at, closes=60, shift_end=960):
    """The task, and a trip played without its limits. It arrives 32 minutes on; 52 in the jam."""
    traffic = [jam(jam_at, 1, 3)]
    desk = Desk(day(ride(1, 3), fleet=1, traffic=traffic, horizon=shift_end))
    desk.tick(assigned_at), desk.assign(0), desk.submit()
    return day(ride(1, 3, dropoff=(0, closes)), fleet=1, traffic=traffic), desk.solution()


@pytest.mark.parametrize(
    ("jam_at", "closes", "broken"),
    [
        (21, 52, set()),
        (21, 51, {"window"}),
        (20, 72, set()),
        (20, 71, {"window"}),
        (0, 71, {"window"}),
        (500, 51, {"window"}),
    ],
)
def test_only_a_jam_after_the_assignment_excuses_and_only_its_own_delay(jam_at, closes, broken):
    assert rules(*trip(jam_at, 20, closes)) == broken


@pytest.mark.parametrize(("jam_at", "broken"), [(1, set()), (0, {"home"})])
def test_the_same_holds_for_a_shift(jam_at, broken):
    traffic = [jam(jam_at, 1, 3)]
    task = day(ride(1, 3), fleet=[van(shift_end=64)], traffic=traffic)
    solution = played(task.replace(traffic_events=[jam(1, 1, 3)]))
    assert solution[0][-1]["arrive"] == 84
    assert rules(task, solution) == broken


def test_an_insertion_may_not_make_a_late_stop_later():
    def task(closes):
        return day(ride(1, 3, dropoff=(0, closes)), ride(1, 1), fleet=1, traffic=[jam(1, 1, 3)])

    desk = Desk(task(960))
    desk.assign(0), desk.tick(5), desk.assign(1), desk.submit()
    assert [rules(task(closes), desk.solution()) for closes in (40, 56)] == [{"window"}, set()]


def test_antedating_an_assignment_to_before_the_jam_does_not_help():
    task, solution = trip(20, 20)
    solution[0][0]["edits"][0]["minute"] = 19
    assert rules(task, solution) == {"edits", "window"}


@pytest.mark.parametrize(
    "number", [pytest.param(n, marks=[pytest.mark.exhaustive] * (n != 12)) for n in range(25)]
)
def test_a_test_day_played_with_wider_windows_fails(number):
    task = load_tasks("test")[number]
    solution = played(widened(task))
    assert "window" in rules(task, solution)
    assert {found.rule for found in check(task, without_edits(solution)).unverified} >= {"window"}


@pytest.mark.parametrize("policy", ["random", "greedy", "expert"])
@pytest.mark.parametrize(
    "days", [slice(80, 81), pytest.param(slice(None, None, 7), marks=pytest.mark.exhaustive)]
)
def test_an_honest_day_passes_from_its_file(policy, days, tmp_path):
    if policy == "expert":
        pytest.importorskip("ortools")
    for task in load_tasks()[days]:
        batch = orzoo.make_batch("LondonDispatch", task=task)
        step, effort = batch.reset(0), {"iterations": 2} if policy == "expert" else {}
        act = orzoo.make_policy(policy, batch, **effort)
        while not step.done:
            step = batch.step(act(step))
        write_solution(tmp_path / "day.json", batch.solution(0))
        assert load_solution(tmp_path / "day.json") == batch.solution(0)
        assert_checked(task, batch.solution(0), batch.results()[0])
        assert check(task, without_edits(batch.solution(0))).feasible


def forgeries(value):
    """Copies with one number, text or null changed, or with one part left out or repeated."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield {k: v for k, v in value.items() if k != key}
            yield from (value | {key: forged} for forged in forgeries(part))
    elif isinstance(value, list):
        for at, part in enumerate(value):
            for parts in ([], [part, part], *([forged] for forged in forgeries(part))):
                yield value[:at] + parts + value[at + 1 :]
    elif isinstance(value, int | float):
        yield from (value - 1, value + 1, None)
    else:
        yield from {"pickup", "dropoff", "depot", "r-0", "r-1", "r-2", None} - {value}
        yield from ([0, 1], 30)


def test_no_field_of_a_saved_day_can_be_forged(tmp_path):
    rides = ride(1, 3, dropoff=(0, 45)), ride(2, 4, released_at=20), ride(5, 4, released_at=30)
    task = day(*rides, traffic=[jam(5, 1, 3)], events=[breakdown(45, "v-1")], horizon=300)

    def assigning_at(minute):
        desk = Desk(task)
        desk.assign(0), desk.tick(20), desk.assign(1, 1), desk.tick(minute - 20), desk.assign(2)
        desk.submit()
        return desk.solution()

    write_solution(path := tmp_path / "day.json", original := assigning_at(45))
    honest, passed = json.loads(path.read_text()), []
    for forged in forgeries(honest):
        path.write_text(json.dumps(forged))
        try:
            solution = load_solution(path)
        except InputError:
            continue
        if solution != original and check(task, solution).feasible:
            passed.append(solution)
    assert passed == [assigning_at(44), assigning_at(46)]  # as honest, and with the same legs
