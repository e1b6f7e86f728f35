"""What a user may pass as `instance`, turned into a list of `Instance`."""

import os
import zlib
from collections.abc import Mapping
from typing import Any

import torch

from orzoo import benchmarks
from orzoo.core.instances import is_benchmark, load_all
from orzoo.core.tensors import Tensors
from orzoo.routing.formats.degrees import doubt_degrees
from orzoo.routing.formats.instances import read_instance, refuse_stop_options
from orzoo.routing.instance import Instance
from orzoo.routing.problems import PROBLEMS, Problem
from orzoo.routing.sources import generate, held_out
from orzoo.routing.table import instance_at
from orzoo.utils.errors import InputError
from orzoo.utils.files import expanded
from orzoo.utils.validate import one_of

SET_SIZE = 64
# Customers and vehicles.
_SIZES = {f"servs_{n}_agents_{k}": (n, k) for n, k in ((25, 10), (25, 25), (50, 25), (100, 25))}
FIXED_SETS = tuple(f"{split}/{size}" for split in ("validation", "test") for size in _SIZES)


def is_fixed_set(given: Any) -> bool:
    """Whether `given` names a validation or test set, or one instance of it."""
    prefixes = ("validation/servs_", "test/servs_")
    return isinstance(given, str) and given.lower().startswith(prefixes)


def load(
    given: Any, problem: Problem, format: str | None = None, **stop_options: Any
) -> list[Instance]:
    """The instances that a value of the option `instance` stands for.

    Args:
        given: A path, a name, an `Instance`, a mapping of its fields, or a list of these.
        problem: Makes the fixed sets.
        format: The layout of files; by default it is recognised.
        **stop_options: For a CSV of stops.
    """
    return load_all(given, lambda one: _load(one, problem, format, stop_options))


def _load(
    given: Any, problem: Problem, format: str | None, stop_options: dict[str, Any]
) -> list[Instance]:
    if is_fixed_set(given):
        refuse_stop_options(stop_options.keys() - problem.generator_options())
        return _fixed_set(str(given).lower(), problem)
    if isinstance(given, str | os.PathLike) and not is_benchmark(given):
        return [read_instance(expanded(given), format, **stop_options)]
    refuse_stop_options(stop_options)
    if isinstance(given, Instance):
        return [given]
    if isinstance(given, Mapping):
        instance = Instance.from_dict(dict(item for item in given.items() if item != ("format", 1)))
        if instance.distance is None:
            doubt_degrees(instance.name, instance.coords)
        return [instance]
    if not isinstance(given, str):
        raise InputError(
            f"an instance is a path, a benchmark's name, an Instance or a mapping, not {given!r}"
        )
    benchmark = benchmarks.lookup(given)
    instance = read_instance(benchmarks.instance_path(benchmark.name), format)
    return [instance.replace(name=benchmark.name, rounding=benchmark.rounding or instance.rounding)]


def load_one(given: Any) -> Instance:
    """As `load`, where no problem is at hand to make a fixed set."""
    if isinstance(given, list | tuple) or is_fixed_set(given):
        raise InputError("expected one instance, not a set of them; a batch has `instance(row)`")
    return given if isinstance(given, Instance) else load(given, PROBLEMS["CVRP"])[0]


def _fixed_set(name: str, problem: Problem) -> list[Instance]:
    split, size, *member = name.split("/", 2)
    name = one_of("fixed set", f"{split}/{size}", FIXED_SETS)
    customers, vehicles = _SIZES[size]
    if "pickup_of" in problem.reads():
        customers -= customers % 2
    depots = problem.options().get("num_depots", 1)
    sizes = {"num_nodes": depots + customers, "num_agents": -(-vehicles // depots)}
    stream = held_out(zlib.crc32(name.encode()), SET_SIZE, torch.device("cpu"))
    table = Tensors(**generate(problem.configured(sizes).parts(), stream))
    rows = [str(row) for row in range(SET_SIZE)]
    if member and member[0] not in rows:
        raise InputError(f"{name} has the instances 0 to {SET_SIZE - 1}, not {member[0]!r}")
    return [instance_at(table, int(row), name=f"{name}/{row}") for row in member or rows]
