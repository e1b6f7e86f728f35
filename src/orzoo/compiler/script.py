"""A function with loops as C++: stretches of torch operations, and statements between them.

The function is recorded on a batch of one row. Each stretch is lowered by itself, and the tensors
that outlive it lie in a frame, which is where the statements find them.
"""

import math
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from orzoo.compiler.buffers import Memory, contiguous, dense
from orzoo.compiler.cpu import Writer
from orzoo.compiler.ir import Address
from orzoo.compiler.lower import lower
from orzoo.compiler.ops import TYPES
from orzoo.compiler.runtime import HEAD
from orzoo.compiler.schedule import schedule
from orzoo.compiler.trace import Call, Function, Ref, _Run
from orzoo.core.tensors import as_traced

# These hide the prelude's, which never branch, and so make each entry wait for the one before.
_BRANCHING = """
SMALL pick(int32_t first, T a, T b) { return first ? a : b; }
SMALL most(T a, T b) { return __builtin_expect(a != a, 0) ? a : a > b ? a : b; }
SMALL least(T a, T b) { return __builtin_expect(a != a, 0) ? a : a < b ? a : b; }
SMALL inside(T place, T length, int& fault) {
  return __builtin_expect(uint64_t(place) < uint64_t(length), 1) ? place : (fault = 1, 0);
}
"""
_SCRIPT: ContextVar["Script | None"] = ContextVar("script", default=None)


class Statement(NamedTuple):
    code: str  # C++ over pointers to the operands, {0}, {1}, ...
    operands: list[Ref]
    sets: bool  # all it does is to write to its first operand


def scripting() -> bool:
    """Whether the calling code is being recorded with its loops."""
    return _SCRIPT.get() is not None


def say(code: str, *operands: Tensor, sets: bool = False, before: int | None = None) -> int:
    """Add a `Statement`, at the end or `before` an earlier one. Returns its place."""
    script = _SCRIPT.get()
    assert script is not None
    place = len(script.calls) if before is None else before
    script.calls.insert(place, Statement(code, script._seen(operands), sets))  # type: ignore[arg-type]
    return place


def variable(like: Tensor) -> Tensor:
    """A contiguous tensor that only statements write to."""
    script, made = _SCRIPT.get(), like.clone(memory_format=torch.contiguous_format)
    assert script is not None
    script.calls.pop()
    return made


class Script(_Run):
    def __init__(self, function: Function, inputs: list[Tensor]) -> None:
        """`inputs` are contiguous zeros, and no two share memory."""
        token = _SCRIPT.set(self)
        try:
            with as_traced():
                super().__init__(function, inputs)
        finally:
            _SCRIPT.reset(token)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """A body is recorded whether or not its condition holds, so any index is made 0."""
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if isinstance(result, Tensor) and result.dtype == torch.int64 and not func.is_view:
            result.zero_()
        return result


class Program:
    """Its `text` defines `one_row`, and how many bytes of `WORK` that needs.

    `one_row` takes pointers to a row of each input that it `reads`, to the constants, and to a row
    of each output; the work block; and a `Log`.
    """

    def __init__(self, script: Script) -> None:
        steps = _needed(script.calls, script.outputs)
        parts = [list(part) for _, part in groupby(steps, type)]
        used = [{ref.block for step in part for ref in _operands(step)} for part in parts]
        used.append({ref.block for ref in script.outputs})
        wanted = set().union(*used)
        self.reads = [ref.block in wanted for ref in script.inputs]
        given = [*(ref for ref in script.inputs if ref.block in wanted), *script.constants]
        self._whole = {ref.block: ref for ref in given}  # the tensor that a block was made as
        self._starts = {ref.block: f"given[{k}]" for k, ref in enumerate(given)}
        self._frame, self._stretches = 0, list[str]()
        body, last = [], {block: k for k, blocks in enumerate(used) for block in blocks}
        for k, part in enumerate(parts):
            if isinstance(part[0], Statement):
                body += map(self._statement, part)
                continue
            made = {call.result.block: call.result for call in reversed(part)}
            kept = [made[block] for block in made if last.get(block, k) > k]
            body.append(
                self._stretch(
                    part, used[k] - {*made}, [(ref, ref, self._start(ref)) for ref in kept]
                )
            )
        outputs = [
            (ref, contiguous(ref), f"given[{k}]")
            for k, ref in enumerate(script.outputs, len(given))
        ]
        body.append(self._stretch([], used[-1], outputs))
        self.text = "\n".join(
            [
                HEAD,
                *self._stretches,
                "constexpr int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }",
                f"constexpr int64_t FRAME = {self._frame}, WORK = FRAME + "
                + "".join(f"larger(s{k}::WORK, " for k in range(len(self._stretches)))
                + "0"
                + ")" * len(self._stretches)
                + ";",
                "static int one_row(char* const* given, char* frame) {",
                *("int fault = 0;", *body, "return fault;", "}"),
            ]
        )

    def _start(self, ref: Ref) -> str:
        """Of a tensor's block. One that is new gets room in the frame."""
        if ref.block not in self._starts:
            self._whole[ref.block], self._starts[ref.block] = ref, f"frame + {self._frame}"
            size = math.prod(ref.shape) * ref.dtype.itemsize
            self._frame += size + -size % 64
        return self._starts[ref.block]

    def _statement(self, statement: Statement) -> str:
        def pointer(ref: Ref) -> str:
            kind = TYPES[ref.dtype] if ref.dtype.itemsize > 1 else "uint8_t"
            return f"(({kind}*)({self._start(ref)}) + {ref.offset})"

        return statement.code.format(*map(pointer, statement.operands))

    def _stretch(
        self, calls: Sequence[Call], reads: set[int], outputs: list[tuple[Ref, Ref, str]]
    ) -> str:
        """An output is a tensor, one with the strides that it is stored with, and its start."""
        memory, pointers = Memory(), {"frame": 0}

        def address(start: str) -> Address:
            pointer, _, offset = start.partition(" + ")
            return Address(pointers.setdefault(pointer, len(pointers)), 0, int(offset or 0))

        for block in sorted(reads):
            memory.give(self._whole[block], address(self._starts[block]))
        for call in calls:
            lower(memory, _flat(call) if call.name == "take" else call)
        handed = [memory.hand_out(ref, address(start), like) for ref, like, start in outputs]
        writer = Writer(schedule(memory.jobs, handed))
        text = f"constexpr int64_t WORK = {writer.work};\n{writer.text}"
        name = f"s{len(self._stretches)}"
        self._stretches.append(f"namespace {name} {{{_BRANCHING}{text}\n}}")
        passed = f"char* const at[] = {{{', '.join(pointers)}}};"
        return f"{{ {passed} fault |= {name}::one_row(at, 0, frame + FRAME); }}"


def _flat(take: Call) -> Call:
    """A batch of one has no rows to mix, so `take` may look anywhere in a tensor."""
    source = take.arguments["self"]
    if dense(source).strides != contiguous(source).strides or dense(source).strides != tuple(
        s * (n > 1) for s, n in zip(source.strides, source.shape, strict=True)
    ):
        return take
    flat = source._replace(shape=(math.prod(source.shape),), strides=(1,))
    return take._replace(arguments=take.arguments | {"self": flat})


def _needed(steps: Sequence[Any], outputs: list[Ref]) -> list[Any]:
    """In a loop a step may serve an earlier one, so this looks until it finds no more."""
    wanted, kept = {ref.block for ref in outputs}, dict[int, Any]()
    while True:
        before = len(kept)
        for k, step in reversed(list(enumerate(steps))):
            if k in kept:
                continue
            if isinstance(step, Statement):
                serves = not step.sets or step.operands[0].block in wanted
            else:
                serves = step.result.block in wanted
            if serves:
                kept[k] = step
                wanted.update(ref.block for ref in _operands(step))
        if len(kept) == before:
            return [kept[k] for k in sorted(kept)]


def _operands(step: Call | Statement) -> Iterator[Ref]:
    for value in step.operands if isinstance(step, Statement) else step.arguments.values():
        yield from (one for one in (value if type(value) is list else [value]) if type(one) is Ref)
