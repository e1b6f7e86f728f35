"""Building shards, here or on Ray's workers. Workers send their files back, and write nothing."""

import itertools
import site
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from orzoo.core.errors import InputError, require
from orzoo.core.files import cache_folder
from orzoo.offline.environ import variables
from orzoo.offline.recipe import Recipe
from orzoo.offline.shards import Name, Shard

Job = tuple[range, Shard | None]

# Ray reads these at import. With clusters on, it aims at a public address to find its own.
_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_HOMES = ("HOME", "USERPROFILE")
_OBJECT_STORE = 200 * 2**20  # bytes; Ray spills to disk what does not fit


def spread(recipe: Recipe, jobs: Iterable[Job], workers: int) -> Iterator[tuple[Name, bytes]]:
    """Each job's file, as it is finished. Ray is not started for nothing."""
    jobs = iter(jobs)
    if not workers:
        yield from itertools.starmap(recipe.build, jobs)
    elif first := next(jobs, None):
        with _cluster(workers) as (ray, home):
            yield from _on_ray(ray, home, recipe, itertools.chain([first], jobs), workers)


def _on_ray(
    ray: Any, home: dict[str, str], recipe: Recipe, jobs: Iterator[Job], workers: int
) -> Iterator[tuple[Name, bytes]]:
    build, shared, running = ray.remote(_build), ray.put(recipe), list[Any]()
    while True:
        for job in itertools.islice(jobs, workers - len(running)):
            running.append(build.remote(shared, job, home))
        if not running:
            return
        (finished,), running = ray.wait(running)
        if isinstance(result := ray.get(finished), InputError):
            raise result
        yield result


def _build(recipe: Recipe, job: Job, home: dict[str, str]) -> tuple[Name, bytes] | InputError:
    torch.set_num_threads(1)
    try:
        with variables(**home):
            return recipe.build(*job)
    except InputError as error:  # raised, it would come back with a traceback for its message
        return error


@contextmanager
def _cluster(workers: int) -> Iterator[tuple[Any, dict[str, str]]]:
    """The user's own, if `ray.init` was called; else one that talks to this machine only."""
    with variables(**_PRIVATE):
        ray = require("ray", "ray")
    if ray.is_initialized():
        yield ray, {}
        return
    home = dict.fromkeys(_HOMES, str(Path.home())) | {"ORZOO_CACHE": str(cache_folder())}
    with tempfile.TemporaryDirectory() as empty:
        # Without this file in its home, Ray asks cloud metadata services, statistics or not.
        Path(empty, "ray_bootstrap_config.yaml").write_text("{}")
        lent = dict.fromkeys(_HOMES, empty) | {"PYTHONUSERBASE": site.getuserbase()}
        try:
            with variables(**_PRIVATE, **lent):
                ray.init(
                    address="local",
                    _node_ip_address="127.0.0.1",
                    include_dashboard=False,
                    num_cpus=workers,
                    num_gpus=0,
                    resources={"TPU": 0},
                    object_store_memory=_OBJECT_STORE,
                    logging_level="error",
                    log_to_driver=False,
                )
            yield ray, home
        finally:
            ray.shutdown()
