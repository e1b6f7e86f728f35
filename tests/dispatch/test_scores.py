"""The bonus for kilometres: it always has a reference, and serving less never raises it."""

import random
import sys

import pytest

import orzoo
from orzoo.dispatch import Episode, load_tasks, write_tasks
from orzoo.dispatch.pipeline.generator import generate_task
from orzoo.dispatch.pipeline.reference import with_reference
from orzoo.utils.errors import InputError, MissingExtra
from tests.contract.support import finish
from tests.dispatch.support import STREET, Desk, day, near, ride


def result(policy="greedy", **options):
    batch = orzoo.make_batch("LondonDispatch", **options)
    finish(batch, policy=policy)
    return batch.results()[0]


def ratio(metrics):
    speed = 0.2 * max(0, 1 - (metrics["calls"] - 1) / max(20, 5 * metrics["requests"]))
    return (metrics["terminal"] / metrics["coverage"] - 1 - speed) / 0.5


def serving(task, requests):
    desk = Desk(task)
    for place, request in enumerate(requests):
        desk.assign(request, 0, 2 * place, 2 * place + 1)
    desk.submit()
    assert desk.metrics()["served"] == len(requests)
    return desk.metrics()


@pytest.fixture
def no_solver(monkeypatch):
    for module in ["ortools", *(name for name in sys.modules if name.startswith("ortools."))]:
        monkeypatch.setitem(sys.modules, module, None)


def test_a_generated_day_that_ships_scores_as_shipped_with_no_solver(no_solver, tmp_path):
    shipped = load_tasks("tutorial")[0]
    write_tasks(tmp_path / "own.jsonl", [task := generate_task(shipped.id)])
    assert result(task=task) == result(tasks=tmp_path / "own.jsonl") == result(task=shipped)
    assert Episode(task).call("submit_plan") == Episode(shipped).call("submit_plan")


def test_another_generated_day_scores_as_with_its_reference():
    pytest.importorskip("ortools")
    task = generate_task("london-routing-10005")
    assert result(task=task) == result(task=with_reference(task))


def test_a_changed_day_does_not_borrow_the_reference_of_its_id(no_solver):
    task = generate_task("london-routing-10000")
    with pytest.raises(MissingExtra, match=r"'london-routing-10000' has no reference.*\[solvers\]"):
        Episode(task.replace(requests=task.requests[:2]))


@pytest.mark.parametrize("none", [-1, 0, float("inf")])
def test_a_missing_reference_is_found(none):
    pytest.importorskip("ortools")
    task = day(ride(1, 3), ride(1, 3), or_tools_baseline_cost=none)
    assert ratio(serving(task, [0, 1])) == near(30 / 50)


def test_too_much_to_solve_is_refused_at_once():
    tasks = [day(*[ride(1, 2)] * 67, id=name, or_tools_baseline_cost=-1) for name in "abc"]
    with pytest.raises(InputError, match=r"201 requests are over the limit of 200.*solver\.py"):
        orzoo.make_batch("LondonDispatch", tasks=tasks)


@pytest.mark.parametrize(("left_out", "expected"), [(0, 40 / 130), (1, 1)])
def test_a_request_that_either_side_leaves_out_counts_as_four_longest_legs(left_out, expected):
    rides = ride(1, 3), ride(2, 4)
    task = day(*rides, or_tools_baseline_cost=40, or_tools_baseline_unserved=left_out)
    assert ratio(serving(task, [0])) == near(expected)


@pytest.mark.parametrize("seed", range(8))
def test_leaving_a_request_out_never_raises_the_ratio(seed):
    rng = random.Random(seed)
    rides = [ride(*rng.choices([0, 5, *STREET], k=2)) for _ in range(6)]
    task, kept = day(*rides, or_tools_baseline_unserved=seed % 2), list(range(6))
    ratios = []
    while kept:
        ratios.append(round(ratio(serving(task, kept)), 9))
        kept.remove(rng.choice(kept))
    assert ratios == sorted(ratios, reverse=True)
    assert ratios[0] > ratios[-1]


def test_random_play_has_a_lower_ratio_than_greedy():
    task = load_tasks("test")[3]
    careless, careful = result("random", task=task), result(task=task)
    assert careless["served"] < careful["served"]
    assert ratio(careless) < ratio(careful)
