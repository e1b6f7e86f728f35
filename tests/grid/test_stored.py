"""A plan that an earlier orzoo wrote must always open."""

import pytest

import orzoo
from orzoo.grid import Instance, read_plan
from orzoo.grid.plans import write_plan
from orzoo.grid.validation import validate
from tests.support import ROOT

PLAN = ROOT / "tests" / "stored" / "grid-plan-v1.json"


def test_a_plan_of_version_1(tmp_path):
    plan, rows = read_plan(PLAN), ("0000", "0101", "0001", "1000")
    assert plan == [
        [(0, 0), (0, 1), (0, 2), (0, 3), (0, 3)],
        [(0, 2), (1, 2), (2, 2), (2, 1), (2, 0)],
    ]
    assert plan.instance == Instance(rows, ((0, 0), (0, 2)), ((0, 3), (2, 0)), "stay", "priority")
    verdict = validate("random", PLAN, None, {})
    assert (verdict.feasible, verdict.replayed, verdict.objective) == (True, True, 7)
    write_plan(tmp_path / "again.json", plan)
    assert (tmp_path / "again.json").read_text() == PLAN.read_text()


def test_a_newer_plan_is_refused(tmp_path):
    (tmp_path / "new.json").write_text(PLAN.read_text().replace('"version":1', '"version":2'))
    with pytest.raises(orzoo.InputError, match="has version 2, and this orzoo reads version 1"):
        read_plan(tmp_path / "new.json")
