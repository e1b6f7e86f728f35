"""The state of a batch, as users fork it and the runner restarts it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from orzoo.core.tensors import Instances, Tensors

Rows = int | slice | Sequence[int] | Tensor


@dataclass(frozen=True, eq=False)
class State:
    """Some episodes at one moment. It never changes, so keeping it is enough to return to it.

    `state[rows]` picks, repeats or reorders episodes; copies share their instance. The game's own
    tensors read as attributes, such as `state.clock`.
    """

    table: Tensors  # the distinct instances
    rows: Tensors  # one row per episode

    def __len__(self) -> int:
        return len(self.rows.instance)

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_") or name == "rows":
            raise AttributeError(name)
        return getattr(self.rows, name)

    def __getitem__(self, rows: Rows) -> "State":
        return State(self.table, self.rows.take(self.numbers(rows)))

    def numbers(self, rows: Rows) -> Tensor:
        """int64 [R]: the rows that an index, a slice, some indices or a mask picks."""
        rows = list(rows) if isinstance(rows, tuple) else rows
        return torch.arange(len(self), device=self.rows.instance.device)[rows].reshape(-1)

    @property
    def instances(self) -> Instances:
        return Instances(self.table, self.rows.instance)

    def join(self, other: "State") -> "State":
        """These episodes, then the other's. Instances that neither uses are let go."""
        if other.table is self.table:
            return State(self.table, self.rows.join(other.rows))
        used, index = self.rows.instance.unique(return_inverse=True)
        rows = self.rows.replace(instance=index)
        more = other.rows.replace(instance=other.rows.instance + len(used))
        return State(self.table.take(used).join(other.table), rows.join(more))
