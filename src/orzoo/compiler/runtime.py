"""A recorded function as a C++ function of one row."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from orzoo.compiler.buffers import Memory
from orzoo.compiler.cpu import INTERLEAVE, Writer
from orzoo.compiler.ir import Address
from orzoo.compiler.lower import lower
from orzoo.compiler.prelude import PRELUDE
from orzoo.compiler.schedule import schedule
from orzoo.compiler.trace import Ref, Trace

HEAD = PRELUDE + INTERLEAVE  # of any source that holds a routine


def in_tensor(pointer: int, ref: Ref) -> Address:
    return Address(pointer, 0 if ref.axis is None else math.prod(ref.shape) * ref.dtype.itemsize)


class Routine:
    """Its `text` defines `int name(char* const* pointers, int64_t row, char* block)`.

    That returns 1 if an index is out of range or a divisor is 0. The block has `work` bytes.
    """

    def __init__(
        self,
        recorded: Trace,
        inputs: Sequence[tuple[Address, str | None]],
        outputs: Sequence[tuple[Ref, Address, Ref]],
        first_constant: int,
        name: str,
        writer: Any = Writer,
    ) -> None:
        """An input is an address, and a table's length. An output is a tensor, an address, which
        may be an input's, and a tensor with the strides that it has there. The pointers to the
        `constants` begin at `first_constant`.
        """
        memory = Memory()
        self.constants = [one.untyped_storage() for one in recorded.constants.values()]
        for ref, (address, length) in zip(recorded.inputs, inputs, strict=True):
            memory.give(ref, address, length)
        for number, ref in enumerate(recorded.constants, first_constant):
            memory.give(ref, Address(number))
        for call in recorded.calls:
            lower(memory, call)
        self.loops = schedule(memory.jobs, [memory.hand_out(*output) for output in outputs])
        self.written = written = writer(self.loops, name)
        self.text, self.work = f"__attribute__((noinline)) {written.text}", written.work
        self.cost = sum(math.prod(loop.shape) * len(loop.jobs) for loop in self.loops)  # entries


def repeated(value: Tensor, rows: int) -> Tensor:
    """Copies of the first row."""
    return value.new_empty(rows, *value.shape[1:]).copy_(value[:1])
