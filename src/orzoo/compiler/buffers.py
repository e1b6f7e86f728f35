"""Which buffer holds each recorded tensor, and the jobs that have been asked for so far."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from orzoo.compiler.errors import Unsupported
from orzoo.compiler.ir import Access, Address, Buffer, Job
from orzoo.compiler.trace import Ref


def axes_of(ref: Ref) -> list[int]:
    """The axes that are longer than 1, in the order of the tensor's memory."""
    longer = (axis for axis, length in enumerate(ref.shape) if length != 1)
    return sorted(longer, key=lambda axis: -ref.strides[axis])


def dense(ref: Ref) -> Ref:
    """The same order of axes in memory, with no gaps and no repeats."""
    strides, size = [0] * len(ref.shape), 1
    for axis in reversed(axes_of(ref)):
        strides[axis], size = size, size * ref.shape[axis]
    return ref._replace(strides=tuple(strides), offset=0)


def contiguous(ref: Ref) -> Ref:
    return dense(ref._replace(strides=(0,) * len(ref.shape)))


def along(ref: Ref, dim: int) -> int:
    """The axis that an operation runs along, which must not be the batch's."""
    if not ref.shape or (axis := dim % len(ref.shape)) == ref.axis:
        raise Unsupported("an operation across rows")
    return axis


def innermost(ref: Ref, axis: int) -> Ref:
    """Dense, with the entries along one axis side by side."""
    return dense(ref._replace(strides=(*ref.strides[:axis], -1, *ref.strides[axis + 1 :])))


def with_axes(ref: Ref, before: int, count: int) -> Ref:
    """`count` more axes of length 1, after the first `before`."""
    shape = (*ref.shape[:before], *[1] * count, *ref.shape[before:])
    strides = (*ref.strides[:before], *[0] * count, *ref.strides[before:])
    axis = ref.axis if ref.axis is None or ref.axis < before else ref.axis + count
    return ref._replace(shape=shape, strides=strides, axis=axis)


def blank(like: Ref) -> Buffer:
    return Buffer(like.dtype, math.prod(like.shape))


def entries(buffer: Buffer, view: Ref, over: Ref) -> Access:
    """A view of a buffer, broadcast to the shape of `over` and walked in the order of that."""
    own = [
        0 if length == 1 else step for length, step in zip(view.shape, view.strides, strict=True)
    ]
    strides = [0] * (len(over.shape) - len(own)) + own
    lacking = len(strides) - len(over.shape)
    return Access(buffer, tuple(strides[lacking + axis] for axis in axes_of(over)), view.offset)


class Memory:
    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self._buffers: dict[int, Buffer] = {}
        self._row_strides: dict[int, int] = {}  # 0 for a block that all rows share
        self._tables: dict[int, tuple[Ref, str]] = {}
        self._computed: dict[Any, Buffer] = {}
        self._row_numbers: set[Buffer] = set()

    def give(self, ref: Ref, address: Address, length: str | None = None) -> None:
        """An input or a constant. A table's `length` is known only at the call."""
        if length:
            self._tables[ref.block] = ref, length
        self._bind(ref, Buffer(ref.dtype, math.prod(ref.shape), address))

    def hand_out(self, ref: Ref, address: Address, like: Ref) -> Job:
        """Copy a tensor to an output that has the strides of `like`."""
        buffer = Buffer(ref.dtype, math.prod(ref.shape), address)
        return self.job(like, entries(buffer, like, like), "{0}", [self.read(ref, like)])

    def row_numbers(self, like: Ref) -> Buffer:
        """Each row's place in the batch. It serves only to index the batch's axis."""
        self._row_numbers.add(made := blank(like))
        return made

    def numbers_rows(self, ref: Ref) -> bool:
        buffer = self._buffers[ref.block]
        as_made = buffer.dtype == ref.dtype and _row_stride(ref) == self._row_strides[ref.block]
        return as_made and buffer in self._row_numbers

    def length(self, ref: Ref, axis: int) -> str:
        whole, length = self._tables.get(ref.block, (None, ""))
        if whole not in (None, ref):
            raise Unsupported("a view of a table")
        return length if whole and axis == 0 else str(ref.shape[axis])

    def read(self, ref: Ref, over: Ref, by_row: bool = False) -> Access:
        """`by_row`: its first axis is looked up, which is the only way to read a table."""
        if ref.block in self._tables and not by_row:
            raise Unsupported("reading a whole table")
        return entries(self._behind(ref), ref, over)

    def write(self, ref: Ref, made: Buffer) -> None:
        """From now on `ref` shows `made`, which is dense."""
        as_made = entries(made, dense(ref), ref)
        if ref.block not in self._buffers:
            if entries(made, ref, ref) != as_made:
                raise Unsupported("a result with gaps")
            self._bind(ref, made)
            return
        old = self._behind(ref)
        if old.address or old is not self._buffers[ref.block]:
            raise Unsupported("writing to an input")
        if made.size != old.size or entries(made, ref, ref) != as_made:
            made, whole = Buffer(old.dtype, old.size), Ref(0, old.dtype, (old.size,), (1,), 0)
            copy = self.job(whole, entries(made, whole, whole), "{0}", [entries(old, whole, whole)])
            self.job(ref, entries(made, ref, ref), "{0}", [as_made], after=(copy,))
        self._buffers[ref.block] = made

    def compute(self, like: Ref, formula: str, operands: Sequence[Access]) -> Buffer:
        """A dense buffer with a formula's values. Asking again gives the same one."""
        shape = tuple(like.shape[axis] for axis in axes_of(like))
        key = like.dtype, shape, formula, *operands
        if key not in self._computed:
            made = self._computed[key] = Buffer(like.dtype, math.prod(shape))
            self.job(like, entries(made, like, like), formula, operands)
        return self._computed[key]

    def job(
        self,
        over: Ref,
        target: Access,
        formula: str | None,
        operands: Sequence[Access],
        **more: Any,
    ) -> Job:
        shape = tuple(over.shape[axis] for axis in axes_of(over))
        job = Job(shape, target, formula, tuple(operands), **more)
        target.buffer.jobs.append(job)
        self.jobs.append(job)
        return job

    def _bind(self, ref: Ref, buffer: Buffer) -> None:
        self._buffers[ref.block] = buffer
        self._row_strides[ref.block] = _row_stride(ref)

    def _behind(self, ref: Ref) -> Buffer:
        buffer = self._buffers[ref.block]
        if _row_stride(ref) != self._row_strides[ref.block]:
            raise Unsupported("a view across rows")
        if buffer in self._row_numbers:
            raise Unsupported("a number that varies with the batch")
        if ref.dtype == buffer.dtype:
            return buffer
        if buffer.formula or torch.bool in (ref.dtype, buffer.dtype):
            raise Unsupported("a view of flags or of a constant as another type")
        size = buffer.size * buffer.dtype.itemsize // ref.dtype.itemsize
        retyped = Buffer(ref.dtype, size, home=Access(buffer, ()))
        self.job(Ref(0, ref.dtype, (), (), 0), Access(retyped, ()), None, [Access(buffer, ())])
        return retyped


def _row_stride(ref: Ref) -> int:
    """In bytes."""
    return 0 if ref.axis is None else ref.strides[ref.axis] * ref.dtype.itemsize
