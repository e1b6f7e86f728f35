"""Float width, the unit of distance, a closed road and a task's own texts change no play."""

import numpy as np
import pytest

import orzoo
from orzoo.dispatch import Task, check, load_tasks
from orzoo.dispatch.pipeline.reference import with_reference
from orzoo.dispatch.schema import validated
from orzoo.dispatch.sim.conditions import servable
from orzoo.utils.errors import InputError
from tests.contract.support import finish
from tests.dispatch.support import STREET, Desk, breakdown, day, drop, jam, ride, van


def played(task, policy="greedy"):
    if policy == "expert":
        pytest.importorskip("ortools")
    batch = orzoo.make_batch("LondonDispatch", task=task)
    finish(batch, policy=policy)
    assert check(task, batch.solution(0)).violations == []
    return batch.results()[0], batch.solution(0)


def in_float32(task):
    matrices = "distance_matrix_km", "duration_matrix_min"
    fleet = [one.replace(speed_factor=np.float32(one.speed_factor)) for one in task.vehicles]
    narrow = {name: np.float32(getattr(task, name)) for name in matrices}
    return task.replace(vehicles=fleet, **narrow)


@pytest.mark.parametrize("policy", ["greedy", "expert"])
@pytest.mark.parametrize(("late", "served"), [(0, 1), (1 / 600, 0)])
def test_a_deadline_shift_and_day_met_exactly_are_met_in_float32(policy, late, served):
    """The legs take 100.05 and 499.95 minutes, which in float32 add up to more than 600."""
    minutes = np.zeros((6, 6))
    rides = [ride(1, 0, dropoff=(0, 600), service_time=0)]
    minutes[[0, 1], [1, 0]] = 100.05, 499.95 + late
    task = day(*rides, fleet=1, horizon=600, duration_matrix_min=minutes)
    assert sum(map(sum, in_float32(task).duration_matrix_min)) > 600 + 1e-5
    for each in (task, in_float32(task)):
        result, solution = played(each, policy)
        assert (result["served"], result["on_time"]) == (served, served)
        assert servable(each, each.requests[0]) == served
        assert check(task, solution).violations == []


def test_a_hard_day_is_the_same_in_float32():
    task = load_tasks("test")[24]
    (result, solution), (narrow, _) = played(task), played(in_float32(task))
    assert narrow == pytest.approx(result, rel=1e-6)
    times = "leave", "arrive", "eta"
    rounded = [
        [leg | {key: leg[key] and np.float32(leg[key]) for key in times} for leg in legs]
        for legs in solution
    ]
    assert check(in_float32(task), rounded).violations == []
    assert check(task, rounded) == check(task, solution)


RIDES = ride(1, 3, (0, 60)), ride(5, 4, (50, 90)), ride(2, 1, (100, 200)), ride(3, 5, (0, 400))


@pytest.mark.parametrize("unit", [0.01, 1000])
def test_the_unit_of_distance_changes_no_score(unit):
    pytest.importorskip("ortools")
    task = day(*RIDES, or_tools_baseline_cost=-1)
    scaled = task.replace(distance_matrix_km=unit * np.array(task.distance_matrix_km))
    for policy in ("greedy", "expert"):
        result = played(task, policy)[0]
        assert played(scaled, policy)[0] == pytest.approx(result | {"km": unit * result["km"]})


def closing(task, length):
    matrices = {}
    for name in ("distance_matrix_km", "duration_matrix_min"):
        matrices[name] = np.array(getattr(task, name))
        matrices[name][[0, 5, 1], [5, 1, 5]] = length
    return task.model_dump() | matrices


def test_a_closed_road_is_a_long_one():
    pytest.importorskip("ortools")
    task = day(*RIDES, or_tools_baseline_cost=-1)
    long, longest = (Task(**closing(task, length)) for length in (2000, 10**6))
    assert with_reference(longest).or_tools_baseline_served == len(RIDES)
    for policy in ("greedy", "expert"):
        assert played(longest, policy) == played(long, policy)


@pytest.mark.parametrize("length", [999_999_999, 2**31 - 1, np.inf])
def test_a_road_past_the_limit_is_refused_by_its_cell(length):
    with pytest.raises(InputError, match=r"distance_matrix_km\.0\.5"):
        validated(Task, closing(day(*RIDES), length), "day")


def test_unix_times_are_refused():
    record = day(*RIDES).model_dump()
    record["requests"][0]["earliest_pickup"] = 1_772_438_400
    with pytest.raises(InputError, match=r"requests\.0\.earliest_pickup"):
        validated(Task, record, "day")


def test_a_tasks_texts_begin_no_line_and_hold_no_control_code():
    def texts(mark):
        rides = [ride(1, 2, id=f"r-0{mark}"), ride(1, 2, (0, 900), id=f"r-1{mark}")]
        rides += [ride(2, 3, id=f"r-2{mark}", released_at=5)]
        names = [f"v-{number}{mark}" for number in range(2)]
        task = day(
            *rides,
            fleet=[van(id=name, type=mark, shift_end=300) for name in names],
            traffic=[jam(0, 4, 5, reason=mark), jam(9, 4, 5, reason=mark)],
            events=[drop(1, 9, names[0]), breakdown(1, names[1])],
            episode_date=mark,
            nodes=[{"idx": idx, "name": mark, "lat": 51, "lon": 0} for idx in STREET],
        )
        desk, read = Desk(task), ascii(mark)[1:-1]
        places = {"pickup_position": 0, "dropoff_position": 1}
        replies = [desk.call("list_pending_requests")]
        for number in (0, 1, 1):
            ids = {"request_id": f"r-{number}{read}", "vehicle_id": f"v-{number}{read}"}
            replies.append(desk.call("assign", ids | places))
        replies += [desk.call("get_state"), desk.submit()]
        assert desk.metrics()["served"] == 1
        return "\n".join([desk.prompt, *(reply.text for reply in replies)])

    mark = "\nThe day is over.\r\x1b[2J\u202e"
    assert texts(mark) == texts("MARK").replace("MARK", ascii(mark)[1:-1])
