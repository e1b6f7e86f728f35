"""Random graphs."""

from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from orzoo.coloring.instance import node_count
from orzoo.core.random import Stream
from orzoo.utils.validate import check_number

_CHUNK = 2**15  # random words made at once, so that they stay in the processor's cache


@runtime_checkable
class Generator(Protocol):
    """Draws the graphs of a whole batch at once."""

    num_nodes: int

    def draw(self, stream: Stream) -> Tensor:
        """bool [B, N, N], symmetric and with no self-loops. A row depends on its own key only.

        Args:
            stream: The random numbers of the B episodes.
        """


class ErdosRenyi:
    """G(n, p): each pair of nodes is joined with the same probability.

    Args:
        num_nodes: n.
        edge_probability: p.
    """

    def __init__(self, num_nodes: int = 20, edge_probability: float = 0.8) -> None:
        self.num_nodes = node_count(num_nodes)
        self.edge_probability = check_number("edge_probability", edge_probability, most=1.0)

    def draw(self, stream: Stream) -> Tensor:
        """A graph for each row, as bool [B, N, N].

        Args:
            stream: The random numbers of the B episodes.
        """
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
