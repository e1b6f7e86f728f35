"""What a user may pass as `instance`, turned into a list of `Graph`."""

import os
import reprlib
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor

from orzoo import benchmarks
from orzoo.coloring.formats import read_instance
from orzoo.coloring.instance import Graph
from orzoo.utils.errors import InputError
from orzoo.utils.files import is_file

_NUMBER = (Real, np.bool_)


def load(given: Any) -> list[Graph]:
    if not _is_several(given):
        return [as_graph(given)]
    if not len(given):
        raise InputError("the list of instances is empty")
    return [as_graph(one) for one in given]


def as_graph(given: Any) -> Graph:
    if isinstance(given, Graph):
        return given
    if isinstance(given, str | os.PathLike):
        return _read(given)
    if isinstance(given, list | tuple | np.ndarray | Tensor):
        return Graph(given)
    if isinstance(given, Mapping):
        keys = set(given) - {"name"}
        if keys not in ({"adj_matrix"}, {"num_nodes", "edges"}):
            raise InputError(
                "a graph as a mapping has adj_matrix, or num_nodes and edges, "
                f"not {reprlib.repr(list(given))}"
            )
        return Graph(**given) if "adj_matrix" in keys else Graph.from_edges(**given)
    if is_networkx(given):
        return Graph.from_networkx(given)
    raise InputError(
        "a graph is a DIMACS file, a benchmark's name, an adjacency matrix, a NetworkX graph, "
        f"a Graph or a mapping, not {reprlib.repr(given)}"
    )


def is_networkx(given: Any) -> bool:
    return hasattr(given, "nodes") and hasattr(given, "edges")  # NetworkX is no dependency


def is_benchmark(given: Any) -> bool:
    """A file of that name comes first."""
    return isinstance(given, str) and benchmarks.is_name(given) and not is_file(given)


def _read(given: str | os.PathLike[str]) -> Graph:
    if not is_benchmark(given):
        return read_instance(given)
    benchmark = benchmarks.lookup(str(given))
    if benchmark.format != "dimacs":
        raise InputError(f"{benchmark.name} is no graph; those are named like dimacs/queen5_5")
    graph = read_instance(benchmarks.instance_path(benchmark.name))
    graph.name = benchmark.name
    return graph


def _is_several(given: Any) -> bool:
    """A list is one matrix if its first entry is a row of numbers."""
    if isinstance(given, np.ndarray | Tensor):
        return given.ndim == 3
    if not isinstance(given, list | tuple):
        return False
    first = given[0] if given else None
    if isinstance(first, np.ndarray | Tensor):
        return first.ndim != 1
    return not isinstance(first, list | tuple) or not isinstance(first[0] if first else 0, _NUMBER)
