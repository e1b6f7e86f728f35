"""Searches on small maps, with a row of cells as the bits of a word.

A pass takes the time of the whole map, so `distances` follows only the front on large ones.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orzoo.compiler.loops import in_rows, repeat
from orzoo.core.tensors import Tensors, positions
from orzoo.grid.board import Board

# Fewer maps, or agents, do not repay the fixed cost of a pass.
WORTH_A_FLOOD, WORTH_A_SEARCH = 16, 1024
_MOST_SIDE = 64
_PASSES = 16  # of a flood, between two looks at whether it has stopped


def fits(board: Board) -> bool:
    return max(board.height, board.width) <= _MOST_SIDE


def lengths(board: Board, instances: Any, start: Tensor, goal: Tensor) -> Tensor:
    """[B, A]: the moves from `start` to `goal`, between which there must be a way."""
    tasks = Tensors(start=start, goal=goal, length=torch.zeros_like(start))
    return in_rows((start != goal).any(1), partial(_search, board), instances, tasks).length


def central_region(walls: np.ndarray) -> np.ndarray:
    """bool [T, H, W]: what is connected to some open place near each map's middle, if any."""
    count, height, width = walls.shape
    word = np.dtype("<u4" if width <= 32 else "<u8")
    cells = np.zeros((count, height, 8 * word.itemsize), bool)
    np.logical_not(walls, out=cells[..., :width])
    free: np.ndarray = np.packbits(cells, bitorder="little").view(word)
    free = free.reshape(count, height).T.copy()[None]
    middle = free[0, height // 2]
    beside = free[0, height // 2 - 1] | free[0, (height // 2 + 1) % height]
    # An open place past the first third is seldom cut off.
    seeds = (middle & middle >> 1 & middle << 1 & beside) >> width // 3 << width // 3
    seeds = np.where(seeds, seeds, middle)
    reached = np.zeros_like(free)
    maps = np.arange(count)
    words = np.empty((count, height), word)
    reached[0, height // 2] = seeds & -seeds
    while len(maps):
        for _ in range(_PASSES):
            before, reached = reached, _spread(reached, free)
        words[maps], grows = reached[0].T, (reached != before)[0].any(0)
        maps, reached, free = (part.compress(grows, -1) for part in (maps, reached, free))
    found = np.unpackbits(words.view(np.uint8), bitorder="little").view(bool)
    return found.reshape(count, height, -1)[..., :width]


def _search(board: Board, instances: Any, tasks: Tensors) -> Tensors:
    """Its tensors are [B, H or 1, A]."""
    start, goal, open_cells = tasks.start[:, None], tasks.goal[:, None], instances.walls ^ 1
    word, open_cells = torch.int32 if board.width <= 32 else torch.int64, board.inner(open_cells)
    bits = (1 << positions(open_cells)).to(word)
    free = (open_cells * bits).sum(2, keepdim=True, dtype=word)
    (row, column), (last_row, last_column) = board.place(start), board.place(goal)
    reached = (positions(free[..., 0])[:, None] == row) * (1 << column).to(word)
    free, last_bit = free.expand_as(reached).contiguous(), (1 << last_column).to(word)

    def onward(_: Any, now: Tensors) -> Tensors:
        reached = _spread(now.reached, free)
        short = reached.gather(1, last_row) & last_bit == 0
        return Tensors(reached=reached, short=short, length=now.length + now.short)

    def going(_: Any, now: Tensors) -> Tensor:
        """One flag for all rows: to set aside those that have arrived costs more than it saves."""
        return (now.short & (now.length < board.size)).view(1, -1).any(1)

    first = Tensors(reached=reached, short=start != goal, length=torch.zeros_like(start))
    return tasks.replace(length=repeat(going, onward, instances, first).length[:, 0])


def _spread(reached: Any, free: Any) -> Any:
    """One move further. Both are arrays or tensors [_, H, _]."""
    more = reached + reached  # a shift to the left, which NumPy is slower at
    more |= reached
    more |= reached >> 1
    more[:, 1:] |= reached[:, :-1]
    more[:, :-1] |= reached[:, 1:]
    more &= free
    return more
