"""The base classes of a game's state and instances, and the state of a batch, which holds both."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Self, TypeVar, cast

import torch
from torch import Tensor

from orzoo.core.tensors import Declared, Instances, Tensors, check_shapes, optional, required

Rows = int | slice | Sequence[int] | Tensor


class GameState(Declared):
    """The base class of a game's state, with a row for each episode.

    Declare each field as `clock: Tensor = required("B M")`, or with `optional`. Any other name is a
    `TypeError`. A state never changes: `state.replace(clock=...)` makes the next one, and keeps the
    fields below, which the runner adds to what `reset` returns.

    Attributes:
        instance: int64, the row of the instance table.
        deciding: 0/1 for each agent: whether it acts now.
        decisions: How many each agent has made.
        terminated: bool, ended by the game or by an illegal action, and not by `max_cycles`.
        done: bool, ended in any way.
        owed: With sparse rewards, what each agent is paid at the end.
        owed_penalty: The part of that which is a penalty.
    """

    instance: Tensor = required("B")
    deciding: Tensor = required("B _")
    decisions: Tensor = required("B _")
    terminated: Tensor = required("B")
    done: Tensor = required("B")
    owed: Tensor = optional("B _")
    owed_penalty: Tensor = optional("B")


class InstanceTable(Declared):
    """The base class of a game's instances, with a row for each distinct one.

    Declare each column as `demand: Tensor = required("I N")`, or with `optional`. A game's
    `generate` returns a table with an instance for each row of the batch, or `table.select(index)`.
    Its other methods read `instances.demand` with one row for each row of the batch.
    """

    @property
    def table(self) -> Self:
        """The distinct instances. Look a large column up here with `index`, to spare a copy."""
        return self

    @property
    def index(self) -> Tensor:
        """int64 [B]: which row of `table` each row of the batch plays."""
        return torch.arange(len(self), device=next(iter(vars(self).values())).device)

    def select(self, index: Tensor) -> Self:
        """A read-only view whose columns are gathered on first use.

        Args:
            index: int64 [B], the instance that each row of the batch plays.
        """
        return cast(Self, Instances(self, index))


I = TypeVar("I", bound=Tensors)  # noqa: E741  a game's instance table
S = TypeVar("S", bound=Tensors)  # its state


@dataclass(frozen=True, eq=False)
class State(Generic[I, S]):
    """Some episodes at one moment. It never changes, so keeping it is enough to return to it.

    `state[rows]` picks, repeats or reorders episodes; copies share their instance. The game's own
    fields also read as attributes, such as `state.clock`.

    Attributes:
        table: The distinct instances, as the game's `InstanceTable`.
        rows: The game's `GameState`, with one row for each episode.
    """

    table: I
    rows: S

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
        return numbered(rows, len(self), self.rows.instance.device)

    @property
    def instances(self) -> I:
        """The table's columns, with a row for each episode."""
        return cast(I, Instances(self.table, self.rows.instance))

    def check(self) -> None:
        """Raise `TypeError` if a required field is missing, or a shape is not as declared."""
        check_shapes(self.table, self.rows)

    def join(self, other: "State") -> "State":
        """These episodes, then the other's. Instances that neither uses are let go."""
        if other.table is self.table:
            return State(self.table, self.rows.join(other.rows))
        used, index = self.rows.instance.unique(return_inverse=True)
        rows = self.rows.replace(instance=index)
        more = other.rows.replace(instance=other.rows.instance + len(used))
        return State(self.table.take(used).join(other.table), rows.join(more))


def numbered(rows: Rows, count: int, device: torch.device) -> Tensor:
    """int64 [R]: which of `count` rows an index, a slice, some indices or a mask picks."""
    rows = list(rows) if isinstance(rows, tuple) else rows
    return torch.arange(count, device=device)[rows].reshape(-1)
