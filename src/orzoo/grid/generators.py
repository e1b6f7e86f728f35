"""Random maps in four styles, and random starts and goals. Each is drawn for a whole batch."""

from collections.abc import Callable

import numpy as np

from orzoo.core.random import Stream
from orzoo.grid.distances import merge


def uniform(stream: Stream, label: str, *shape: int) -> np.ndarray:
    return stream.uniform(label, *shape).cpu().numpy()


def scattered(stream: Stream, height: int, width: int, density: float) -> np.ndarray:
    """Each cell is a wall by chance. Like the other styles, it gives bool [B, H, W]."""
    return uniform(stream, "walls", height, width) < density


def rooms(stream: Stream, height: int, width: int, density: float) -> np.ndarray:
    """Square rooms, all connected. `density` is the share of the spare doors that stay shut."""
    return _lattice(stream, height, width, 5 if min(height, width) >= 16 else 3, density)


def maze(stream: Stream, height: int, width: int, density: float) -> np.ndarray:
    """Corridors one cell wide. At `density` 1 there is only one way between two places."""
    return _lattice(stream, height, width, 1, density)


def warehouse(stream: Stream, height: int, width: int, density: float) -> np.ndarray:
    """Shelves of a random length between aisles. `density` is the share of them that stand."""
    drawn = uniform(stream, "layout", 4, 1).transpose(1, 0, 2)
    length, aisle, top, left = (drawn * np.reshape([6, 2, 2, 3], (4, 1, 1))).astype(int) + 1
    row_on, row = _stripes(height, top, 2, aisle)
    column_on, column = _stripes(width, left, length + 2, aisle)
    stands = uniform(stream, "shelves", height // 3 + 1, width // 4 + 1) < density
    chosen = stands[np.arange(len(stands))[:, None, None], row[:, :, None], column[:, None]]
    return row_on[:, :, None] & column_on[:, None] & chosen


# Each style, with its default density.
STYLES: dict[str, tuple[Callable[[Stream, int, int, float], np.ndarray], float]] = {
    "scattered": (scattered, 0.3),
    "rooms": (rooms, 0.4),
    "maze": (maze, 0.8),
    "warehouse": (warehouse, 1.0),
}


def _stripes(
    size: int, margin: np.ndarray, length: np.ndarray | int, gap: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis, [B, size]: whether a cell lies on a shelf, and on which."""
    number, within = np.divmod(np.arange(size) - margin, length + gap)
    on = (number >= 0) & (within < length) & (np.arange(size) < size - margin)
    return on, number.clip(0)


def _lattice(stream: Stream, height: int, width: int, side: int, shut: float) -> np.ndarray:
    """Rooms of `side` cells, joined by the doors of a random spanning tree and by some more."""
    period = side + 1
    down, across = -(-height // period), -(-width // period)
    row, column = np.divmod(np.arange(down * across), across)
    right, below = np.flatnonzero(column < across - 1), np.flatnonzero(row < down - 1)
    first, second = np.concatenate([right, below]), np.concatenate([right + 1, below + across])
    weight, spare, along = uniform(stream, "doors", 3, len(first)).transpose(1, 0, 2)
    batch, door = np.nonzero(_spanning(first, second, weight, down * across) | (spare >= shut))

    walls = np.zeros((len(weight), height, width), bool)
    # No wall runs along the map's edge: the last rooms take what is left over.
    walls[:, side : (down - 1) * period : period] = True
    walls[:, :, side : (across - 1) * period : period] = True
    top, left, along = row[first[door]] * period, column[first[door]] * period, along[batch, door]
    sideways = door < len(right)
    y = np.where(sideways, along * np.minimum(side, height - top), side).astype(int)
    x = np.where(sideways, side, along * np.minimum(side, width - left)).astype(int)
    walls[batch, top + y, left + x] = False
    return walls


def _spanning(first: np.ndarray, second: np.ndarray, weight: np.ndarray, nodes: int) -> np.ndarray:
    """bool [B, E]: the edges of each row's minimum spanning tree, by Boruvka's method."""
    shift = np.arange(len(weight))[:, None] * nodes
    order = np.argsort(weight, 1, kind="stable")
    ends = np.stack([(first[order] + shift).ravel(), (second[order] + shift).ravel()])
    leader, edges = np.arange(len(weight) * nodes), np.arange(weight.size)
    taken = np.zeros(weight.size + 1, bool)  # the last stands for no edge
    while len(edges := edges[np.not_equal(*leader[ends[:, edges]])]):
        lightest = np.full(len(leader), weight.size)
        for end in ends[:, edges]:
            np.minimum.at(lightest, leader[end], edges)
        taken[lightest] = True
        leader = merge(leader, *ends[:, edges[taken[edges]]])
    tree = np.zeros(weight.shape, bool)
    np.put_along_axis(tree, order, taken[:-1].reshape(weight.shape), 1)
    return tree


def distinct(
    stream: Stream, label: str, count: int, among: np.ndarray, unlike: np.ndarray | None = None
) -> np.ndarray:
    """[B, count] different numbers below `among` [B], each not that of `unlike` if it can be.

    It is the start of a Fisher-Yates shuffle. Only what has moved is written down, so the time
    does not grow with the map.
    """
    chance, again = uniform(stream, label, 2, count).transpose(1, 2, 0)
    rows, chosen = np.arange(len(among)), np.empty((len(among), count), np.int64)
    moved = np.zeros((len(among), among.max()), np.int32)
    for k in range(count):
        left = among - k
        place = (chance[k] * left).astype(int)
        if unlike is not None:
            clash = k + place + moved[rows, k + place] == unlike[:, k]
            place = (place + clash * (1 + again[k] * (left - 1)).astype(int)) % left
        place += k
        chosen[:, k] = place + moved[rows, place]
        moved[rows, place] = k + moved[:, k] - place
    return chosen
