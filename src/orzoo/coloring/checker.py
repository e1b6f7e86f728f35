"""The judge of a colouring, in plain Python. It shares no code with the masks."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from orzoo.coloring.instance import Graph
from orzoo.core.errors import InputError


@dataclass(frozen=True)
class Report:
    num_colors: int  # distinct ones
    uncolored: list[int]  # nodes
    conflicts: list[tuple[int, int]]  # edges whose ends share a colour

    @property
    def feasible(self) -> bool:
        return not self.uncolored and not self.conflicts


def check(graph: Graph, colors: Iterable[Any]) -> Report:
    """Colours are any whole numbers from 0. A node with -1, or past the list's end, has none."""
    colors = list(colors.tolist() if hasattr(colors, "tolist") else colors)
    if len(colors) > graph.num_nodes:
        raise InputError(f"there are {len(colors)} colours for only {graph.num_nodes} nodes")
    for node, color in enumerate(colors):
        if not isinstance(color, Integral) or int(color) < -1:
            raise InputError(f"node {node} has the colour {color!r}; colours are whole numbers")
    given = {node: color for node, color in enumerate(colors) if color != -1}
    return Report(
        len(set(given.values())),
        [node for node in range(graph.num_nodes) if node not in given],
        [(u, v) for u, v in graph.edges() if u in given and given[u] == given.get(v)],
    )
