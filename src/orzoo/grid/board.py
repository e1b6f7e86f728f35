"""Cells as single numbers, on a map with a border of walls. A move is then one addition."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

MOVES = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))  # stay, up, down, left, right


@dataclass(frozen=True)
class Board:
    """Where a type is `Any`, numbers, arrays and tensors all do."""

    height: int
    width: int
    border: int = 1

    @property
    def stride(self) -> int:
        return self.width + 2 * self.border

    @property
    def size(self) -> int:
        return (self.height + 2 * self.border) * self.stride

    @cached_property
    def steps(self) -> tuple[int, ...]:
        """What each action adds to a cell."""
        return tuple(down * self.stride + right for down, right in MOVES)

    def cell(self, row: Any, column: Any) -> Any:
        return (row + self.border) * self.stride + column + self.border

    def place(self, cell: Any) -> tuple[Any, Any]:
        """The row and the column."""
        row = cell // self.stride
        return row - self.border, cell - row * self.stride - self.border

    def bordered(self, walls: np.ndarray) -> np.ndarray:
        """[T, size] from maps [T, height, width]."""
        cells = np.ones((len(walls), self.size), walls.dtype)
        self.inner(cells)[...] = walls
        return cells

    def inner(self, cells: Any) -> Any:
        """[T, height, width] from [T, size]."""
        inside = slice(self.border, -self.border)
        return cells.reshape(len(cells), -1, self.stride)[:, inside, inside]
