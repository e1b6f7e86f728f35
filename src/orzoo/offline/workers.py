"""Building shards, here or on Ray's workers. Workers send their files back, and write nothing."""

import itertools
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from orzoo.offline.recipe import Recipe
from orzoo.offline.shards import Name, Shard
from orzoo.utils.errors import InputError
from orzoo.utils.process import HOMES, private_ray, variables

Job = tuple[range, Shard | None]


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
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        yield ray, {}
        return
    with private_ray(workers, "ray", logging_level="error", log_to_driver=False) as ray:
        yield ray, dict.fromkeys(HOMES, str(Path.home()))
