"""Worker processes, a build that is killed, sizes at and past the limits, and long runs."""

import gc
import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import orzoo
from orzoo.routing import read_instance
from tests.contract.support import each_family, make

WORKERS = """
import gymnasium as gym, numpy as np, torch, orzoo

def single():
    return gym.make("orzoo:orzoo/CVRPTW-v0", compile=True)

if __name__ == "__main__":
    torch.set_num_threads(2)
    torch.ones(2**22).sum()  # starts the threads that a fork would lack
    ours = gym.make_vec("orzoo/CVRPTW-v0", 2)
    theirs = gym.vector.AsyncVectorEnv([single] * 2, context="{context}")
    _, info = ours.reset(seed=0)
    theirs.reset(seed=0)
    ends = 0
    for _ in range(200):
        action = info["action_mask"].argmax(1)
        _, reward, terminated, _, info = ours.step(action)
        np.testing.assert_allclose(theirs.step(action)[1], reward, rtol=1e-5)
        ends += terminated.sum()
    theirs.close()
    print(ends)
"""


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_play_what_one_batch_does(context, tmp_path):
    (tmp_path / "workers.py").write_text(WORKERS.format(context=context))
    command = [sys.executable, tmp_path / "workers.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as parent:
        try:
            assert int(parent.communicate(timeout=300)[0]) == 18
        except subprocess.TimeoutExpired:
            os.killpg(parent.pid, signal.SIGKILL)
            raise


def test_a_build_that_is_killed_half_way_leaves_no_entry_and_holds_nobody_up(tmp_path, monkeypatch):
    killer = tmp_path / "killer"
    killer.write_text('#!/bin/sh\nwhile [ "$1" != -o ]; do shift; done\necho >"$2"; kill -9 $PPID')
    killer.chmod(0o755)
    monkeypatch.setenv("ORZOO_CACHE", str(tmp_path))
    code = "import orzoo; orzoo.make_batch('GraphColoring', compile=True).reset(0)"
    variables = {"CXX": str(killer), "TMPDIR": str(tmp_path)}
    killed = subprocess.run([sys.executable, "-c", code], env=os.environ | variables)
    assert killed.returncode == -signal.SIGKILL
    assert not list((tmp_path / "compiled").glob("*.so"))

    batch = orzoo.make_batch("GraphColoring", compile=True)
    batch.reset(0)
    assert batch.compiled
    assert batch.step([3]).observation["colors"].max() == 3


@pytest.mark.parametrize(
    "header",
    [
        "DIMENSION : 1000000000\nEDGE_WEIGHT_TYPE : EUC_2D\nNODE_COORD_SECTION\n1 0 0",
        "DIMENSION : 100000\nEDGE_WEIGHT_TYPE : EXPLICIT\nEDGE_WEIGHT_FORMAT : UPPER_ROW\n"
        "EDGE_WEIGHT_SECTION\n1 2",
        "VEHICLE\n1000000000 10\n0 0 0 0 0 9 0\n1 1 1 1 0 9 0",
        "1000000000 10 1\n0 0 0 0 0 9 0 0 0",
        "6 2 1000000000 1\n0 10",
        "6 1000000000 1 1\n0 10",
        "4 1 1000000000 1\n0 0\n0 0 0 0 0 0 0 0 9",
        "n 1000000000\nm 1\ntmax 5",
        '{"coords": [[0, 0], [1, 1]], "num_vehicles": 1000000000}',
        '{"coords": [[0, 0], [1, 1]], "demand": [0, 1e9], "capacity": 1}',
        "x,y,vehicles\n0,0,1000000000\n1,1,",
    ],
)
def test_a_header_that_claims_billions_is_refused_without_memory(header, tmp_path):
    (tmp_path / "huge").write_text(header + "\n")
    tracemalloc.start()
    try:
        with pytest.raises(orzoo.InputError, match=r"limit|from 1 to|from 3 to|has 4,999,950,000"):
            read_instance(tmp_path / "huge")
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


def test_the_largest_published_size_loads_and_steps(tmp_path):
    rows = (f"{k % 200},{k // 200},{min(k, 1)}\n" for k in range(30_001))
    (tmp_path / "stops.csv").write_text("x,y,demand\n" + "".join(rows))
    batch = orzoo.make_batch("CVRP", instance=tmp_path / "stops.csv", capacity=200)
    assert batch.reset(0).action_mask.sum() == 30_001
    assert batch.step([30_000]).reward == -150


def resident_megabytes():
    gc.collect()
    with open("/proc/self/statm") as file:  # noqa: PTH123
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


@pytest.mark.exhaustive
@pytest.mark.skipif(sys.platform != "linux", reason="reads the memory from /proc")
@each_family
def test_memory_stays_flat_over_a_long_run(name):
    size, calls = (64, 150) if name == "LondonDispatch" else (128, 1000)
    batch, used = make(name, size, autoreset=True, compile=True), []
    batch.reset(0)
    for _ in range(8):
        for _ in range(calls):
            batch.step(batch.sample_action())
        used.append(resident_megabytes())
    assert np.ptp(used[2:]) < 30, used
