"""Scheduled loops as C++."""

from collections.abc import Iterable, Iterator

import torch

from orzoo.compiler.ir import Access, Buffer, Job
from orzoo.compiler.ops import type_of
from orzoo.compiler.schedule import Loop, at_hand, itemsize

_LANES = {"wide": 16, "narrow": 64}
_ON_STACK = 2048  # bytes; larger scratch buffers lie in a block that each thread allocates

# Compilers turn a power of two of neighbouring stores into shuffles, but no other number.
INTERLEAVE = """
template <int ROWS, int COLUMNS, int64_t APART>
static inline __attribute__((always_inline)) void interleave_some(float* to, const float* from) {
  constexpr int EVEN = COLUMNS > 8 ? 16 : COLUMNS > 4 ? 8 : COLUMNS > 2 ? 4 : 2;
  alignas(64) float padded[ROWS * EVEN];
  float* const rows = EVEN == COLUMNS ? to : padded;
#pragma omp simd
  for (int row = 0; row < ROWS; row++)
#pragma GCC unroll 16
    for (int k = 0; k < EVEN; k++) rows[row * EVEN + k] = from[(k < COLUMNS ? k : 0) * APART + row];
  if (EVEN == COLUMNS) return;
  for (int row = 0; row < ROWS - 1; row++)
    __builtin_memcpy(to + row * COLUMNS, padded + row * EVEN, 4 * EVEN);
  __builtin_memcpy(to + (ROWS - 1) * COLUMNS, padded + (ROWS - 1) * EVEN, 4 * COLUMNS);
}
template <int64_t ROWS, int COLUMNS, int64_t APART>
static inline void interleave(float* to, const float* from) {
  constexpr int64_t RUN = ROWS < 8 ? 4 : ROWS < 16 ? 8 : 16, WHOLE = ROWS / RUN * RUN;
  constexpr int64_t LAST = ROWS - WHOLE > 8 ? 16 : ROWS - WHOLE > 4 ? 8 : 4;
  for (int64_t row = 0; row < WHOLE; row += RUN)
    interleave_some<RUN, COLUMNS, APART>(to + row * COLUMNS, from + row);
  if (WHOLE < ROWS)
    interleave_some<LAST, COLUMNS, APART>(to + (ROWS - LAST) * COLUMNS, from + ROWS - LAST);
}
"""


class Writer:
    """Its `text` defines the function `name`, which needs a block of `work` bytes."""

    def __init__(self, loops: list[Loop], name: str = "one_row") -> None:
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
        body = [line for loop in loops for line in self._loop(loop)]
        head, self.work = [f"char* const p{k} = given[{k}];" for k in sorted(self.pointers)], 0
        for buffer in self._scratch:
            kind, own, size = _stored_as(buffer), self._name(buffer), buffer.size * itemsize(buffer)
            if size <= _ON_STACK:
                head.append(f"alignas({64 if size > 32 else 8}) {kind} {own}[{buffer.size}];")
            else:
                head.append(f"{kind}* const {own} = ({kind}*)(block + {self.work});")
                self.work += -(-size // 64) * 64
        lines = [
            f"static int {name}(char* const* given, int64_t row, char* block) {{",
            *("int fault = 0;", *head, *body, "return fault;", "}", ""),
        ]
        self.text = "\n".join(lines)

    def _loop(self, loop: Loop) -> Iterator[str]:
        jobs = [job for job in loop.jobs if job.formula]
        if not loop.shape:
            for job in jobs:
                yield from ("{", *self._point([job]), "}")
            return
        *outer, length = _merged(loop)
        last = len(outer)
        for axis, n in enumerate(outer[: -1 if loop.kind == "interleaving" else None]):
            yield f"for (int64_t i{axis} = 0; i{axis} < {n}; i{axis}++)"
        yield "{"
        if loop.kind == "interleaving":
            self._values = {}
            yield f"const int64_t i{last - 1} = 0, i{last} = 0;"
            for job in jobs:
                (source,), sizes = job.operands, f"{outer[-1]}, {length}"
                places = f"&{self._entry(job.target)}, &{self._entry(source)}"
                yield f"interleave<{sizes}, {source.strides[-1]}>({places});"
        elif loop.kind == "serial":
            for job in jobs:
                if job.running:
                    yield f"{_summed_as(job)} {self._name(job)}_sum = {job.neutral};"
            yield f"for (int64_t i{last} = 0; i{last} < {length}; i{last}++) {{"
            yield from (*self._point(jobs), "}")
        else:
            yield from self._vectorised(jobs, f"i{last}", length, _LANES[loop.kind])
        yield "}"

    def _vectorised(self, jobs: list[Job], axis: str, length: int, most: int) -> Iterator[str]:
        """Whole runs of lanes, and then for what is left runs of half as many, and so on."""
        lanes, start = min(most, 1 << length.bit_length() - 1), 0
        totals = [job for job in jobs if job.combine and not job.target.strides[-1]]
        # A load that all lanes share would become a branch, if only some of them use its value.
        self._values = {}
        yield from self._loads(one for job in jobs for one in job.reads() if not one.strides[-1])
        shared = self._values.copy()
        body = "\n".join(self._point(jobs, shared))
        simd = "#pragma omp simd" + " reduction(| : fault)" * ("fault" in body)
        for job in totals:
            yield f"alignas(64) {_type(job)} {self._name(job)}_{lanes}[{lanes}];"
            yield from _each_lane(lanes, f"{self._name(job)}_{lanes}[lane] = {job.neutral};")
        while True:
            if (end := length // lanes * lanes) > start:
                yield "#pragma GCC unroll 1"
                yield f"for (int64_t first = {start}; first < {end}; first += {lanes}) {{"
                yield from self._ahead(jobs, axis, lanes) if not start else ()
                yield from (simd, f"for (int lane = 0; lane < {lanes}; lane++) {{")
                yield f"const int64_t {axis} = first + lane;"
                yield from (body.replace("_LANES", f"_{lanes}"), "}", "}")
            if lanes == 1:
                break
            start, lanes = end, lanes // 2
            for job in totals:
                half, whole = (f"{self._name(job)}_{n}" for n in (lanes, 2 * lanes))
                both = (job.combine or "").format(f"{whole}[lane]", f"{whole}[lane + {lanes}]")
                yield f"alignas(64) {_type(job)} {half}[{lanes}];"
                yield from _each_lane(lanes, f"{half}[lane] = {both};")
        self._values = {}
        for job in totals:
            entry = self._entry(job.target)
            yield f"{entry} = {(job.combine or '').format(entry, f'{self._name(job)}_1[0]')};"

    def _ahead(self, jobs: list[Job], axis: str, lanes: int) -> Iterator[str]:
        """Ask for a later row's inputs: they are too many short runs for the processor to guess."""
        self._values = {}
        for one in dict.fromkeys(one for job in jobs for one in job.reads()):
            if one.strides[-1] == 1 and not one.indices and (pitch := _pitch(one.buffer)):
                for line in range(0, lanes * itemsize(one.buffer), 64):
                    at = f"(char*)&{self._entry(one)} + {pitch * 2 + line}"
                    yield f"{{ const int64_t {axis} = first; __builtin_prefetch({at}); }}"

    def _loads(self, reads: Iterable[Access]) -> Iterator[str]:
        for read in reversed(list(reads)):  # an index comes before the entry that it finds
            if read not in self._values:
                name = f"r{len(self._values)}"
                yield f"const {type_of(read.buffer.dtype)} {name} = {self._entry(read)};"
                self._values[read] = name

    def _point(self, jobs: list[Job], shared: dict[Access, str] | None = None) -> Iterator[str]:
        """The jobs at one point. Stores come last, since they may replace what the others read.

        In a vectorised loop, the values that all lanes have `shared` are at hand.
        """
        self._values, stores, vectorised = dict(shared or {}), [], shared is not None
        for job in jobs:
            if job.routine:
                starts = (f"&{self._entry(one)}" for one in (job.target, *job.operands))
                yield (job.formula or "").format(*starts)
                continue
            yield from self._loads(job.reads())
            name, target = self._name(job), job.target
            operands = (self._values[operand] for operand in job.operands)
            yield f"const {_type(job)} {name} = {(job.formula or '').format(*operands)};"
            if job.running:
                total = (job.combine or "").format(f"{name}_sum", f"{_summed_as(job)}({name})")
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
            self.pointers.add(buffer.address.pointer)
            start = "p{} + row * {} + {}".format(*buffer.address)
            return f"(({_stored_as(buffer)}*)({start}))[{offset}]"
        self._scratch[buffer] = None
        return f"{self._name(buffer)}[{offset}]"

    def _name(self, thing: Buffer | Job) -> str:
        return self._names.setdefault(thing, f"v{len(self._names)}")


def _merged(loop: Loop) -> list[int]:
    """Its shape, with the last axis running on through those before it where all memory does."""
    shape, touched = list(loop.shape), [a for job in loop.jobs for a in (job.target, *job.reads())]
    for axis in reversed(range(len(shape) - 1) if loop.kind in _LANES else ()):
        if any(one.strides[axis] != one.strides[-1] * shape[-1] for one in touched):
            break
        shape[axis], shape[-1] = 1, shape[axis] * shape[-1]
    return shape


def _each_lane(lanes: int, statement: str) -> tuple[str, str]:
    return "#pragma omp simd", f"for (int lane = 0; lane < {lanes}; lane++) {statement}"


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
