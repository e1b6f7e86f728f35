"""What cannot fit, or cannot run on a device, is refused."""

import resource
from pathlib import Path

import pytest
import torch

import orzoo
from orzoo.utils import memory

MIB = 2**20


@pytest.fixture
def system(tmp_path, monkeypatch):
    """Writes the files in which Linux tells a process of its limits."""

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(memory, "ROOT", tmp_path)
    return write


CONTAINER = {"proc/self/cgroup": "0::/", "sys/fs/cgroup/memory.max": 512 * MIB}
JOB = {
    "proc/self/cgroup": "0::/job/step",
    "sys/fs/cgroup/job/memory.max": 512 * MIB,
    "sys/fs/cgroup/job/step/memory.max": "max",
}
OLD_CONTAINER = {
    "proc/self/cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": 512 * MIB,
}


@pytest.mark.parametrize("files", [CONTAINER, JOB, OLD_CONTAINER])
def test_a_control_groups_limit_counts_less_what_is_taken(system, files):
    system(files | {"proc/self/statm": f"0 {MIB // resource.getpagesize()} 0 0 0 0 0"})
    assert memory.available() == 511 * MIB


@pytest.mark.parametrize(
    ("name", "rows"),
    [("CVRPTW", 16_000), ("Grid", 40_000), ("GraphColoring", 10**6), ("LondonDispatch", 20_000)],
)
def test_a_batch_too_large_for_a_container_is_refused(system, name, rows):
    system(CONTAINER)
    with pytest.raises(orzoo.InputError, match=r"GiB of memory, and there is 0\.50 GiB"):
        orzoo.make_batch(name, rows).reset(0)


def test_sizing_a_batch_up_changes_no_episode(system):
    plain = orzoo.make_batch("CVRP", 8000).reset(0).observation
    system(CONTAINER)
    torch.testing.assert_close(orzoo.make_batch("CVRP", 8000).reset(0).observation, plain)


@pytest.mark.parametrize(("kind", "column"), [(resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)])
def test_a_batch_too_large_for_a_ulimit_is_refused(kind, column):
    orzoo.make_batch("CVRPTW").reset(0)
    before = resource.getrlimit(kind)
    taken = int(Path("/proc/self/statm").read_text().split()[column]) * resource.getpagesize()
    resource.setrlimit(kind, (taken + 512 * MIB, before[1]))
    try:
        with pytest.raises(orzoo.InputError, match="a batch of 30,000 needs at least"):
            orzoo.make_batch("CVRPTW", 30_000)
    finally:
        resource.setrlimit(kind, before)


def test_a_failed_allocation_is_a_refusal():
    batch = orzoo.make_batch("GraphColoring")
    batch.game.reset = lambda *_: torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(orzoo.InputError, match="choose a smaller batch"):
        batch.reset(0)


def test_a_device_without_float64_is_refused(monkeypatch):
    zeros = torch.zeros

    def as_on_a_mac(*size, dtype=None, device=None):
        if dtype is torch.float64:
            raise TypeError("the MPS framework doesn't support float64")
        return zeros(*size, dtype=dtype)

    monkeypatch.setattr(torch, "zeros", as_on_a_mac)
    with pytest.raises(orzoo.InputError, match=r"cannot use the device 'mps'.*float64"):
        orzoo.make_batch("CVRP", device="mps")
