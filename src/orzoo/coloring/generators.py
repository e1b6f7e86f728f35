"""Where the graph of each episode comes from: a generator, or a list that a user gave."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from orzoo.coloring.instance import Graph, node_count
from orzoo.coloring.loading import as_graph
from orzoo.core.random import Stream
from orzoo.core.sizing import PEAK_PER_HELD
from orzoo.utils.errors import InputError
from orzoo.utils.memory import check_memory
from orzoo.utils.validate import check_number

Graphs = tuple[Tensor, Tensor]  # bool [G, N, N], and each one's own number of nodes, int64 [G]

_BYTES_PER_NODE = 32  # of state and observation
_CHUNK = 2**15  # random words made at once, so that they stay in the processor's cache


@runtime_checkable
class Generator(Protocol):
    """Draws the graphs of a whole batch at once."""

    num_nodes: int

    def draw(self, stream: Stream) -> Tensor:
        """bool [B, N, N], symmetric and with no self-loops. A row depends on its own key only."""


class ErdosRenyi:
    """G(n, p): each pair of nodes is joined with the same probability."""

    def __init__(self, num_nodes: int = 20, edge_probability: float = 0.8) -> None:
        self.num_nodes = node_count(num_nodes)
        self.edge_probability = check_number("edge_probability", edge_probability, most=1.0)

    def draw(self, stream: Stream) -> Tensor:
        size = self.num_nodes
        coins = self._coins(stream, size * (size - 1) // 2)
        node = torch.arange(size, device=coins.device)
        first_pair = 1 + node * (node - 1) // 2  # of those with a lower node
        parts = []
        for block in node[:, None].split(max(1, 8 * _CHUNK // size)):
            pair = torch.where(node < block, first_pair[block] + node, first_pair + block)
            parts.append(
                coins.gather(1, (pair * (node != block)).view(1, -1).expand(len(coins), -1))
            )
        return (torch.cat(parts, 1) if parts[1:] else parts[0]).view(-1, size, size)

    def _coins(self, stream: Stream, count: int) -> Tensor:
        """bool [B, more than count]: one that never falls, for the diagonal, then the tosses."""
        # Hashing is most of the cost, so a word makes four tosses, or two if the odds are long.
        lane = torch.int16 if 0.05 <= self.edge_probability <= 0.95 else torch.int32
        span, words = torch.iinfo(lane).max + 1, -(-count * lane.itemsize // 8)
        limit, chunk = round(self.edge_probability * span), max(8, _CHUNK // len(stream.key))
        parts = [torch.zeros_like(stream.key, dtype=torch.bool)[:, None]]
        for first in range(0, words, chunk):
            counter = torch.arange(first, min(first + chunk, words), device=stream.key.device)
            parts.append((stream.bits("edges", counter).view(lane) & (span - 1)) <= limit - 1)
        return torch.cat(parts, 1)


class Batched:
    """A `Generator`. A user's own is not trusted, since compiled code checks nothing."""

    def __init__(self, generator: Generator, from_user: bool = True) -> None:
        self.num_nodes, self._generator = node_count(generator.num_nodes), generator
        self.user_code = (generator.draw,) if from_user else ()

    def __call__(self, stream: Stream) -> Graphs:
        size = self.num_nodes
        if stream.key.is_cpu:  # a GPU refuses by itself
            _make_sure_of_room(len(stream.key), size)
        drawn, shape = self._generator.draw(stream), [len(stream.key), size, size]
        if type(self._generator) is not ErdosRenyi:
            is_flags = isinstance(drawn, Tensor) and drawn.dtype == torch.bool
            if not is_flags or list(drawn.shape) != shape:
                raise InputError(f"the generator must draw a bool tensor of shape {shape}")
            if not drawn.equal(drawn.mT) or drawn.diagonal(0, 1, 2).any():
                raise InputError("the generator must draw symmetric matrices with no self-loops")
        return drawn.to(stream.key.device).contiguous(), torch.full_like(stream.key, size)


class OneByOne:
    """A function from a NumPy random generator to a graph in any form, called for each row."""

    def __init__(self, make: Callable[[np.random.Generator], Any], num_nodes: int | None) -> None:
        self._make, self.user_code = make, (make,)
        self.num_nodes = self._graph(0).num_nodes if num_nodes is None else node_count(num_nodes)

    def __call__(self, stream: Stream) -> Graphs:
        _make_sure_of_room(len(stream.key), self.num_nodes)
        graphs = [self._graph(key) for key in stream.key.tolist()]
        if (size := max(graph.num_nodes for graph in graphs)) > self.num_nodes:
            raise InputError(
                f"the generator made a graph of {size} nodes, but there is room for "
                f"{self.num_nodes}; set num_nodes to the most that it makes"
            )
        return stacked(graphs, self.num_nodes, stream.key.device)

    def _graph(self, key: int) -> Graph:
        return as_graph(self._make(np.random.default_rng(key % 2**64)))


class Given:
    """Each row goes through the list in order, from where its stream begins."""

    def __init__(self, graphs: Sequence[Graph]) -> None:
        self.graphs, self.num_nodes = graphs, max(graph.num_nodes for graph in graphs)

    def index(self, stream: Stream) -> Tensor:
        return stream.place(len(self.graphs))


Source = Batched | OneByOne | Given


def stacked(graphs: Sequence[Graph], size: int, device: torch.device) -> Graphs:
    """Smaller graphs are filled up with lone nodes, which never get a turn."""
    _make_sure_of_room(len(graphs), size)
    matrices = np.zeros((len(graphs), size, size), bool)
    for matrix, graph in zip(matrices, graphs, strict=True):
        matrix[: graph.num_nodes, : graph.num_nodes] = graph.adj_matrix
    sizes = [graph.num_nodes for graph in graphs]
    return torch.from_numpy(matrices).to(device), torch.tensor(sizes, device=device)


def _make_sure_of_room(graphs: int, size: int) -> None:
    """The runner counts only the observations, and a local view is far smaller than its graph."""
    what = f"{graphs:,} graphs of {size:,} nodes"
    check_memory(f"holding {what}", graphs * size**2)
    check_memory(f"playing {what}", PEAK_PER_HELD * graphs * size * (size + _BYTES_PER_NODE))
