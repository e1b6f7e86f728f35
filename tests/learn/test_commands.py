import csv
import json
import signal
import subprocess
import sys

import pytest

from orzoo import learn
from orzoo.cli import main
from tests.learn.support import TINY_FLAGS

TRAIN = f"train CVRP --set num_nodes=9 {TINY_FLAGS}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def test_a_checkpoint_is_trained_run_checked_and_evaluated(capsys, folder):
    def orzoo(line):
        assert main([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    result = orzoo(f"{TRAIN} --iterations 4 --validate-every 2 --curve curve.csv")
    assert (result["checkpoint"], result["iteration"]) == ("CVRP.safetensors", 4)
    assert 0 < result["environment_share"] < 1
    rows = csv.DictReader((folder / "curve.csv").read_text().splitlines())
    assert [{k: float(v) for k, v in row.items()} for row in rows] == result["curve"]

    instance, policy = "test/servs_25_agents_25/3", "--policy CVRP.safetensors"
    one = orzoo(f"run CVRP --instance {instance} {policy}")["best"]
    best = orzoo(f"run CVRP --instance {instance} {policy} --samples 4 --symmetries")["best"]
    assert best["objective"] < one["objective"]
    (row,) = orzoo(f"eval CVRP --suite {instance} {policy} --samples 4 --symmetries")["rows"]
    assert row["objective"] == best["objective"]


def test_ctrl_c_leaves_a_checkpoint_that_resumes(capsys):
    line = f"{TRAIN} --iterations 100000 --validate-every 2 --no-compile"
    with subprocess.Popen(
        [sys.executable, "-m", "orzoo", *line.split()],
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background ignores Ctrl-C, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as child:
        next(row for row in child.stderr if row.startswith("iteration 2,"))
        child.send_signal(signal.SIGINT)
        said = child.stderr.read()
    assert (child.returncode, "Traceback" in said) == (130, False)
    reached = learn.describe("CVRP.safetensors").iteration
    assert reached >= 2
    again = said.partition("to go on: orzoo ")[2].split()
    assert "--no-compile" in again
    assert main([*again, "--iterations", str(reached + 2)]) == 0
    assert f"{reached + 2} of {reached + 2} iterations" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train Grid", "is for routing, not for Grid"),
        ("train CVRP --out taken.safetensors", "exists already"),
        ("train CVRP --out taken.safetensors --resume", "is damaged"),
        ("train CVRP --resume", "CVRP.safetensors: no such file"),
        ("train CVRP --out .", "is a folder"),
        ("train CVRP --curve taken.safetensors/curve.csv", "taken.safetensors"),
        ("train CVRP --width 20", "a multiple of 16"),
        ("train CVRP --starts 1", "starts must be an integer of at least 2"),
        ("train CVRP --minutes -1", "minutes must be"),
        ("train CVRP --device toaster", "cannot use the device"),
        ("train CVRP --set autoreset=true", "chooses autoreset itself"),
        ("train CVRP --curve CVRP.safetensors", "a file of its own"),
        (f"{TRAIN} --iterations 1 --out taken.safetensors/inside", "taken.safetensors"),
        ("run CVRP --policy taken.safetensors", "is damaged"),
        ("run CVRP --samples 3", "--samples is for --policy attention"),
        ("run CVRP --policy attention --seconds 3", "--seconds is for --policy expert"),
        ("run TOP --policy attention", "orzoo train TOP"),
    ],
)
def test_bad_input_is_one_line_and_leaves_no_file(line, cause, capsys, folder):
    (folder / "taken.safetensors").write_text("an hour's work")
    assert main(line.split()) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert cause in error
    assert [path.read_text() for path in folder.iterdir()] == ["an hour's work"]
