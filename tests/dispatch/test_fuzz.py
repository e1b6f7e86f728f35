"""Damaged files and wild arguments give a result or a one-line refusal, and nothing else."""

import copy
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

import orzoo
from orzoo.dispatch import Episode, check, load_solution, load_tasks, write_tasks
from orzoo.dispatch.pipeline.geocoding import read_names
from orzoo.dispatch.pipeline.places import load_places
from orzoo.dispatch.pipeline.roads import estimated
from orzoo.dispatch.tools.episode import tool_schemas
from orzoo.utils.errors import InputError
from tests.contract.support import finish
from tests.dispatch.contract import assert_sound
from tests.dispatch.support import breakdown, day, drop, jam, refused, ride, works
from tests.dispatch.test_stored import STORED

pytestmark = pytest.mark.filterwarnings("ignore:.*no vehicle can serve")

TASK = day(
    ride(1, 2),
    ride(2, 3, released_at=10),
    events=[breakdown(15), drop(5, 1, "v-1"), works(5, 1, 2, radius_km=6)],
    traffic=[jam(0, 0, 1, duration_minutes=20)],
    horizon=90,
    tick_minutes=30,
)
RECORD = json.loads(TASK.model_dump_json())
EDGES = [0, 1, 2, 5, -1, 0.5, 1e-300, 100_000, 10**9, 10**30, 1e308, "", "v-0", "r-0", "\ud800"]
scalars = st.sampled_from(EDGES) | st.none() | st.booleans() | st.floats() | st.text(max_size=9)
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.text(), scalars, max_size=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@st.composite
def damaged(draw, whole):
    """As JSON, with one part at any depth replaced or left out."""
    part = whole = copy.deepcopy(whole)
    while True:
        key = draw(st.sampled_from(list(part if isinstance(part, dict) else range(len(part)))))
        if not (part[key] and isinstance(part[key], dict | list) and draw(st.integers(0, 9)) < 9):
            break
        part = part[key]
    if draw(st.integers(0, 9)) == 9:
        del part[key]
    else:
        part[key] = draw(st.sampled_from(EDGES) | values)
    return json.dumps(whole).encode()


@st.composite
def spliced(draw, content):
    at = draw(st.integers(0, len(content)))
    new = draw(st.binary(max_size=3))
    return content[:at] + new + content[at + draw(st.sampled_from([len(new), 1, 10**6])) :]


def read(reader, path, content):
    """What the reader gives, or None if it refuses in one line that names the file."""
    path.write_bytes(content)
    try:
        return reader(path=path)
    except InputError as error:
        message = str(error)
    assert message.startswith(str(path))
    assert "\n" not in message
    assert len(message) < 600
    return None


def assert_plays(task):
    batch = orzoo.make_batch("LondonDispatch", 1, task=task)
    steps, _ = finish(batch, policy="greedy")
    assert all(seen.isfinite().all() for step in steps for seen in step.observation.values())
    assert_sound(batch, 0)
    episode = Episode(task)
    for name in ("get_state", "list_pending_requests", "submit_plan"):
        assert json.dumps(episode.call(name).data, allow_nan=False, ensure_ascii=False).encode()


@given(damaged(RECORD) | spliced(json.dumps(RECORD).encode()))
def test_a_task_that_loads_plays_and_is_written_as_it_was_read(folder, content):
    if tasks := read(load_tasks, folder / "tasks.jsonl", content):
        assert_plays(tasks[0])
        write_tasks(folder / "again.jsonl", tasks)
        assert load_tasks(path=folder / "again.jsonl") == tasks


@given(st.data())
def test_damaged_parquet(folder, data):
    pytest.importorskip("pyarrow")
    content = data.draw(spliced((STORED / "dispatch-tasks-v1.parquet").read_bytes()))
    tasks = read(load_tasks, folder / "tasks.parquet", content)
    assert tasks in (None, load_tasks(path=STORED / "dispatch-tasks-v1.parquet"))


@given(st.data())
def test_damaged_places_names_and_solutions(folder, data):
    def damage(name):
        content = (STORED / name).read_bytes()
        return data.draw(damaged(json.loads(content)) | spliced(content))

    for place in read(load_places, folder / "p.json", damage("dispatch-places-v1.json")) or ():
        assert abs(place.lat) <= 90
    solution = damage(f"dispatch-solution-v{data.draw(st.integers(1, 2))}.json")
    if legs := read(load_solution, folder / "s.json", solution):
        assert check(TASK, legs).served <= 2
    names = data.draw(spliced(b"# mine\n[depot]\nStockwell Garage\n"))
    assert all(name.text for name in read(read_names, folder / "names.txt", names) or ())


@given(st.data())
def test_wild_arguments_are_refused_and_charged_or_obeyed(data):
    episode = Episode(TASK)
    for tool in data.draw(st.lists(st.sampled_from(tool_schemas()), min_size=3, max_size=6)):
        fields = dict.fromkeys(tool["input_schema"]["properties"], st.sampled_from(EDGES) | values)
        reply = episode.call(tool["name"], data.draw(st.fixed_dictionaries(fields) | values))
        assert json.dumps(reply, allow_nan=False, ensure_ascii=False).encode()
        assert "error" not in reply.data or reply.finished or refused(reply)


def assert_refused_in_little_memory(path, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            load_tasks(path=path)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("tasks", "nodes", "message"),
    [
        (1, 1001, "nodes: Tuple should have at most 1000 items"),
        (21, 1000, "21,000,000 pairs of nodes are over the limit of 20,000,000"),
    ],
)
def test_a_small_file_that_stands_for_huge_matrices(tmp_path, tasks, nodes, message):
    record = RECORD | {"distance_matrix_km": [], "duration_matrix_min": []}
    record["nodes"] = [{"idx": idx, "name": "", "lat": 51, "lon": 0} for idx in range(nodes)]
    (path := tmp_path / "tasks.jsonl").write_text(f"{json.dumps(record)}\n" * tasks)
    assert_refused_in_little_memory(path, message)


def test_a_small_parquet_file_that_stands_for_millions_of_values(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = arrow.table({f"column {n}": arrow.nulls(10**6, arrow.bool_()) for n in range(51)})
    parquet.write_table(table, path := tmp_path / "tasks.parquet")
    assert_refused_in_little_memory(path, "51,000,000 values are over the limit of 50,000,000")


def test_too_many_places_for_a_matrix():
    with pytest.raises(InputError, match="4,001 places are over the roads' limit of 4,000"):
        estimated([(51.5, -0.1)] * 4001)
