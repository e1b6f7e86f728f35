"""Scheduled loops as C++."""

from collections.abc import Iterator

import torch

from orzoo.compiler.ir import Access, Buffer, Job
from orzoo.compiler.ops import type_of
from orzoo.compiler.prelude import PRELUDE
from orzoo.compiler.schedule import Loop, at_hand, itemsize

_LANES = {"wide": 16, "narrow": 64}
_UNROLLED = 8  # runs of lanes
_ON_STACK = 2048  # bytes; larger scratch buffers lie in a block that each thread allocates


class Writer:
    """Its `text` defines `one_row`, and how many bytes of `WORK` that needs."""

    def __init__(self, loops: list[Loop], pointers: int) -> None:
        self._names: dict[Buffer | Job, str] = {}
        self._scratch: dict[Buffer, None] = {}
        self._values: dict[Access, str] = {}
        self._stored = {
            read.buffer
            for loop in loops
            for job in loop.jobs
            for read in job.reads()
            if not loop.shape
            or not any(one in loop.jobs and at_hand(one, job, read) for one in read.buffer.jobs)
        }
        body = [line for loop in loops for line in self._loop(loop)]
        head, work = [f"char* const p{k} = given[{k}];" for k in range(pointers)], 0
        for buffer in self._scratch:
            kind, name, size = (
                _stored_as(buffer),
                self._name(buffer),
                buffer.size * itemsize(buffer),
            )
            if size <= _ON_STACK:
                head.append(f"alignas({64 if size > 32 else 8}) {kind} {name}[{buffer.size}];")
            else:
                head.append(f"{kind}* const {name} = ({kind}*)(block + {work});")
                work += -(-size // 64) * 64
        lines = [
            PRELUDE,
            f"constexpr int64_t WORK = {work};",
            "static int one_row(char* const* given, int64_t row, char* block) {",
            *("int fault = 0;", *head, *body, "return fault;", "}"),
        ]
        self.text = "\n".join(lines)

    def _loop(self, loop: Loop) -> Iterator[str]:
        jobs = [job for job in loop.jobs if job.formula]
        self._values = {}
        if not loop.shape:
            for job in jobs:
                self._values = {}
                yield from ("{", *self._job(job, None), "}")
            return
        *outer, length = loop.shape
        yield from (f"for (int64_t i{k} = 0; i{k} < {n}; i{k}++)" for k, n in enumerate(outer))
        yield "{"
        last = f"i{len(outer)}"
        if loop.kind == "serial":
            for job in jobs:
                if job.running:
                    yield f"{_summed_as(job)} {self._name(job)}_sum = {job.neutral};"
            yield f"for (int64_t {last} = 0; {last} < {length}; {last}++) {{"
            yield from (line for job in jobs for line in self._job(job, None))
            yield from "}}"
            return

        # The last run of lanes overlaps the one before, which spares a slow loop for the rest.
        lanes = min(_LANES[loop.kind], 1 << length.bit_length() - 1)
        totals = [job for job in jobs if job.combine and not job.target.strides[-1]]
        for job in totals:
            start = ", ".join([job.neutral] * lanes)
            yield f"alignas(64) {_type(job)} {self._name(job)}_lanes[] = {{{start}}};"
        body = [line for job in jobs for line in self._job(job, "lane >= again")]
        if not outer and length <= _UNROLLED * lanes:
            yield f"#pragma GCC unroll {_UNROLLED}"
        yield f"for (int64_t done = 0; done < {length}; done += {lanes}) {{"
        yield f"const int64_t first = done < {length - lanes} ? done : {length - lanes};"
        yield "const int again = done - first;"
        yield from self._ahead(jobs, last, lanes)
        yield "#pragma omp simd" + " reduction(| : fault)" * any("fault" in line for line in body)
        yield f"for (int lane = 0; lane < {lanes}; lane++) {{"
        yield from (f"const int64_t {last} = first + lane;", *body, "}", "}")
        for job in totals:
            name, combine = f"{self._name(job)}_lanes", job.combine or ""
            for half in (lanes >> k for k in range(1, lanes.bit_length())):
                yield "#pragma omp simd"
                yield f"for (int k = 0; k < {half}; k++)"
                yield f"{name}[k] = {combine.format(f'{name}[k]', f'{name}[k + {half}]')};"
            entry = self._entry(job.target)
            yield f"{entry} = {combine.format(entry, f'{name}[0]')};"
        yield "}"

    def _ahead(self, jobs: list[Job], last: str, lanes: int) -> Iterator[str]:
        """Ask for a later row's inputs: they are too many short runs for the processor to guess."""
        self._values = {}
        for one in dict.fromkeys(one for job in jobs for one in job.reads()):
            if one.strides[-1] == 1 and not one.indices and (pitch := _pitch(one.buffer)):
                for line in range(0, lanes * itemsize(one.buffer), 64):
                    at = f"(char*)&{self._entry(one)} + {pitch * 2 + line}"
                    yield f"{{ const int64_t {last} = done; __builtin_prefetch({at}); }}"

    def _job(self, job: Job, fresh: str | None) -> Iterator[str]:
        """`fresh` tells, in a vectorised loop, whether a lane is at a point for the first time."""
        if job.routine:
            starts = (f"&{self._entry(one)}" for one in (job.target, *job.operands))
            yield (job.formula or "").format(*starts)
            return
        for read in reversed(job.reads()):  # an index comes before the entry that it finds
            if read not in self._values:
                name = f"r{len(self._values)}"
                yield f"const {type_of(read.buffer.dtype)} {name} = {self._entry(read)};"
                self._values[read] = name
        name, target = self._name(job), job.target
        operands = (self._values[operand] for operand in job.operands)
        yield f"const {_type(job)} {name} = {(job.formula or '').format(*operands)};"
        if job.running:
            total = (job.combine or "").format(f"{name}_sum", f"{_summed_as(job)}({name})")
            yield f"{self._entry(target)} = {name}_sum = {total};"
        elif job.combine:
            entry = (
                self._entry(target) if not fresh or target.strides[-1] else f"{name}_lanes[lane]"
            )
            value = f"pick({fresh}, {name}, {job.neutral})" if fresh else name
            yield f"{entry} = {job.combine.format(entry, value)};"
        else:
            if len(target.buffer.jobs) == 1:
                self._values[target] = name
            if target.buffer in self._stored or target.buffer.root.address:
                yield f"{self._entry(target)} = {name};"

    def _entry(self, access: Access) -> str:
        terms = [f"i{k} * {stride}" for k, stride in enumerate(access.strides) if stride]
        for index in access.indices:
            number = self._values.get(index.number) or self._entry(index.number)
            terms.append(f"int64_t({number}) * {index.stride}")
        offset, buffer = " + ".join([*terms, str(access.offset)]), access.buffer
        if buffer.formula:
            return buffer.formula.format(offset)
        if buffer.home:
            return f"(({_stored_as(buffer)}*)&{self._entry(buffer.home)})[{offset}]"
        if buffer.address:
            start = "p{} + row * {} + {}".format(*buffer.address)
            return f"(({_stored_as(buffer)}*)({start}))[{offset}]"
        self._scratch[buffer] = None
        return f"{self._name(buffer)}[{offset}]"

    def _name(self, thing: Buffer | Job) -> str:
        return self._names.setdefault(thing, f"v{len(self._names)}")


def _type(job: Job) -> str:
    return type_of(job.target.buffer.dtype)


def _pitch(buffer: Buffer) -> int:
    """How many bytes further the next row's input is likely to lie; else 0."""
    if buffer.root.jobs:
        return 0
    if buffer.home:
        rows = buffer.home.indices[:1]
        return rows[0].stride * itemsize(buffer) if rows else _pitch(buffer.home.buffer)
    return buffer.address.pitch if buffer.address else 0


def _summed_as(job: Job) -> str:
    """As torch does it."""
    return "double" if job.target.buffer.dtype.is_floating_point else "int64_t"


def _stored_as(buffer: Buffer) -> str:
    return (
        "uint8_t" if buffer.dtype == torch.bool and buffer.root.address else type_of(buffer.dtype)
    )
