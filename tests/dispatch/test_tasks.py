"""The 100 tasks that ship, and the options that choose among tasks."""

from collections import Counter
from importlib.resources import files

import pytest

import orzoo
from orzoo.dispatch import load_tasks, write_tasks
from orzoo.dispatch.pipeline.generator import generate_task, task_ids
from orzoo.dispatch.pipeline.reference import replay
from orzoo.dispatch.sim.conditions import servable
from orzoo.utils.errors import InputError
from tests.contract.support import finish
from tests.dispatch.contract import assert_sound
from tests.dispatch.support import assert_checked, day, ride

NO_REFERENCE = {
    "or_tools_baseline_cost": -1,
    "or_tools_baseline_served": 0,
    "or_tools_baseline_unserved": 0,
    "reference_routes": (),
}
OWN = [day(ride(1, 2), id=name, split=split) for name, split in (("a", "mine"), ("7", "test"))]


def chosen(**options):
    return [task.id for task in orzoo.make_batch("LondonDispatch", 1, **options).game.tasks]


def greedy_coverage(split):
    """Of each task, from a batch large enough to draw them all."""
    tasks = load_tasks(split)
    batch = orzoo.make_batch("LondonDispatch", 8 * len(tasks), split=split)
    batch.reset(0)
    rows = {batch.instance(row).id: row for row in range(batch.batch_size)}
    batch.state = batch.state[[rows[task.id] for task in tasks]]
    greedy = orzoo.make_policy("greedy", batch)
    while not batch.last.done.all():
        batch.step(greedy(batch.last))
    for row in range(len(tasks)):
        assert_sound(batch, row)
    return batch.metrics()["coverage"]


def test_the_splits_and_the_size_of_their_file():
    tasks = load_tasks()
    assert Counter(task.split for task in tasks) == {"tutorial": 5, "train": 70, "test": 25}
    assert [task.id for task in tasks] == task_ids()
    assert len((files("orzoo.maps") / "london-tasks.jsonl").read_bytes()) < 2_000_000


def test_a_task_is_a_function_of_its_id_and_has_no_impossible_request():
    for task in load_tasks():
        assert task.replace(**NO_REFERENCE) == generate_task(task.id)
        assert all(servable(task, request) for request in task.requests)


@pytest.mark.parametrize("split", ["tutorial", "train", "test"])
def test_each_reference_replays_through_the_tools(split):
    for task in load_tasks(split):
        episode, refused = replay(task, task.reference_routes)
        metrics = episode.metrics()
        assert refused == []
        assert metrics["km"] == pytest.approx(task.or_tools_baseline_cost, abs=1e-4)
        assert metrics["served"] == task.or_tools_baseline_served > 0
        assert len(task.requests) - metrics["served"] == task.or_tools_baseline_unserved
        assert_checked(episode.task, episode.solution(), metrics)


def test_tutorial_tasks_are_fully_servable():
    for task in load_tasks("tutorial"):
        assert (task.or_tools_baseline_unserved, task.dynamic_events) == (0, ())
    assert greedy_coverage("tutorial").tolist() == [1] * 5


def test_greedy_covers_70_to_90_percent_of_the_test_split():
    assert 0.7 <= greedy_coverage("test").mean() <= 0.9


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        ({}, range(20000, 20070)),
        ({"split": "Tutorial"}, range(10000, 10005)),
        ({"task": 3}, [20003]),
        ({"split": "test", "task": "24"}, [30024]),
        ({"task": "london-routing-30001"}, [30001]),
    ],
)
def test_choosing_among_the_shipped_tasks(options, numbers):
    assert chosen(**options) == [f"london-routing-{number}" for number in numbers]


def test_choosing_among_ones_own_tasks(tmp_path):
    write_tasks(path := tmp_path / "own.jsonl", OWN)
    assert chosen(task=OWN[0]) == ["a"]
    assert (chosen(tasks=OWN), chosen(tasks=path)) == (["a", "7"], ["7", "a"])
    for tasks in (OWN, str(path)):
        assert chosen(tasks=tasks, split="mine") == chosen(tasks=tasks, task="a") == ["a"]
        assert chosen(tasks=tasks, task="7") == ["7"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "trian"}, "did you mean 'train'"),
        ({"split": 3}, "unknown split"),
        ({"task": 70}, "0 to 69"),
        ({"task": -1}, "at least 0"),
        ({"task": True}, "an integer"),
        ({"task": 1.5}, "an integer"),
        ({"task": "london-routing-99"}, "from london-routing-10000 to london-routing-30024"),
        ({"split": "test", "task": "london-routing-10000"}, "unknown task"),
        ({"tasks": []}, "a path or a list of tasks"),
        ({"tasks": ["london-routing-10000"]}, "a path or a list of tasks"),
        ({"tasks": OWN, "split": "train"}, "choose from: mine, test"),
        ({"tasks": "absent.jsonl"}, "absent.jsonl: No such file"),
    ],
)
def test_refused_options(options, message):
    with pytest.raises(InputError, match=message):
        chosen(**options)


def test_all_splits_share_their_spaces_and_a_larger_task_widens_them():
    def spec(**options):
        batch = orzoo.make_batch("LondonDispatch", 1, **options)
        return batch.spec.num_actions, batch.spec.fields

    assert spec(split="tutorial") == spec(split="train") == spec(split="test")
    large = day(*[ride(1, 2)] * 41, fleet=8, horizon=300)
    batch = orzoo.make_batch("LondonDispatch", 1, task=large)
    finish(batch, policy="greedy")
    assert (batch.spec.num_actions, batch.results()[0]["served"]) == (6 + 9, 41)
