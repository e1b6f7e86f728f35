"""Fields that lie in one block, so that a step need not make a tensor of each."""

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, cast

import numpy as np
import torch
from torch import Tensor

from orzoo.core.tensors import Tensors

_hold = vars(Tensors)["__dict__"].__set__  # the attributes that an object really has


def blank(record: np.dtype, rows: int) -> Tensor:
    return torch.empty(rows, record.itemsize, dtype=torch.uint8, device="cpu")


def packed(record: np.dtype, fields: Tensors) -> "Packed":
    kind = packed_class(cast(type, type(fields)))
    if isinstance(fields, Packed) and fields._record == record:
        return kind(record, fields._block, fields._unpacked)
    return kind(record, blank(record, len(fields)), {})._with(vars(fields))


@cache
def packed_class(kind: type) -> type["Packed"]:
    """A packed subclass, so that a compiled state keeps its declarations and methods."""
    if issubclass(kind, Packed):
        return kind
    return type(kind.__name__, (Packed, kind), {"_plain": kind, "__module__": __name__})


class Packed(Tensors):
    """A field is copied out of the block when it is first read."""

    __slots__ = ("_block", "_record", "_rows", "_unpacked")
    _plain: ClassVar[type[Tensors]] = Tensors

    def __init__(self, record: np.dtype, block: Tensor, unpacked: dict[str, Tensor]) -> None:
        """Each row of the uint8 `block` is one `record`. `unpacked` holds the other fields."""
        self._record, self._unpacked = record, unpacked
        self._become(block)

    def _become(self, block: Tensor) -> None:
        """Only while nobody else holds it."""
        self._block = block
        self._rows: np.ndarray | None = None
        _hold(self, self._unpacked.copy())

    def __getattr__(self, name: str) -> Tensor:
        if name.startswith("_") or name not in self._packed:
            return getattr(self._plain, "__getattr__", object.__getattribute__)(self, name)
        value = torch.from_numpy(self._numpy(name).copy())
        setattr(self, name, value)
        return value

    @property
    def __dict__(self) -> dict[str, Tensor]:  # type: ignore[override]
        return {name: getattr(self, name) for name in (*self._packed, *self._unpacked)}

    def __contains__(self, name: str) -> bool:
        return name in self._unpacked or name in self._packed

    def __len__(self) -> int:
        return self._block.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return self._plain, (), vars(self)

    def replace(self, **changes: Tensor) -> Any:
        self._check_new(changes)
        inside = [name for name in changes if name in self._packed]
        forms = ((changes[name], self._numpy(name)) for name in inside)
        if any(new.shape != old.shape or new.numpy().dtype != old.dtype for new, old in forms):
            return super().replace(**changes)
        block = self._block.clone() if inside else self._block
        return type(self)(self._record, block, self._unpacked)._with(changes)

    def take(self, rows: Tensor) -> "Packed":
        return self._of(self._block.index_select(0, rows), self._rest.take(rows))

    def put(self, rows: Tensor, other: Tensors, donated: bool = False) -> "Packed":
        other, block = packed(self._record, other), self._block if donated else self._block.clone()
        block.numpy()[rows.numpy()] = other._block.numpy()
        return self._of(block, self._rest.put(rows, other))

    def join(self, other: Tensors) -> "Packed":
        other = packed(self._record, other)
        return self._of(torch.cat([self._block, other._block]), self._rest.join(other))

    @classmethod
    def _like(cls, fields: dict[str, Tensor]) -> Any:
        return cls._plain._like(fields)

    @property
    def _packed(self) -> Mapping[str, Any]:
        return self._record.fields or {}

    @property
    def _rest(self) -> Tensors:
        return Tensors._like(self._unpacked)

    def _numpy(self, name: str) -> np.ndarray:
        if name in self._unpacked:
            return self._unpacked[name].numpy()
        if self._rows is None:
            self._rows = np.frombuffer(self._block.numpy(), self._record)
        return self._rows[name]

    def _of(self, block: Tensor, unpacked: Tensors) -> "Packed":
        return type(self)(self._record, block, vars(unpacked))

    def _with(self, fields: dict[str, Tensor]) -> "Packed":
        """Write into a block that nobody else has yet."""
        unpacked = self._unpacked.copy()
        for name, value in fields.items():
            if name in self._packed:
                self._numpy(name)[...] = value.numpy()
            else:
                unpacked[name] = value
        return type(self)(self._record, self._block, unpacked)
