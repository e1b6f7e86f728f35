"""The C++ for the jobs at one point of a loop, which is the same on every processor."""

from collections.abc import Iterable, Iterator

import torch

from orzoo.compiler.ir import Access, Buffer, Job
from orzoo.compiler.ops import type_of
from orzoo.compiler.schedule import Loop, at_hand


class Points:
    """A subclass writes the loops, whose counters are i0, i1, ..., and declares the scratch."""

    def __init__(self, loops: list[Loop]) -> None:
        self._names: dict[Buffer | Job, str] = {}
        self._scratch: dict[Buffer, None] = {}
        self._values: dict[Access, str] = {}
        self.pointers: set[int] = set()  # those that it uses
        self._stored = {
            read.buffer
            for loop in loops
            for job in loop.jobs
            for read in job.reads()
            if not loop.shape
            or not any(one in loop.jobs and at_hand(one, job, read) for one in read.buffer.jobs)
        }

    def _loads(self, reads: Iterable[Access]) -> Iterator[str]:
        for read in reversed(list(reads)):  # an index comes before the entry that it finds
            if read not in self._values:
                name = f"r{len(self._values)}"
                yield f"const {type_of(read.buffer.dtype)} {name} = {self._entry(read)};"
                self._values[read] = name

    def _point(
        self, jobs: list[Job], vectorised: bool = False, loaded: dict[Access, str] | None = None
    ) -> Iterator[str]:
        """The jobs at one point. Stores come last, since they may replace what the others read."""
        self._values, stores = dict(loaded or {}), []
        for job in jobs:
            if job.routine:
                starts = (f"&{self._entry(one)}" for one in (job.target, *job.operands))
                yield (job.formula or "").format(*starts)
                continue
            yield from self._loads(job.reads())
            name, target = self._name(job), job.target
            operands = (self._values[operand] for operand in job.operands)
            yield f"const {type_made(job)} {name} = {self._formula(job).format(*operands)};"
            if job.running:
                total = (job.combine or "").format(f"{name}_sum", f"{summed_as(job)}({name})")
                yield f"{self._entry(target)} = {name}_sum = {total};"
            elif job.combine:
                in_lanes = vectorised and not target.strides[-1]
                entry = f"{name}_LANES[lane]" if in_lanes else self._entry(target)
                yield f"{entry} = {job.combine.format(entry, name)};"
            else:
                if target.buffer in self._stored or target.buffer.root.address:
                    stores.append(f"{self._entry(target)} = {name};")
                if len(target.buffer.jobs) == 1:
                    self._values[target] = name
        yield from stores

    def _formula(self, job: Job) -> str:
        return job.formula or ""

    def _entry(self, access: Access) -> str:
        terms = [f"i{k} * {stride}" for k, stride in enumerate(access.strides) if stride]
        for index in access.indices:
            number = self._values.get(index.number) or self._entry(index.number)
            terms.append(f"int64_t({number}) * {index.stride}")
        offset, buffer = " + ".join([*terms, str(access.offset)]), access.buffer
        if buffer.formula:
            return buffer.formula.format(offset)
        if buffer.home:
            return f"(({stored_as(buffer)}*)&{self._entry(buffer.home)})[{offset}]"
        if buffer.address:
            self.pointers.add(buffer.address.pointer)
            start = "p{} + row * {} + {}".format(*buffer.address)
            return f"(({stored_as(buffer)}*)({start}))[{offset}]"
        self._scratch[buffer] = None
        return f"{self._name(buffer)}[{offset}]"

    def _name(self, thing: Buffer | Job) -> str:
        return self._names.setdefault(thing, f"v{len(self._names)}")


def type_made(job: Job) -> str:
    return type_of(job.target.buffer.dtype)


def summed_as(job: Job) -> str:
    """As torch does it."""
    return "double" if job.target.buffer.dtype.is_floating_point else "int64_t"


def stored_as(buffer: Buffer) -> str:
    return (
        "uint8_t" if buffer.dtype == torch.bool and buffer.root.address else type_of(buffer.dtype)
    )
