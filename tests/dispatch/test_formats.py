"""Tasks in JSON Lines and Parquet, ours and the original's."""

import json
import re
import warnings

import pytest

import orzoo
from orzoo.dispatch import load_tasks, write_tasks
from orzoo.utils.errors import InputError
from tests.contract.support import finish
from tests.dispatch.contract import assert_sound
from tests.dispatch.support import Desk, breakdown, day, jam, london, near, ride
from tests.support import DATA, needs_shared

TASK = day(ride(1, 2), ride(2, 3), id="Caf\u00e9\u2028one")
RECORD = json.loads(TASK.model_dump_json())


def line(**changes):
    return json.dumps(RECORD | changes, ensure_ascii=False)


def first(field, **changes):
    return line(**{field: [RECORD[field][0] | changes, *RECORD[field][1:]]})


def load(folder, content, name="tasks.jsonl"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_tasks(path=folder / name)


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("suffix", ["jsonl", "PARQUET"])
@pytest.mark.parametrize("hard", [False, True], ids=["no events", "all events"])
def test_what_is_written_loads_again(tmp_path, suffix, compact, hard):
    if suffix != "jsonl":
        pytest.importorskip("pyarrow")
    own = TASK.replace(matrix_source="osrm", or_tools_baseline_cost=float("inf"))
    own = own.replace(filled_cells=[(1, 2)], reference_routes=[(), ("r-0", "r-0")])
    tasks = (london(10000), own, london(30024))[: 2 + hard]
    write_tasks(path := tmp_path / f"tasks.{suffix}", reversed(tasks), compact)
    assert load_tasks(path=path) == tasks
    assert load_tasks("train", str(path)) == (own,)


@pytest.mark.parametrize(
    "form", ["{}\n{}", "{}\r\n{}\r\n", "{}\r{}\r", "\ufeff{}\n{}\n", "\n \n  {}\t\n\n{}\n\n"]
)
def test_line_ends_a_byte_order_mark_and_blank_rows(tmp_path, form):
    assert load(tmp_path, form.format(line(id="Z"), line())) == (TASK, TASK.replace(id="Z"))


def test_a_split_is_whole_however_its_name_is_typed(tmp_path):
    names = ["test", "Test", " TEST ", "Mine"]
    tasks = load(tmp_path, "\n".join(line(id=str(n), split=name) for n, name in enumerate(names)))
    assert [task.split for task in tasks] == ["test", "test", "test", "Mine"]


def test_whole_numbers_may_be_floats_and_other_keys_are_ignored(tmp_path):
    event = breakdown(30.0) | {"node_a": None, "reason": None}
    (task,) = load(tmp_path, line(dynamic_events=[event], note="mine"))
    assert task == TASK.replace(dynamic_events=[breakdown(30)])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "there is no task in it"),
        (f"{line()}\n\n{line()[:99]}", "line 3: not one JSON object on one line"),
        (json.dumps(RECORD, indent=1), "line 1: not one JSON object on one line"),
        ("[" * 100_000, "line 1: not one JSON object"),
        (f"[{line()}]", "line 1: not one JSON object on one line"),
        (line().encode("utf-16"), "not UTF-8"),
        (f"{line(id='a')}\n{line(id='a')}", "line 2: the id 'a' is taken twice"),
        (line(format_version=2), "format_version 2 is newer than this orzoo's 1"),
        (line(format_version="1"), "line 1: format_version: Input should be 1 (it is '1')"),
        (line()[:-1] + ', "id": "b"}', "line 1: the key 'id' is given twice"),
        (line().replace("released_at", "Released At"), "did you mean 'released_at'?"),
        (line().replace("dynamic_events", "dynamic_event"), "unknown key 'dynamic_event'"),
        (line(requests=[]), "requests"),
        (line(id="x" * 1001), "id: String should have at most 1000 characters"),
        (line().replace("Stop 1", "\\ud800"), "nodes.1.name: Input should be a valid string"),
        (first("nodes", zone=10**30), "nodes.0.zone"),
        (line(horizon_minutes=1081), "horizon_minutes"),
        (line(depots=RECORD["depots"] * 2), "depots"),
        (first("requests", priority=6), "requests.0.priority"),
        (first("requests", service_time=1.5), "requests.0.service_time"),
        (first("requests", id="r-1"), "the request id 'r-1' is taken twice"),
        (first("requests", pickup_node_idx=6), "pickup_node_idx is 6, but nodes end at 5"),
        (first("vehicles", id="v-add-2"), "the vehicle id 'v-add-2' is taken twice"),
        (first("vehicles", speed_factor=0), "vehicles.0.speed_factor"),
        (first("nodes", idx=3), "numbered 0, 1, 2"),
        (first("weather_timeline", t=5), "the hours 0, 60"),
        (line(dynamic_events=[breakdown(5, "v-9")]), "vehicle_id is the unknown 'v-9'"),
        (line(dynamic_events=[{"type": "flood", "t": 5}]), "'flood'"),
        (line(traffic_events=[jam(5, 0, 1, 0)]), "traffic_events.0.speed_factor"),
        (line(traffic_events=[jam(5, 0, 1)] * 53), "52 traffic events and disruptions at most"),
        (line(distance_matrix_km=[[0] * 6] * 5), "distance_matrix_km must be 6 by 6"),
        (line(distance_matrix_km=[[1] * 6] * 6), "0 from a node to itself"),
        (line(duration_matrix_min=[[float("nan")] * 6] * 6), "line 1: bad JSON at column"),
        (line(distance_matrix_km=[], duration_matrix_min=[], matrix_source="osrm"), "missing"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"tasks\.jsonl.*{re.escape(message)}"):
        load(tmp_path, content)


def test_refused_parquet_files(tmp_path):
    pytest.importorskip("pyarrow")
    write_tasks(path := tmp_path / "whole.parquet", [TASK])
    for content in (b"", line(), path.read_bytes()[:-20]):
        with pytest.raises(InputError, match="not a whole Parquet file"):
            load(tmp_path, content, "tasks.parquet")
    with pytest.raises(InputError, match="No such file"):
        load_tasks(path=tmp_path / "absent.parquet")


def published(suffix):
    with warnings.catch_warnings(action="ignore"):
        return load_tasks(path=DATA / "london" / f"tasks.{suffix}")


@needs_shared
def test_the_originals_tasks_load_with_a_warning_about_its_impossible_requests():
    with pytest.warns(UserWarning, match="no vehicle can serve") as caught:
        tasks = load_tasks(path=DATA / "london" / "tasks.jsonl")
    for lost in ("20009 r-late-0", "20011 r-late-0", "30001 r-late-1", "10001 r-3"):
        assert lost in str(caught[0].message)
    assert (len(tasks), sum(len(task.requests) for task in tasks)) == (25, 219)
    assert sum(task.matrix_source == "osrm" for task in tasks) == 10


@needs_shared
def test_the_originals_two_files_hold_the_same():
    pytest.importorskip("pyarrow")
    assert published("parquet") == published("jsonl")


@needs_shared
def test_the_originals_tasks_play():
    tasks = published("jsonl")
    request, km = tasks[0].requests[0], tasks[0].distance_matrix_km
    there_and_back = (
        km[tasks[0].depot][request.dropoff_node_idx] + km[request.dropoff_node_idx][tasks[0].depot]
    )
    assert Desk(tasks[0]).assign(0).data["added_km"] == near(round(there_and_back, 6))
    batch = orzoo.make_batch("LondonDispatch", 64, tasks=tasks)
    finish(batch, policy="greedy")
    for row in range(64):
        assert_sound(batch, row)
    assert batch.metrics()["coverage"].mean() > 0.9
