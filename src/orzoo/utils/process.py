"""Settings of this process: environment variables, and a Ray that talks to this machine only."""

import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from orzoo.utils.errors import require
from orzoo.utils.files import cache_folder

HOMES = ("HOME", "USERPROFILE")
NO_STATISTICS = {"RAY_USAGE_STATS_ENABLED": "0"}

# Ray reads these at import. With clusters on, on any system, it aims at a public address to find
# its own.
_PRIVATE = NO_STATISTICS | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_OBJECT_STORE = 200 * 2**20  # bytes; Ray spills to disk what does not fit


@contextmanager
def private_ray(cpus: int, extra: str, **settings: Any) -> Iterator[ModuleType]:
    """Its workers have an empty home folder, and this process's cache folder."""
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
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
