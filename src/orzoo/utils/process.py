"""Settings of this process: threads, forks, malloc, environment variables and a private Ray."""

import gc
import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from orzoo.utils.errors import require
from orzoo.utils.files import cache_folder

HOMES = ("HOME", "USERPROFILE")
NO_STATISTICS = {"RAY_USAGE_STATS_ENABLED": "0"}

# Ray reads these at import. With clusters on, on any system, it aims at a public address to find
# its own.
_PRIVATE = NO_STATISTICS | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_OBJECT_STORE = 200 * 2**20  # bytes; Ray spills to disk what does not fit


def survive_forks() -> None:
    """A forked process inherits OpenMP's pool without its threads, and would wait for ever."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


@cache
def keep_memory() -> None:
    """Stop glibc from handing each step's tensors back to the system, only to fault them in again.

    It raises its limit for that to the largest block freed so far. The block is never touched.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector, which many short-lived objects would send through all others."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def private_ray(cpus: int, extra: str, **settings: Any) -> Iterator[ModuleType]:
    """Run a Ray that talks to this machine only.

    Its workers have an empty home folder, and this process's cache folder.

    Args:
        cpus: How many processors it may use.
        extra: The extra of orzoo to suggest if Ray is not installed.
        **settings: Further arguments of `ray.init`.
    """
    with tempfile.TemporaryDirectory() as empty:
        # Without this file in its home, Ray asks cloud metadata services, statistics or not.
        Path(empty, "ray_bootstrap_config.yaml").write_text("{}")
        kept = {"PYTHONUSERBASE": site.getuserbase(), "ORZOO_CACHE": str(cache_folder())}
        with variables(**_PRIVATE):
            ray = require("ray", extra)
        try:
            with variables(**_PRIVATE, **kept, **dict.fromkeys(HOMES, empty)):
                ray.init(
                    address="local",
                    _node_ip_address="127.0.0.1",
                    include_dashboard=False,
                    num_cpus=cpus,
                    num_gpus=0,
                    resources={"TPU": 0},  # or it may ask a metadata service about those too
                    object_store_memory=_OBJECT_STORE,
                    **settings,
                )
            yield ray
        finally:
            ray.shutdown()


@contextmanager
def variables(**values: str) -> Iterator[None]:
    """Set environment variables for the length of a block."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
