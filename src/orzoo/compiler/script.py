"""A function with loops as C++: stretches of torch operations, and statements between them.

It is recorded on a batch of one row, so nothing checks that it treats each row by itself. Each
stretch is lowered alone. The tensors that outlive it lie in a frame, where statements find them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from orzoo.compiler.buffers import Memory
from orzoo.compiler.cpu import Writer
from orzoo.compiler.ir import Address
from orzoo.compiler.lower import lower
from orzoo.compiler.ops import type_of
from orzoo.compiler.schedule import schedule
from orzoo.compiler.trace import Call, Function, Ref, Trace, _Run

Output = tuple[Ref, Address, Ref]
_SCRIPT: ContextVar["_Script"] = ContextVar("script")

# These hide the prelude's, which never branch, and so make each entry wait for the one before.
_BRANCHING = """
SMALL pick(int32_t first, T a, T b) { return first ? a : b; }
SMALL most(T a, T b) { return __builtin_expect(a != a, 0) ? a : a > b ? a : b; }
SMALL least(T a, T b) { return __builtin_expect(a != a, 0) ? a : a < b ? a : b; }
SMALL inside(T place, T length, int& fault) {
  return __builtin_expect(uint64_t(place) < uint64_t(length), 1) ? place : (fault = 1, 0);
}
"""


class Statement(NamedTuple):
    code: str  # C++ over pointers to the operands, {0}, {1}, ...
    operands: list[Ref]
    sets: bool  # all it does is to write to its first operand


def scripting() -> bool:
    """Whether the calling code is being recorded with its loops."""
    return _SCRIPT.get(None) is not None


def say(code: str, *operands: Tensor, sets: bool = False, before: int | None = None) -> int:
    """Add a `Statement`, at the end or `before` an earlier one. Returns its place."""
    script = _SCRIPT.get()
    place = len(script.calls) if before is None else before
    script.calls.insert(place, Statement(code, script._seen(operands), sets))
    return place


def variable(like: Tensor) -> Tensor:
    """A contiguous tensor that only statements write to."""
    made = like.new_zeros(like.shape)
    _SCRIPT.get().calls.pop()
    return made


class _Script(_Run):
    """A body is recorded whether or not its condition holds, so every index is made 0."""

    calls: list[Any]  # and statements

    def __init__(self, function: Function, inputs: list[Tensor]) -> None:
        token = _SCRIPT.set(self)
        try:
            super().__init__(function, [value.zero_() for value in inputs])
        finally:
            _SCRIPT.reset(token)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.ops.aten.take.default:  # with one row, it may look anywhere in a tensor
            args = args[0].view(-1), *args[1:]
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if isinstance(result, Tensor) and result.dtype == torch.int64 and not func.is_view:
            result.zero_()
        return result


def record_loops(function: Function, examples: Callable[[int], list[Tensor]]) -> Trace:
    """As `record`, with statements among the calls."""
    script = _Script(function, examples(1))
    inputs, outputs = (
        [ref._replace(axis=0) if ref.shape else ref for ref in refs]
        for refs in (script.inputs, script.outputs)
    )
    return Trace(inputs, script.constants, script.calls, outputs)


class Looping:
    """As a `Routine`, for what `record_loops` gives. Of a table it sees the row at `instance`."""

    def __init__(
        self,
        recorded: Trace,
        inputs: Sequence[tuple[Address, str | None]],
        outputs: Sequence[Output],
        first_constant: int,
        name: str,
        instance: Address,
    ) -> None:
        self.constants = [one.untyped_storage() for one in recorded.constants.values()]
        self._name, self._frame = name, Address(first_constant + len(self.constants))
        self._places: dict[int, tuple[Ref, Address]] = {}  # of each block, as it was made
        self._stretches: list[str] = []
        self.cost = self.work = 0
        columns = []
        for ref, (address, length) in zip(recorded.inputs, inputs, strict=True):
            self._places[ref.block] = ref._replace(axis=None), address
            if length:
                row = f"inside(*(int64_t*)({_start(instance)}), {length}, fault)"
                columns.append(f"at[{address.pointer}] += {row} * {_size(ref)};")
        for number, ref in enumerate(recorded.constants, first_constant):
            self._places[ref.block] = ref, Address(number)
        body = list(self._body(recorded, outputs))
        frame = self._frame.offset + -self._frame.offset % 64
        self.work += frame
        lines = [
            f"namespace of_{name} {{{_BRANCHING}",
            *self._stretches,
            f"static int {name}(char* const* given, int64_t row, char* frame) {{",
            f"char *at[{self._frame.pointer + 1}], *const block = frame + {frame};",
            "__builtin_memcpy(at, given, sizeof at - sizeof *at);",
            f"at[{self._frame.pointer}] = frame;",
            *("int fault = 0;", *columns, *body, "return fault;", "}}"),
            f"using of_{name}::{name};\n",
        ]
        self.text = "\n".join(lines)

    def _body(self, recorded: Trace, outputs: Sequence[Output]) -> Iterator[str]:
        parts = [list(part) for _, part in groupby(_needed(recorded), type)]
        used = [{ref.block for step in part for ref in _operands(step)} for part in parts]
        used.append({ref.block for ref in recorded.outputs})
        last = {block: k for k, blocks in enumerate(used) for block in blocks}
        for k, part in enumerate(parts):
            if isinstance(part[0], Statement):
                yield from (one.code.format(*map(self._pointer, one.operands)) for one in part)
                continue
            made = {call.result.block: call.result for call in reversed(part)}
            kept = [(v, self._address(v), v) for b, v in made.items() if last.get(b, k) > k]
            yield self._stretch(part, used[k] - {*made}, kept)
        yield self._stretch([], used[-1], [(v._replace(axis=None), *to) for v, *to in outputs])

    def _stretch(self, calls: Sequence[Call], reads: set[int], outputs: Sequence[Any]) -> str:
        memory, name = Memory(), f"stretch{len(self._stretches)}"
        for block in sorted(reads):
            memory.give(*self._places[block])
        for call in calls:
            lower(memory, call)
        loops = schedule(memory.jobs, [memory.hand_out(*output) for output in outputs])
        for loop in loops:  # these are short, and explicit lanes would double the time to build
            loop.kind = loop.kind if loop.kind == "interleaving" else "serial"
        self.cost += sum(math.prod(loop.shape) * len(loop.jobs) for loop in loops)
        writer = Writer(loops, name)
        self._stretches.append(writer.text)
        self.work = max(self.work, writer.work)
        return f"fault |= {name}(at, row, block);"

    def _address(self, ref: Ref) -> Address:
        """Of a tensor's block. One that is new gets room in the frame."""
        if ref.block not in self._places:
            start = self._frame.offset + -self._frame.offset % (64 if _size(ref) > 8 else 8)
            self._places[ref.block] = ref, self._frame._replace(offset=start)
            self._frame = self._frame._replace(offset=start + _size(ref))
        return self._places[ref.block][1]

    def _pointer(self, ref: Ref) -> str:
        kind = "uint8_t" if ref.dtype == torch.bool else type_of(ref.dtype)
        return f"(({kind}*)({_start(self._address(ref))}) + {ref.offset})"


def _start(address: Address) -> str:
    return "at[{}] + row * {} + {}".format(*address)


def _size(ref: Ref) -> int:
    return math.prod(ref.shape) * ref.dtype.itemsize


def _needed(recorded: Trace) -> list[Any]:
    """In a loop a step may serve an earlier one, so this looks until it finds no more."""
    wanted, kept = {ref.block for ref in recorded.outputs}, dict[int, Any]()
    while True:
        before = len(kept)
        for k, step in reversed(list(enumerate(recorded.calls))):
            if isinstance(step, Statement):
                serves = not step.sets or step.operands[0].block in wanted
            else:
                serves = step.result.block in wanted
            if serves and k not in kept:
                kept[k] = step
                wanted.update(ref.block for ref in _operands(step))
        if len(kept) == before:
            return [kept[k] for k in sorted(kept)]


def _operands(step: Call | Statement) -> Iterator[Ref]:
    for value in step.operands if isinstance(step, Statement) else step.arguments.values():
        yield from (one for one in (value if type(value) is list else [value]) if type(one) is Ref)
