"""Episodes that torch makes ahead on the device, where the kernel cannot make them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from orzoo.compiler.cuda.step import CudaStep
from orzoo.core.state import State

_DEEPEST, _MOST_BYTES = 32, 2**31  # beyond one episode for each row
_LOT = 2**14  # episodes that are made at once, unless the batch is larger


class DevicePool:
    """Row r has its episodes up to `ready[r]`, and episode e in the slot r * depth + e % depth."""

    def __init__(self, step: CudaStep, rows: int, owned: bool) -> None:
        """If its instances are `owned`, each slot has one. Otherwise they share a table."""
        self._step, sizes = step, [kind.size for kind in step.columns.values() if owned]
        size = step.record.itemsize + sum(sizes)
        self.depth = max(1, min(_DEEPEST, _MOST_BYTES // (rows * size)))
        self.states = step.memory(rows * self.depth, step.record.itemsize)
        self.columns = [step.memory(len(self.states), size) for size in sizes]
        self.ready = np.zeros(rows, np.int64)

    def lacking(self, begun: np.ndarray, ahead: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Lots of rows and episodes. When one row has under half of `ahead`, all are topped up."""
        ahead, lot = min(ahead, self.depth), max(_LOT, len(begun))
        if 2 * (self.ready - begun).min() < ahead:
            numbers = begun[:, None] + np.arange(ahead)
            rows, later = (numbers >= self.ready[:, None]).nonzero()
            for first in range(0, len(rows), lot):
                some = rows[first : first + lot]
                yield some, begun[some] + later[first : first + lot]

    def put(self, rows: np.ndarray, numbers: np.ndarray, made: State) -> None:
        step = self._step
        slots = torch.from_numpy(rows * self.depth + numbers % self.depth).to(step.device)
        for name, field in step.fields(self.states).items():
            field[slots] = getattr(made.rows, name)
        for name, column in zip(step.columns, self.columns, strict=False):
            column[slots] = _bytes(getattr(made.table, name).index_select(0, made.instance))
        np.maximum.at(self.ready, rows, numbers + 1)


def _bytes(rows: Tensor) -> Tensor:
    return rows.contiguous().view(-1).view(torch.uint8).view(len(rows), -1)
