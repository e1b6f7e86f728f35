"""The MovingAI maps and scenarios, against figures found without orzoo."""

import pytest

import orzoo
from orzoo import benchmarks
from orzoo.grid import check
from orzoo.grid.formats import read_scenario
from tests.grid.playing import solve
from tests.support import BENCHMARKS, expected_rows, needs_shared

pytestmark = needs_shared
RANDOM = {"obstacle_map": "movingai/random-32-32-10", "on_goal": "stay", "obs_radius": 1}


@pytest.fixture(autouse=True)
def _cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ORZOO_CACHE", str(tmp_path))
    benchmarks.fetch_from(BENCHMARKS / "movingai", "movingai")


@pytest.mark.parametrize("row", expected_rows("movingai"), ids=lambda row: row["instance"])
def test_ten_agents(row):
    files = {"obstacle_map": BENCHMARKS / row["instance"], "scenario": BENCHMARKS / row["solution"]}
    batch = solve(num_agents=10, on_goal="stay", **files)
    rows, results = batch.instance().rows, batch.results()[0]
    assert (len(rows), len(rows[0])) == (int(row["height"]), int(row["width"]))
    assert "".join(rows).count("0") == int(row["free_cells"])
    assert len(read_scenario(files["scenario"]).tasks) == int(row["vehicles"])
    assert results["lower_bound"] == int(row["sum_paths4_first10"])
    assert results["success"]
    assert results["sum_of_costs"] <= 1.2 * results["lower_bound"]


@pytest.mark.parametrize(("agents", "bound"), [(50, 1113), (100, 2324), (200, 4388)])
@pytest.mark.parametrize("scenario", [None, 1, "movingai/random-32-32-10-random-1"])
def test_the_lower_bounds(agents, bound, scenario):
    batch = orzoo.make_batch("Grid", num_agents=agents, scenario=scenario, **RANDOM)
    batch.reset(0)
    assert batch.results()[0]["lower_bound"] == bound


def test_a_named_map_can_have_random_tasks():
    batch = orzoo.make_batch("Grid", 2, scenario="random", **RANDOM)
    batch.reset(0)
    assert batch.instance(0).starts != batch.instance(1).starts


@pytest.mark.parametrize(
    ("agents", "effort", "most"), [(50, {}, 1400), (200, {"iterations": 1}, 6900)]
)
def test_the_expert_on_many_agents(agents, effort, most):
    batch = solve(num_agents=agents, effort=effort, **RANDOM)
    report = check(batch.instance(), batch.solution(0))
    assert report.feasible
    assert report.sum_of_costs == batch.results()[0]["sum_of_costs"] <= most
