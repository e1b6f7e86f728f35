"""Episodes that are made ahead, for native code to begin."""

import numpy as np

from orzoo.compiler.packed import aligned, pack
from orzoo.core.autoreset import Episodes
from orzoo.core.state import State
from orzoo.core.tensors import Tensors, positions

_MOST, _MOST_BYTES = 256, 2**21  # beyond one episode for each row
_DEEPEST = 64  # or each of many single environments would hold megabytes


def depth_of(rows: int, size: int) -> int:
    """How many episodes of `size` bytes each row may have ahead."""
    return min(min(_MOST_BYTES // size, _MOST) // rows, _DEEPEST)


class Pool:
    """Row r has its episodes up to `ready[r]`, and episode e in the slot r * depth + e % depth."""

    def __init__(self, record: np.dtype, rows: int, depth: int) -> None:
        self._record, self.depth, self._ahead = record, max(1, depth), 1
        self.states = aligned(rows * self.depth, record.itemsize)
        self.columns: Tensors | None = None  # each slot's instance, unless they share a table
        self.ready = np.zeros(rows, np.int64)

    def make(self, episodes: Episodes, due: np.ndarray) -> tuple[np.ndarray, np.ndarray, State]:
        """Some rows, a next episode of each, and its state. Among them are all rows that are `due`.

        Making episodes has a high fixed cost, so when one row runs out, all are topped up.
        """
        begun = episodes.begun
        if self.columns is None:  # the shared table may be about to change
            self.ready[:] = 0
        numbers = begun[:, None] + np.arange(self._ahead if episodes.ahead else 1)
        lacking = (numbers >= self.ready[:, None]) & (episodes.ahead | due[:, None])
        self._ahead = min(self.depth, 4 * self._ahead)
        rows, numbers = lacking.nonzero()[0], numbers[lacking]
        return rows, numbers, episodes.make(rows, numbers)

    def put(self, rows: np.ndarray, numbers: np.ndarray, state: State, shared: bool) -> None:
        slots = rows * self.depth + numbers % self.depth
        pack(self._record, state.rows, self.states, slots)
        if not shared:
            if self.columns is None:
                self.columns = state.table.map(
                    lambda v: v.new_empty(len(self.states), *v.shape[1:])
                )
            for name, column in vars(gathered(state)).items():
                getattr(self.columns, name).numpy()[slots] = column.numpy(force=True)
        np.maximum.at(self.ready, rows, numbers + 1)


def gathered(state: State) -> Tensors:
    """Its table, with row i for episode i."""
    in_order = len(state.table) == len(state) and state.instance.equal(positions(state.instance))
    return state.table if in_order else state.table.take(state.instance)
