"""Fields that lie in one block, so that a step need not make a tensor of each."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orzoo.core.tensors import Tensors, send_copies

_hold = vars(Tensors)["__dict__"].__set__  # the attributes that an object really has


def blank(record: np.dtype, rows: int) -> Tensor:
    return torch.empty(rows, record.itemsize, dtype=torch.uint8, device="cpu")


def packed(record: np.dtype, fields: Tensors) -> "Packed":
    if isinstance(fields, Packed) and fields._record == record:
        return Packed(record, fields._block, fields._loose)
    return Packed(record, blank(record, len(fields)), {})._with(vars(fields))


class Packed(Tensors):
    """A field is copied out of the block when it is first read."""

    __slots__ = ("_block", "_loose", "_record", "_rows")

    def __init__(self, record: np.dtype, block: Tensor, loose: dict[str, Tensor]) -> None:
        """Each row of the uint8 `block` is one `record`. `loose` holds the other fields."""
        self._record, self._loose = record, loose
        self._become(block)

    def _become(self, block: Tensor) -> None:
        """Only while nobody else holds it."""
        self._block = block
        self._rows: np.ndarray | None = None
        _hold(self, self._loose.copy())

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_") or name not in self._packed:
            raise AttributeError(name)
        value = torch.from_numpy(self._numpy(name).copy())
        setattr(self, name, value)
        return value

    @property
    def __dict__(self) -> dict[str, Tensor]:  # type: ignore[override]
        return {name: getattr(self, name) for name in (*self._packed, *self._loose)}

    def __contains__(self, name: str) -> bool:
        return name in self._loose or name in self._packed

    def __len__(self) -> int:
        return self._block.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensors, (), vars(self)

    def replace(self, **changes: Tensor) -> Tensors:
        inside = [name for name in changes if name in self._packed]
        forms = ((changes[name], self._numpy(name)) for name in inside)
        if any(new.shape != old.shape or new.numpy().dtype != old.dtype for new, old in forms):
            return super().replace(**changes)
        block = self._block.clone() if inside else self._block
        return Packed(self._record, block, self._loose)._with(changes)

    def take(self, rows: Tensor) -> "Packed":
        return self._like(self._block.index_select(0, rows), Tensors(**self._loose).take(rows))

    def put(self, rows: Tensor, other: Tensors, spent: bool = False) -> "Packed":
        other, block = packed(self._record, other), self._block if spent else self._block.clone()
        block.numpy()[rows.numpy()] = other._block.numpy()
        return self._like(block, Tensors(**self._loose).put(rows, other))

    def join(self, other: Tensors) -> "Packed":
        other = packed(self._record, other)
        loose = Tensors(**self._loose).join(other)
        return self._like(torch.cat([self._block, other._block]), loose)

    @property
    def _packed(self) -> Mapping[str, Any]:
        return self._record.fields or {}

    def _numpy(self, name: str) -> np.ndarray:
        if name in self._loose:
            return self._loose[name].numpy()
        if self._rows is None:
            self._rows = np.frombuffer(self._block.numpy(), self._record)
        return self._rows[name]

    def _like(self, block: Tensor, loose: Tensors) -> "Packed":
        return Packed(self._record, block, vars(loose))

    def _with(self, fields: dict[str, Tensor]) -> "Packed":
        """Write into a block that nobody else has yet."""
        loose = self._loose.copy()
        for name, value in fields.items():
            if name in self._packed:
                self._numpy(name)[...] = value.numpy()
            else:
                loose[name] = value
        return Packed(self._record, self._block, loose)


send_copies(Packed)
