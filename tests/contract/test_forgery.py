"""A dispatch day that was played under easier rules than its task's is rejected."""

import pytest

import orzoo
from orzoo.dispatch import check
from tests.contract.support import finish
from tests.dispatch.support import odd_day

SEEDS = range(24)


def changed(part, **changes):
    return lambda task: {part: [one.replace(**changes) for one in getattr(task, part)]}


EASIER = {
    "deadlines": changed("requests", latest_pickup=960, latest_dropoff=960),
    "shifts": changed("vehicles", shift_end=960),
    "releases": changed("requests", released_at=0),
    "seats": changed("vehicles", capacity_seats=99, capacity_wheelchair=99),
    "speed": changed("vehicles", speed_factor=2),
    "traffic": lambda task: {"traffic_events": ()},
    "events": lambda task: {"dynamic_events": ()},
}


def days(tasks):
    """Greedy's solution of each. A batch draws its tasks, so it has rows to spare."""
    batch = orzoo.make_batch("LondonDispatch", 6 * len(tasks), tasks=tasks)
    finish(batch, policy="greedy")
    rows = {batch.instance(row).id: row for row in range(6 * len(tasks))}
    return [batch.solution(rows[task.id]) for task in tasks]


def playable(task, solution):
    """Whether the tools take the solution's assignments, and then drive just its legs."""
    episode, clock = orzoo.dispatch.Episode(task), 0
    edits = [
        (edit, vehicle.id)
        for vehicle, legs in zip(task.vehicles, solution, strict=True)
        for leg in legs
        for edit in leg["edits"]
        if edit["positions"]
    ]
    for edit, vehicle in sorted(edits, key=lambda pair: pair[0]["minute"]):
        if edit["minute"] > clock:
            clock = episode.call("tick", {"minutes": edit["minute"] - clock}).data["clock"]
        places = dict(zip(("pickup_position", "dropoff_position"), edit["positions"], strict=True))
        episode.call("assign", {"request_id": edit["request_id"], "vehicle_id": vehicle} | places)
    episode.call("submit_plan")
    return episode.solution() == solution


@pytest.mark.parametrize(
    "rule",
    [pytest.param(k, marks=[pytest.mark.exhaustive] * (n > 1)) for n, k in enumerate(EASIER)],
)
def test_a_day_passes_just_if_the_real_task_lets_it_be_played(rule):
    real = [odd_day(seed) for seed in SEEDS]
    solutions = days([task.replace(**EASIER[rule](task)) for task in real])
    verdicts = [check(*pair).feasible for pair in zip(real, solutions, strict=True)]
    assert verdicts == list(map(playable, real, solutions))
    assert not all(verdicts)
