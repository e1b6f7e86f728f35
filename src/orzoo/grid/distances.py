"""Connected regions and shortest distances, for many maps at once.

Maps are bordered and flat, [T, size] (see `Board`), so that a search never leaves its own.
"""

import numpy as np

from orzoo.grid.board import Board
from orzoo.utils.errors import InputError

_UNSEEN, _WALL = -1, -2
_CELLS_AT_ONCE = 2**22  # which bounds the memory that a search works in
_MOST_ENTRIES = 2**31


def merge(leader: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Union-find: each item's lowest companion, once the pairs (left, right) are joined."""
    leader = leader.copy()
    while (apart := leader[left] != leader[right]).any():
        left, right = leader[left[apart]], leader[right[apart]]
        np.minimum.at(leader, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(above := leader[leader], leader):
            leader = above
    return leader


def regions(board: Board, walls: np.ndarray) -> np.ndarray:
    """[T, size]: 0 at walls, and elsewhere a number that only connected cells share."""
    free = (walls == 0).ravel()
    run = np.cumsum(free & ~np.roll(free, 1))  # of free cells along a row
    upper = np.flatnonzero(free[: -board.stride] & free[board.stride :])
    leader = merge(np.arange(run[-1] + 1), run[upper], run[upper + board.stride])
    return (leader[run] * free).reshape(walls.shape)


def distance_tables(
    board: Board, walls: np.ndarray, maps: np.ndarray, goals: np.ndarray
) -> np.ndarray:
    """[K, size]: the moves from each cell to `goals[k]` on `walls[maps[k]]`; below 0 if no way."""
    if len(goals) * board.size > _MOST_ENTRIES:
        raise InputError(
            f"the distance tables of {len(goals):,} agents on a {board.height}x{board.width} map "
            "would take over 4 GB; use fewer agents or a smaller batch"
        )
    tables = np.empty((len(goals), board.size), np.int16)
    for part in in_parts(board, len(goals)):
        found = _spread(board, walls[maps[part]], goals[part])
        tables = tables.astype(np.promote_types(tables.dtype, found.dtype), copy=False)
        tables[part] = found
    return tables


def distances(
    board: Board, walls: np.ndarray, maps: np.ndarray, starts: np.ndarray, goals: np.ndarray
) -> np.ndarray:
    """[K]: the moves from `starts[k]` to `goals[k]` on `walls[maps[k]]`."""
    tasks = (maps * board.size + starts) * board.size + goals
    _, first, copies = np.unique(tasks, return_index=True, return_inverse=True)
    lengths = np.zeros(len(first), np.int64)
    for part in in_parts(board, len(first)):
        some = first[part]
        found = _spread(board, walls[maps[some]], goals[some], starts[some])
        lengths[part] = found[np.arange(len(some)), starts[some]]
    return lengths[copies]


def in_parts(board: Board, count: int) -> list[slice]:
    """Slices of `count` boards, to work on one after the other."""
    size = max(1, _CELLS_AT_ONCE // board.size)
    return [slice(first, first + size) for first in range(0, count, size)]


def _spread(
    board: Board, walls: np.ndarray, sources: np.ndarray, until: np.ndarray | None = None
) -> np.ndarray:
    """A breadth-first search on each map, all in step. Each may stop at its cell of `until`."""
    table = (walls.astype(np.int16) * (_WALL - _UNSEEN) + _UNSEEN).ravel()
    corners, steps = np.arange(len(walls)) * board.size, board.steps[1:]
    frontier, distance = corners + sources, 0
    table[frontier] = 0
    while len(frontier):
        distance += 1
        if distance == 2**15:
            table = table.astype(np.int32)
        reached = []
        for step in steps:  # one direction at a time, so that no cell is found twice
            cells = frontier + step
            cells = cells.compress(table.take(cells) == _UNSEEN)  # quicker than indexing
            table[cells] = distance
            reached.append(cells)
        frontier = np.concatenate(reached)
        if until is not None and distance % 4 == 0:
            searching = table.take(corners + until) < 0
            frontier = frontier.compress(searching.take(frontier // board.size))
    return table.reshape(walls.shape)
