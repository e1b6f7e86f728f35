"""Scheduled loops as CUDA C++ for the 32 lanes of a warp."""

import math
import re
from collections.abc import Iterator
from itertools import combinations

from orzoo.compiler.errors import Unsupported
from orzoo.compiler.ir import Access, Buffer, Job
from orzoo.compiler.points import Points, stored_as, summed_as, type_made
from orzoo.compiler.prelude import BINARY, COMMON, UNARY
from orzoo.compiler.schedule import Loop, itemsize

LANES = 32
_MOST_SHARED = 12 * 1024  # bytes a row. More would leave a multiprocessor too few warps
_SHUFFLES = 10  # what adding up the lanes costs, in jobs
_SUM_OF_PRODUCTS = re.compile(r"[\w{}() *+-]+ [*+-] [\w{}() *+-]+")
_BARRIER = "__syncwarp();"

HEAD = f"""\
typedef unsigned char uint8_t;
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define INLINE static __device__ __forceinline__
#define DEVICE __device__
template <class To, class From> INLINE To bits_as(From from) {{
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}}
#define CAST(To, from) bits_as<To>(from)
#define INF CAST(double, 0x7ff0000000000000LL)
#define NOT_A_NUMBER CAST(double, 0x7ff8000000000000LL)
#define UNARY(F) INLINE float F(float a) {{ return ::F##f(a); }} \\
  INLINE double F(double a) {{ return ::F(a); }}
#define BINARY(F) INLINE float F(float a, float b) {{ return ::F##f(a, b); }} \\
  INLINE double F(double a, double b) {{ return ::F(a, b); }}
namespace math {{
{" ".join(f"UNARY({name})" for name in UNARY)}
{" ".join(f"BINARY({name})" for name in BINARY)}
INLINE double fma(double a, double b, double c) {{ return ::fma(a, b, c); }}
}}
{COMMON}
constexpr unsigned EVERY_LANE = 0xffffffff;
// The first pointer stands apart, so that it can be changed without a copy of the others.
struct Given {{
  char *first, *const *all;
  __device__ __forceinline__ char* operator[](int k) const {{ return k ? all[k] : first; }}
}};
"""


class WarpWriter(Points):
    """Its `text` defines `int name(Given, int64_t row, char* shared, char* block)`.

    All lanes call that, and any may return a fault. A barrier follows each loop. It needs `shared`
    bytes of shared memory, and a block of `work` bytes for what does not fit there.
    """

    def __init__(self, loops: list[Loop], name: str) -> None:
        super().__init__(loops)
        self._totals: dict[Access, str] = {}  # where a lane keeps its part of a reduction
        body, lives = list[str](), dict[Buffer, range]()
        for number, loop in enumerate(loops):
            if any(job.formula for job in loop.jobs):
                body += [*(self._loop(loop) if loop.shape else self._alone(loop)), _BARRIER]
            for buffer in self._scratch:
                lives[buffer] = range(
                    lives[buffer].start if buffer in lives else number, number + 1
                )
            self._scratch.clear()
        near, self.shared = _packed(lives, _MOST_SHARED)
        far, self.work = _packed({k: v for k, v in lives.items() if k not in near}, math.inf)
        head = [f"char* const p{k} = given[{k}];" for k in sorted(self.pointers)]
        for memory, places in (("shared", near), ("block", far)):
            for buffer, at in places.items():
                kind = stored_as(buffer)
                head.append(f"{kind}* const {self._name(buffer)} = ({kind}*)({memory} + {at});")
        lines = [
            f"INLINE int {name}(const Given given, int64_t row, char* shared, char* block) {{",
            *("const int lane = threadIdx.x;", "int fault = 0;", *head, *body),
            *("return fault;", "}", ""),
        ]
        self.text = "\n".join(lines)

    def _alone(self, loop: Loop) -> Iterator[str]:
        yield "if (lane == 0) {"
        for job in loop.jobs:
            if job.formula:
                yield from ("{", *self._point([job]), "}")
            elif job.target.buffer.dtype != job.operands[0].buffer.dtype:
                yield 'asm volatile("" ::: "memory");'  # NVRTC may assume that types never overlap
        yield "}"

    def _loop(self, loop: Loop) -> Iterator[str]:
        """The lanes share out the points of some axes, and each walks through the other axes."""
        jobs, shape = [job for job in loop.jobs if job.formula], loop.shape
        spread, running = _spread(jobs, shape), [job for job in jobs if job.running]
        sizes = (one.buffer.size for job in jobs for one in (job.target, *job.reads()))
        kind = "int" if max(math.prod(shape), *sizes) < 2**30 else "int64_t"
        walks = [
            f"for ({kind} i{k} = 0; i{k} < {n}; i{k}++)"
            for k, n in enumerate(shape)
            if k not in spread
        ]
        along = [walks.pop()] if running else []
        yield from (*walks, "{")
        totals = {job: f"{self._name(job)}_part" for job in _across(jobs, spread)}
        for job, part in totals.items():
            yield f"{type_made(job)} {part} = {job.neutral};"
        points = math.prod(shape[k] for k in spread)
        yield f"for ({kind} point = lane; point < {points}; point += {LANES}) {{"
        for k in spread:
            inner = math.prod(shape[later] for later in spread if later > k)
            yield f"const {kind} i{k} = point / {inner}{f' % {shape[k]}' * (k != spread[0])};"
        for job in running:
            yield f"{summed_as(job)} {self._name(job)}_sum = {job.neutral};"
        self._totals = {job.target: part for job, part in totals.items()}
        yield from (*along, "{", *self._point(jobs), "}", "}")
        self._totals, self._values = {}, {}
        for job, part in totals.items():
            combine, entry = (job.combine or "").format, self._entry(job.target)
            half = min(LANES, 1 << (points - 1).bit_length()) // 2
            yield f"for (int apart = {half}; apart; apart /= 2) {{"
            yield f"const {type_made(job)} other = __shfl_down_sync(EVERY_LANE, {part}, apart);"
            yield from (f"{part} = {combine(part, 'other')};", "}")
            yield f"if (lane == 0) {entry} = {combine(entry, part)};"
        yield "}"

    def _formula(self, job: Job) -> str:
        """Integers wrap around, as hashes need. NVRTC has no flag for that."""
        formula, dtype = super()._formula(job), job.target.buffer.dtype
        wraps = not dtype.is_floating_point and _SUM_OF_PRODUCTS.fullmatch(formula)
        return f"{'1ULL' if dtype.itemsize == 8 else '1U'} * {formula}" if wraps else formula

    def _entry(self, access: Access) -> str:
        buffer = access.buffer
        if buffer.home and buffer.root.address and itemsize(buffer) > itemsize(buffer.root):
            raise Unsupported("a field that is viewed as a wider type")  # it may be misaligned
        return self._totals.get(access) or super()._entry(access)


def _spread(jobs: list[Job], shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axes to share out. Of those that cost the same, the last, which lie side by side."""
    running = any(job.running for job in jobs)

    def safe(job: Job, axes: tuple[int, ...]) -> bool:
        """Each entry is one lane's, or the lanes add up. A scatter keeps its order in one lane."""
        own = [job.target.strides[k] != 0 for k in axes]
        adds_up = bool(job.combine) and not (any(own) or job.target.indices or running)
        return all(own) or adds_up

    def cost(axes: tuple[int, ...]) -> int:
        points = math.prod(shape[k] for k in axes)
        rounds = -(-points // LANES) * len(jobs) + _SHUFFLES * len(_across(jobs, axes))
        return math.prod(shape) // points * rounds

    free = range(len(shape) - running)
    every = [axes for n in range(len(free) + 1) for axes in combinations(free, n)]
    return min((axes for axes in reversed(every) if all(safe(job, axes) for job in jobs)), key=cost)


def _across(jobs: list[Job], spread: tuple[int, ...]) -> list[Job]:
    """The reductions in which the lanes add up."""
    return [job for job in jobs if not all(job.target.strides[k] for k in spread)]


def _packed(lives: dict[Buffer, range], room: float) -> tuple[dict[Buffer, int], int]:
    """Places for the buffers that fit, and their end. Those of different loops share memory."""
    places: dict[Buffer, range] = {}
    for buffer in sorted(lives, key=lambda one: one.size):
        life, at, size = lives[buffer], 0, -(-buffer.size * itemsize(buffer) // 8) * 8
        beside = (k for k in places if lives[k].start < life.stop and life.start < lives[k].stop)
        for taken in sorted(map(places.__getitem__, beside), key=lambda one: one.start):
            if taken.start < at + size:
                at = max(at, taken.stop)
        if at + size <= room:
            places[buffer] = range(at, at + size)
    end = max((place.stop for place in places.values()), default=0)
    return {buffer: place.start for buffer, place in places.items()}, end
