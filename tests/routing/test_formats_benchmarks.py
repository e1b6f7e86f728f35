"""The readers and the checker together, on published instances and solutions."""

import pytest

from orzoo.routing.checker import check
from orzoo.routing.formats import read_instance, read_solution, write_instance, write_solution
from orzoo.routing.terms import Terms
from tests.support import BENCHMARKS, expected_rows, needs_shared

OBJECTIVES = {"pcvrptw": "profit", "top": "prize", "toptw": "prize"}
ROWS = expected_rows(
    "solomon", "homberger", "cvrplib", "lilim", "cordeau", "hfvrp", "vrpb", *OBJECTIVES
)
pytestmark = [
    needs_shared,
    pytest.mark.parametrize("row", ROWS, ids=lambda row: row["solution"] or row["instance"]),
]


def load(row):
    instance = read_instance(BENCHMARKS / row["instance"])
    if not row["solution"]:
        return instance, []
    return instance, read_solution(BENCHMARKS / row["solution"], instance).routes


def test_a_published_solution_has_its_published_value(row):
    instance, routes = load(row)
    assert instance.num_nodes == int(row["n_nodes"])
    assert instance.unlimited_fleet == (not row["vehicles"] or row["family"] == "toptw")
    assert instance.unlimited_fleet or instance.num_vehicles == int(row["vehicles"])

    terms = Terms(objective=OBJECTIVES.get(row["family"], "distance"))
    scale = 100 if row["family"] == "hfvrp" else 1
    rounding = row["convention"].replace("explicit", "exact")
    report = check(instance.replace(rounding=rounding), routes, terms)
    assert report.violations == []
    assert report.vehicles == int(row["routes"])
    assert report.objective / scale == pytest.approx(float(row["recomputed"]), abs=1e-6)

    if row["value_if_exact"]:
        exact = check(instance.replace(rounding="exact"), routes, terms)
        assert exact.feasible == (row["feasible_if_exact"] == "yes")
        assert exact.objective / scale == pytest.approx(float(row["value_if_exact"]), abs=1e-4)


def test_what_is_written_reads_back_the_same(row, tmp_path):
    instance, routes = load(row)
    write_instance(tmp_path / "instance", instance)
    assert read_instance(tmp_path / "instance").to_dict() == instance.to_dict()
    write_solution(tmp_path / "solution", routes, 1)
    assert read_solution(tmp_path / "solution").routes == routes
