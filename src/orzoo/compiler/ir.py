"""What a row's function is made of: buffers, and jobs that each fill one with a formula."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch


class Address(NamedTuple):
    """Where a row lies in the memory that a call passes as its `pointer`th argument. In bytes."""

    pointer: int
    pitch: int = 0  # from one row to the next
    offset: int = 0


@dataclass(eq=False)
class Buffer:
    """One row of a tensor's memory. Once its jobs are done it never changes."""

    dtype: torch.dtype
    size: int
    address: Address | None = None  # of an input or output; any other buffer is scratch
    home: "Access | None" = None  # where it lies within another buffer
    formula: str | None = None  # in place of any memory: C++ for the entry at the offset {0}
    jobs: list["Job"] = field(default_factory=list)

    @property
    def root(self) -> "Buffer":
        return self.home.buffer.root if self.home else self


class Access(NamedTuple):
    """The entry of a buffer for each point of a job's shape."""

    buffer: Buffer
    strides: tuple[int, ...]
    offset: int = 0
    indices: tuple["Index", ...] = ()  # further offsets, which are looked up

    def reads(self) -> list["Access"]:
        return [self, *(index.number for index in self.indices)]


class Index(NamedTuple):
    number: Access
    stride: int


@dataclass(eq=False)
class Job:
    """`target = formula(*operands)`, at each point of `shape`."""

    shape: tuple[int, ...]
    target: Access
    formula: str | None  # C++ over {0}, {1}, ...; None if the result lies in the target already
    operands: tuple[Access, ...]
    combine: str | None = None  # C++ over the old {0} and the new {1}, where points share an entry
    neutral: str = "0"  # the value that changes nothing in `combine`
    running: bool = False  # the entries are `combine`d along the last axis, as in a cumulative sum
    # The formula is a statement over pointers, to the target's entry {0} and to the operands'. It
    # reads and writes on from there, so their buffers are scratch that nothing else is fused with.
    routine: bool = False
    after: tuple["Job", ...] = ()  # earlier jobs whose entries this one overwrites

    def reads(self) -> list[Access]:
        direct = [read for operand in self.operands for read in operand.reads()]
        return direct + self.target.reads()[1:]
