"""A graph to colour, and the forms in which a user may hold one."""

import reprlib
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor

from orzoo.utils.errors import InputError
from orzoo.utils.validate import check_int

MAX_NODES = 10_000  # the adjacency matrix is dense, and takes 100 MB at this size


def node_count(value: Any) -> int:
    if check_int("num_nodes", value) > MAX_NODES:
        raise InputError(f"a graph has at most {MAX_NODES:,} nodes, not {value:,}")
    return int(value)


def node_labels(graph: Any) -> list[Any]:
    """A NetworkX graph's labels by node: 0 to n - 1 if it has those, else as in `graph.nodes`."""
    labels = list(graph.nodes)
    numbers = list(range(len(labels)))
    return numbers if set(labels) == set(numbers) else labels


class Graph:
    """An undirected graph on the nodes 0 to `num_nodes` - 1. Self-loops are dropped.

    Args:
        adj_matrix: Square and symmetric, of 0 and 1: an array, a tensor or lists.
        name: Shown in results and pictures.
    """

    def __init__(self, adj_matrix: Any, name: str = "") -> None:
        self.name = name
        self.adj_matrix = _checked(adj_matrix)  # bool [N, N], read-only
        np.fill_diagonal(self.adj_matrix, False)
        self.adj_matrix.flags.writeable = False

    @classmethod
    def from_edges(cls, num_nodes: int, edges: Iterable[Any], name: str = "") -> "Graph":
        """Make a graph from its edges.

        Args:
            num_nodes: How many nodes it has.
            edges: Pairs of nodes. One may be listed again, in either direction.
            name: Shown in results and pictures.
        """
        size = node_count(num_nodes)
        if not isinstance(edges, Iterable):
            raise InputError(f"edges must be a list of pairs of nodes, not {reprlib.repr(edges)}")
        matrix = np.zeros((size, size), bool)
        for place, edge in enumerate(edges.tolist() if hasattr(edges, "tolist") else edges):
            ends = list(edge) if isinstance(edge, Iterable) else []
            if len(ends) != 2 or not all(isinstance(end, Integral) for end in ends):
                raise InputError(f"edge {place} must be a pair of nodes, not {reprlib.repr(edge)}")
            for end in ends:
                if not 0 <= end < size:
                    raise InputError(
                        f"edge {place} ({ends[0]}, {ends[1]}): node {end} does not exist; "
                        f"the nodes are 0 to {size - 1}"
                    )
            first, second = map(int, ends)
            matrix[first, second] = matrix[second, first] = True
        return cls(matrix, name)

    @classmethod
    def from_networkx(cls, graph: Any) -> "Graph":
        """Make a graph from one of NetworkX. An edge's direction is ignored.

        Args:
            graph: Labels 0 to n - 1 are kept. Any others are numbered as in `graph.nodes`.
        """
        number = {label: place for place, label in enumerate(node_labels(graph))}
        edges = ((number[first], number[second]) for first, second in graph.edges())
        return cls.from_edges(len(number), edges, str(graph.name))

    @property
    def num_nodes(self) -> int:
        return len(self.adj_matrix)

    @property
    def num_edges(self) -> int:
        return int(np.count_nonzero(self.adj_matrix)) // 2

    def edges(self) -> Iterator[tuple[int, int]]:
        """Each edge once, lower node first, in order."""
        for node, row in enumerate(self.adj_matrix):
            for other in (np.flatnonzero(row[node:]) + node).tolist():
                yield node, other

    def __repr__(self) -> str:
        return f"<Graph {self.name!r}: {self.num_nodes} nodes, {self.num_edges} edges>"


def _checked(given: Any) -> np.ndarray:
    """A fresh bool copy."""
    if isinstance(given, list | tuple):
        for row, values in enumerate(given):
            if np.ndim(np.asarray(values, object)) != 1 or len(values) != len(given):
                raise InputError(
                    f"row {row} of the adjacency matrix must have {len(given)} entries, "
                    f"one for each row, but it is {reprlib.repr(values)}"
                )
    try:
        matrix = given.numpy(force=True) if isinstance(given, Tensor) else np.asarray(given)
    except ValueError:
        matrix = np.asarray(None)
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"an adjacency matrix holds 0 and 1, unlike {reprlib.repr(given)}")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"an adjacency matrix is square, not of shape {list(matrix.shape)}")
    node_count(len(matrix))
    flags = np.array(matrix, bool, order="C")
    for other, cause in ((matrix, "it holds only 0 and 1"), (flags.T, "it must be symmetric")):
        if (wrong := flags != other).any():
            row, column = divmod(int(wrong.argmax()), len(flags))
            raise InputError(
                f"the adjacency matrix has {matrix[row, column]} in row {row}, column {column}, "
                f"and {matrix[column, row]} in row {column}, column {row}; {cause}"
            )
    return flags
