"""`orzoo run`, `check`, `eval` and `list` on graphs."""

import json
from pathlib import Path

import pytest

from orzoo import benchmarks
from orzoo.cli import main
from orzoo.coloring.references import FEWEST
from tests.support import BENCHMARKS, expected_rows, needs_shared


@pytest.fixture
def orzoo(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder that holds a ring of five nodes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORZOO_CACHE", str(tmp_path / "cache"))
    Path("ring.txt").write_text("p edge 5 5\ne 1 2\ne 2 3\ne 3 4\ne 4 5\ne 5 1\n")

    def run(*words):
        status = main([*map(str, words), "--json"])
        said = capsys.readouterr()
        return status, json.loads(said.out) if said.out else said.err

    return run


def test_a_saved_colouring_passes_the_check_and_serves_as_the_best_known(orzoo):
    words = "run graphcoloring --instance ring.txt --policy expert --save ring.colours"
    status, played = orzoo(*words.split(), "--render", "ring.gif")
    assert (status, played["best"]["num_colors"], played["mean"]["return"]) == (0, 3, -3)
    assert Path("ring.gif").read_bytes().startswith(b"GIF")
    status, verdict = orzoo("check", "ring.txt", "ring.colours")
    assert (status, verdict["replayed"], verdict["objective"]) == (0, True, 3)
    (row,) = orzoo("eval", "GraphColoring", "--suite", ".")[1]["rows"]
    assert (row["instance"], row["best_known"], row["gap_percent"]) == ("ring", 3, 0)


@pytest.mark.parametrize(
    ("colors", "violations"),
    [
        ("10 20 10 20 99", []),
        ("0 1 0 1 0", ["nodes 1 and 5 are neighbours, and both have colour 0"]),
        ("0 -1 0 1", ["node 2 has no colour", "node 5 has no colour"]),
    ],
)
def test_check_names_what_is_wrong(orzoo, colors, violations):
    Path("colours").write_text(colors)
    status, verdict = orzoo("check", "ring.txt", "colours", "--set", "order=saturation")
    assert (status, verdict["violations"]) == (int(bool(violations)), violations)
    assert verdict["feasible"] == verdict["replayed"] == (not violations)


def test_bad_files_exit_with_one_line(orzoo):
    Path("colours").write_text("0 1 0 1 2 0")
    refusal = "orzoo: colours: there are 6 colours for only 5 nodes\n"
    assert orzoo("check", "ring.txt", "colours") == (2, refusal)
    Path("bad.txt").write_text("p edge 2 1\ne 1 3\n")
    refusal = "orzoo: bad.txt, line 2: a node must be an integer from 1 to 2, not '3'\n"
    assert orzoo("check", "bad.txt", "colours") == (2, refusal)
    assert orzoo("run", "GraphColoring", "--instance", "bad.txt") == (2, refusal)


def test_list_states_the_defaults(orzoo):
    options = orzoo("list", "GraphColoring")[1]["options"]
    stated = {"num_nodes": 20, "edge_probability": 0.8, "order": "index", "max_cycles": 20}
    assert options.items() >= (stated | {"reward": "sparse", "on_illegal": "terminate"}).items()


def test_every_benchmark_has_a_best_known():
    assert {f"dimacs/{name}" for name in FEWEST} == set(benchmarks.names("dimacs"))


@needs_shared
@pytest.mark.parametrize("row", expected_rows("dimacs"), ids=lambda row: row["instance"])
def test_optimal_colourings_replay_by_name(orzoo, row):
    name = row["instance"].removesuffix(".col")
    assert orzoo("fetch", name, "--from", BENCHMARKS / "dimacs")[0] == 0
    status, verdict = orzoo("check", name, BENCHMARKS / row["solution"])
    assert (status, verdict["objective"]) == (0, int(row["published"]))
    assert FEWEST[name.partition("/")[2]] == int(row["published"])


@needs_shared
def test_eval_knows_a_benchmark_by_name_and_by_file(orzoo):
    orzoo("fetch", "dimacs/queen6_6", "--from", BENCHMARKS / "dimacs")
    suites = ("--suite", "dimacs/queen6_6", "--suite", BENCHMARKS / "dimacs/queen6_6.col")
    rows = orzoo("eval", "GraphColoring", *suites)[1]["rows"]
    assert [(row["num_colors"], row["best_known"]) for row in rows] == [(9, 7)] * 2
