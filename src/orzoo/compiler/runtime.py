"""Building a recorded function, and calling it."""

import math
import sys
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from orzoo.compiler.buffers import Memory, contiguous, dense
from orzoo.compiler.cache import library
from orzoo.compiler.cpu import Writer
from orzoo.compiler.driver import driver
from orzoo.compiler.ir import Address
from orzoo.compiler.lower import lower
from orzoo.compiler.schedule import schedule
from orzoo.compiler.trace import Ref, Trace, Unsupported, record

_WORTH_A_THREAD = 2**17  # entries that a call computes
_address, _start = Tensor.data_ptr, torch.UntypedStorage.data_ptr


def row_bytes(ref: Ref) -> int:
    return math.prod(ref.shape) * ref.dtype.itemsize


def in_tensor(pointer: int, ref: Ref) -> Address:
    return Address(pointer, 0 if ref.axis is None else row_bytes(ref))


class Library:
    """The built code of a function. Its caller lays out the inputs and outputs, and passes them."""

    def __init__(
        self,
        recorded: Trace,
        inputs: Sequence[tuple[Address, str | None]],
        outputs: Sequence[tuple[Ref, Address, Ref]],
        pointers: int,
    ) -> None:
        """An input is an address, and a table's length. An output is a tensor, an address, and a
        tensor with the strides that it has there.
        """
        if sys.platform == "win32":
            raise Unsupported("Windows")
        memory = Memory()
        self._constants = [one.untyped_storage() for one in recorded.constants.values()]
        for ref, (address, length) in zip(recorded.inputs, inputs, strict=True):
            memory.give(ref, address, length)
        for number, ref in enumerate(recorded.constants, pointers):
            memory.give(ref, Address(number))
        for call in recorded.calls:
            lower(memory, call)
        if any(ref.axis != 0 for ref, _, _ in outputs):
            raise Unsupported("an output without a row for each row")
        loops = schedule(memory.jobs, [memory.hand_out(*output) for output in outputs])
        count, pitches = pointers + len(self._constants), dict(at[:2] for _, at, _ in outputs)
        self.source = Writer(loops, count).text + driver(count, pitches)
        self.written = sum(pitches.values())  # bytes a row
        work = sum(math.prod(loop.shape) * len(loop.jobs) for loop in loops)
        self._rows_per_thread = max(1, _WORTH_A_THREAD // work)

    def load(self) -> None:
        self._run = library(self.source).run

    def __call__(self, rows: int, tensors: list[Tensor], length: int = 0, keep: int = 0) -> None:
        """The pointers are a table's `length`, and then those of `tensors`.

        No address is kept from call to call, since a tensor's memory moves when it is shared with
        another process. The output `keep` may be the memory of an input.
        """
        threads = rows // self._rows_per_thread
        if threads > 1:
            threads = min(threads, torch.get_num_threads())
        call = [rows, threads, keep, length, *map(_address, tensors), *map(_start, self._constants)]
        if fault := self._run(array("Q", call).tobytes()):
            if fault > 1:
                raise MemoryError("a compiled step has no room for its intermediate values")
            raise IndexError("an index out of range, or a divisor of 0; compile=False says where")


def allocator(refs: Sequence[Ref]) -> Callable[[int], list[Callable[[], Tensor]]]:
    """For a number of rows, what makes each of these outputs. A row lies in one piece."""

    @lru_cache(maxsize=64)
    def makers(rows: int) -> list[Callable[[], Tensor]]:
        return [
            partial(
                torch.empty(0, dtype=ref.dtype, device="cpu").new_empty_strided,
                (rows, *ref.shape[1:]),
                (math.prod(ref.shape), *_strides(ref)[1:]),
            )
            for ref in refs
        ]

    return makers


def _strides(ref: Ref) -> tuple[int, ...]:
    return tuple(stride or 1 for stride in dense(ref).strides)


def rowwise(function: Callable[..., Tensor], *examples: Tensor) -> Callable[..., Any]:
    """A function from contiguous tensors with the rows of `examples` to one tensor, compiled."""
    recorded = record(
        lambda inputs: [function(*inputs)], lambda rows: [repeated(one, rows) for one in examples]
    )
    (result,), count = recorded.outputs, 1 + len(examples)
    inputs = [(in_tensor(k, ref), None) for k, ref in enumerate(recorded.inputs, 1)]
    output = result, in_tensor(count, result), contiguous(result)
    built, makers = Library(recorded, inputs, [output], count + 1), allocator(output[2:])
    built.load()

    def call(*given: Tensor) -> Tensor:
        rows = given[0].shape[0]
        made = makers(rows)[0]()
        built(rows, [*given, made])
        return made

    return call


def repeated(value: Tensor, rows: int) -> Tensor:
    """Copies of the first row."""
    return value.new_empty(rows, *value.shape[1:]).copy_(value[:1])
