"""Scenarios are played, and solvers' logs judged, as the benchmark defines them."""

from pathlib import Path

import pytest

import orzoo
from orzoo import benchmarks
from tests.support import BENCHMARKS, needs_shared

LOG = "agents=1\nmap_file=a.map\nsolved=1\nstarts=(0,0),\ngoals=(3,0),\nsolution=\n"
STEPS = [f"{time}:({time},0),\n" for time in range(4)]


@pytest.fixture(autouse=True)
def _files(command):
    Path("a.map").write_text("....\n....\n")
    Path("a-random-1.scen").write_text("0 a.map 4 2 0 0 1 0 1\n0 a.map 4 2 3 0 0 0 3\n")


def on_goal(**options):
    return orzoo.make_batch("Grid", num_agents=2, **options).spec.about["on_goal"]


@pytest.mark.parametrize(
    "options",
    [
        {"obstacle_map": "a-random-1.scen"},
        {"obstacle_map": "a.map", "scenario": 1},
        {"obstacle_map": ["....", "...."], "scenario": "a-random-1.scen"},
    ],
)
def test_in_a_scenario_agents_stay_unless_told_otherwise(options):
    assert on_goal(**options) == "stay"
    assert on_goal(**options, on_goal="finish") == "finish"
    assert on_goal(**options, disappear_on_goal=True) == "finish"


def test_elsewhere_they_leave():
    assert {on_goal(), on_goal(obstacle_map="a.map"), on_goal(obstacle_map="8x8")} == {"finish"}


@needs_shared
def test_a_benchmarks_plan_has_no_conflict_under_its_rule(command, monkeypatch):
    monkeypatch.setenv("ORZOO_CACHE", "cache")
    benchmarks.fetch_from(BENCHMARKS / "movingai")
    name = "movingai/random-32-32-10"
    assert on_goal(obstacle_map=name, scenario="random") == "stay"
    settings = "--set num_agents=30 --policy expert --iterations 1"
    command(f"run Grid --instance {name} {settings} --save p")
    assert command(f"check {name} p --set on_goal=stay --json").result["violations"] == []


@pytest.mark.parametrize(
    ("steps", "violations"),
    [
        (STEPS, []),
        (STEPS[:2], ["unfinished: agent_0 ends at (0, 1), not (0, 3)"]),
        (["0:(3,0),\n"], ["start: agent_0 starts at (0, 3), not (0, 0)"]),
    ],
)
def test_a_log_is_judged_by_its_own_starts_and_goals(command, steps, violations):
    Path("log").write_text(LOG + "".join(steps))
    verdict = command("check a.map log --json", status=len(violations)).result
    assert verdict["violations"] == violations


def test_a_scenario_comes_before_the_logs_tasks(command):
    Path("log").write_text(LOG + "".join(STEPS))
    assert "made for other tasks" in command("check a-random-1.scen log", status=1).out


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("(3,0),", "(3,0),(2,0),", "line 5: 2 goals like (2,3), but 1 path(s)"),
        ("(3,0),", "(3,", "line 5: 0 goals"),
        ("solution=", "goals=(1,0)", "line 6: the goals are given twice"),
    ],
)
def test_damaged_tasks_are_refused(command, old, new, cause):
    Path("log").write_text(LOG.replace(old, new) + "".join(STEPS))
    assert cause in command("check a.map log", status=2).err
