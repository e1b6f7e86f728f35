"""Scheduled loops as C++."""

from collections.abc import Iterator

from orzoo.compiler.ir import Access, Buffer, Job
from orzoo.compiler.points import Points, stored_as, summed_as, type_made
from orzoo.compiler.schedule import OVERRUN, Loop, itemsize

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


class Writer(Points):
    """Its `text` defines the function `name`, which needs a block of `work` bytes."""

    def __init__(self, loops: list[Loop], name: str = "one_row") -> None:
        super().__init__(loops)
        self._overrun: set[Buffer] = set()
        body = [line for loop in loops for line in self._loop(loop)]
        head, self.work = [f"char* const p{k} = given[{k}];" for k in sorted(self.pointers)], 0
        for buffer in self._scratch:
            length = buffer.size + OVERRUN // itemsize(buffer) * (buffer in self._overrun)
            kind, own, size = stored_as(buffer), self._name(buffer), length * itemsize(buffer)
            if size <= _ON_STACK:
                head.append(f"alignas({64 if size > 32 else 8}) {kind} {own}[{length}];")
            else:
                head.append(f"{kind}* const {own} = ({kind}*)(block + {self.work});")
                self.work += -(-size // 64) * 64
        lines = [
            f"static int {name}(char* const* given, int64_t row, char* block) {{",
            *("int fault = 0;", *head, *body, "return fault;", "}", ""),
        ]
        self.text = "\n".join(lines)

    def look_ahead(self, loops: list[Loop], name: str) -> str:
        """A function that asks for the single entries that a row will look up in its inputs.

        An index is taken as it lies in an input, such as the action. Any other is taken as 0.
        """
        places = []
        for read in (read for loop in loops for job in loop.jobs for read in job.reads()):
            if not any(read.strides) and read.buffer.root.address and not read.buffer.root.jobs:
                self._values = {one: self._guess(one) for one in _indices(read)}
                places.append(self._entry(read._replace(strides=())))
        head = [f"char* const p{k} = given[{k}];" for k in sorted(self.pointers)]
        asked = [f"__builtin_prefetch(&{place});" for place in dict.fromkeys(places)]
        opening = f"static void {name}(char* const* given, int64_t row) {{"
        return "\n".join([opening, *head, *asked, "}\n"])

    def _guess(self, index: Access) -> str:
        sources = [read for job in index.buffer.jobs for read in job.reads()]
        if len(sources) != 1 or any(sources[0].strides):
            return "0"
        given = sources[0].buffer.address and not sources[0].buffer.jobs
        return self._entry(sources[0]) if given else "0"

    def _loop(self, loop: Loop) -> Iterator[str]:
        jobs = [job for job in loop.jobs if job.formula]
        if not loop.shape:
            for job in jobs:
                yield from ("{", *self._point([job]), "}")
            return
        if not jobs:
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
        elif loop.kind == "runs":
            yield from (f"const int64_t i{last} = 0;", *map(self._run, jobs))
        elif loop.kind == "serial":
            for job in jobs:
                if job.running:
                    yield f"{summed_as(job)} {self._name(job)}_sum = {job.neutral};"
            yield f"for (int64_t i{last} = 0; i{last} < {length}; i{last}++) {{"
            yield from (*self._point(jobs), "}")
        else:
            yield from self._vectorised(jobs, f"i{last}", length, _LANES[loop.kind])
        yield "}"

    def _run(self, job: Job) -> str:
        """In scratch it takes one move of a power of two, whose excess the next run overwrites."""
        (source,), made, self._values = job.operands, job.target.buffer, {}
        size = job.shape[-1] * itemsize(made)
        if not (made.home or source.buffer.root.address):
            size = 1 << (size - 1).bit_length()
            self._overrun |= {made, source.buffer.root}
        return f"__builtin_memcpy(&{self._entry(job.target)}, &{self._entry(source)}, {size});"

    def _vectorised(self, jobs: list[Job], axis: str, length: int, most: int) -> Iterator[str]:
        """Whole runs of lanes, and then for what is left runs of half as many, and so on."""
        lanes, start = min(most, 1 << length.bit_length() - 1), 0
        totals = [job for job in jobs if job.combine and not job.target.strides[-1]]
        # A load that all lanes share would become a branch, if only some of them use its value.
        self._values = {}
        yield from self._loads(one for job in jobs for one in job.reads() if not one.strides[-1])
        body = "\n".join(self._point(jobs, vectorised=True, loaded=self._values))
        simd = "#pragma omp simd" + " reduction(| : fault)" * ("fault" in body)
        for job in totals:
            yield f"alignas(64) {type_made(job)} {self._name(job)}_{lanes}[{lanes}];"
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
                yield f"alignas(64) {type_made(job)} {half}[{lanes}];"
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


def _merged(loop: Loop) -> list[int]:
    """Its shape, with the last axis running on through those before it where all memory does."""
    shape, touched = list(loop.shape), [a for job in loop.jobs for a in (job.target, *job.reads())]
    for axis in reversed(range(len(shape) - 1) if loop.kind in _LANES else ()):
        if any(one.strides[axis] != one.strides[-1] * shape[-1] for one in touched):
            break
        shape[axis], shape[-1] = 1, shape[axis] * shape[-1]
    return shape


def _indices(access: Access) -> list[Access]:
    within = _indices(access.buffer.home) if access.buffer.home else []
    return [index.number for index in access.indices] + within


def _each_lane(lanes: int, statement: str) -> tuple[str, str]:
    return "#pragma omp simd", f"for (int lane = 0; lane < {lanes}; lane++) {statement}"


def _pitch(buffer: Buffer) -> int:
    """How many bytes further the next row's input is likely to lie; else 0."""
    if buffer.root.jobs:
        return 0
    if buffer.home:
        rows = buffer.home.indices[:1]
        return rows[0].stride * itemsize(buffer) if rows else _pitch(buffer.home.buffer)
    return buffer.address.pitch if buffer.address else 0
