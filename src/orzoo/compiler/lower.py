"""From recorded operations to jobs."""

import math
import string
from functools import reduce
from typing import Any

import torch

from orzoo.compiler import indexing, ops
from orzoo.compiler.buffers import Memory, along, blank, dense, entries, innermost, with_axes
from orzoo.compiler.errors import Unsupported, lacking
from orzoo.compiler.ir import Access, Buffer
from orzoo.compiler.ops import converted, literal
from orzoo.compiler.trace import Call, Given, Ref

_FILLS = {"zeros": 0, "zero": 0, "ones": 1, "full": None, "scalar_tensor": None}
_UNSET = {"min": -math.inf, "max": math.inf, "nan": 0, "zero": 0, "alpha": 1}


def lower(memory: Memory, call: Call) -> None:
    name, given, result = call
    if 0 in result.shape:
        if given.get("self") == result:  # in place, on an empty slice
            return
        raise lacking(f"{name}, on an empty tensor")
    if given.get("rounding_mode"):
        name = f"{given['rounding_mode']}_divide"
    if "out" in given:
        kinds = {one.dtype for one in given.values() if isinstance(one, Ref)}
        if len(kinds) > 1:
            raise lacking(f"{name} into an `out` of another type")
    kind, like = name.removeprefix("new_").removesuffix("_like"), dense(result)
    if kind == "empty":
        made = blank(like)
    elif kind in _FILLS:
        made = _filled(like, given.get("fill_value", given.get("s", _FILLS[kind])))
    elif _copies_row_numbers(memory, call):
        made = memory.row_numbers(like)
    elif name in ops.TESTS or ops.elementwise(name, like.dtype):
        made = _elementwise(memory, name, given, like, in_place=given.get("self") == result)
    elif name in ops.REDUCTIONS:
        made = _reduce(memory, name, given, like)
    elif name in _OTHERS:
        made = _OTHERS[name](memory, name, given, like)
    else:
        raise lacking(name)
    memory.write(result, made)


def _copies_row_numbers(memory: Memory, call: Call) -> bool:
    source = call.arguments.get("src" if call.name == "copy" else "self")
    copies = call.name in ("clone", "to_copy", "copy") and call.result.dtype in indexing.INDICES
    return copies and isinstance(source, Ref) and memory.numbers_rows(source)


def _filled(like: Ref, value: Any) -> Buffer:
    return Buffer(like.dtype, math.prod(like.shape), formula=literal(value, like.dtype))


def _elementwise(memory: Memory, name: str, given: Given, like: Ref, in_place: bool) -> Buffer:
    """In place, torch computes in the operands' common type, and only then narrows the result."""
    dtype = _common_type(given) if in_place or name in ops.TESTS else like.dtype
    formula = ops.TESTS.get(name) or ops.elementwise(name, dtype)
    if formula is None:
        raise lacking(f"{name} of {dtype}")
    largest = torch.finfo(dtype).max if dtype.is_floating_point else 0
    unset = {**_UNSET, "posinf": largest, "neginf": -largest}
    terms: dict[str, str] = {}
    operands: list[Access] = []
    for key in dict.fromkeys(key for _, key, _, _ in string.Formatter().parse(formula) if key):
        value = unset[key] if given.get(key) is None else given[key]
        if isinstance(value, Ref):
            term = f"{{{len(operands)}}}"
            as_is = value.dtype == dtype or key in ("condition", "mask")
            terms[key] = term if as_is else converted(term, dtype)
            operands.append(memory.read(value, like))
        else:
            terms[key] = literal(value, dtype)
    return memory.compute(like, formula.format(**terms), operands)


def _common_type(given: Given) -> torch.dtype:
    first = _stand_in(given["self"])
    others = (given.get(key) for key in ("other", "exponent", "min", "max", "tensor1", "tensor2"))
    kinds = [torch.result_type(first, _stand_in(one)) for one in others if one is not None]
    return reduce(torch.promote_types, kinds) if kinds else first.dtype


def _stand_in(value: Any) -> Any:
    """Something that takes the same part in torch's choice of a common type."""
    if isinstance(value, Ref):
        return torch.empty([0] * bool(value.shape), dtype=value.dtype)
    return value


def _arange(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    start, step = given.get("start", 0), given.get("step", 1)
    if like.axis is not None:
        if (start, step) != (0, 1):
            raise Unsupported("a number that varies with the batch")
        return memory.row_numbers(like)
    # Torch counts in doubles, which matters only to fractions.
    kind = torch.float64 if like.dtype.is_floating_point and (start % 1 or step % 1) else like.dtype
    value = f"{literal(start, kind)} + {literal(step, kind)} * {converted('int32_t({0})', kind)}"
    return Buffer(like.dtype, like.shape[0], formula=converted(value, like.dtype))


def _reduce(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    source, dims = given["self"], given.get("dim")
    dims = [dims] if isinstance(dims, int) else dims or range(len(source.shape))
    gone = {along(source, dim) for dim in dims}
    term = converted("{0}", torch.bool if name in ("any", "all") else like.dtype)
    return _combined(memory, name, source, gone, like, term, [memory.read(source, source)])


def _combined(
    memory: Memory,
    name: str,
    over: Ref,
    gone: set[int],
    like: Ref,
    formula: str,
    operands: list[Access],
) -> Buffer:
    """A formula on the shape of `over`, reduced along the axes `gone`."""
    kept = list(like.strides)
    if len(kept) < len(over.shape):
        for axis in sorted(gone):
            kept.insert(axis, 0)
    combine, number = ops.reduction(name, like.dtype)
    made, neutral = blank(like), literal(number, like.dtype)
    first = memory.job(like, entries(made, like, like), neutral, [])
    # Early, so that the reduction can join the loop that makes its terms, and none is stored.
    memory.jobs.insert(0, memory.jobs.pop())
    target = entries(made, over._replace(strides=tuple(kept), offset=0), over)
    memory.job(over, target, formula, operands, combine=combine, neutral=neutral, after=(first,))
    return made


def _argbest(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    """The best value, and then the least place that has it."""
    source = given["self"]
    axis, values = along(source, given["dim"]), memory.read(source, source)
    shape = (*source.shape[:axis], 1, *source.shape[axis + 1 :])
    kept = like.strides
    if len(kept) < len(shape):
        kept = (*kept[:axis], 0, *kept[axis:])
    one = Ref(0, source.dtype, shape, kept, 0)
    best = _combined(memory, name.replace("arg", "a"), source, {axis}, one, "{0}", [values])
    place = Buffer(torch.int32, source.shape[axis], formula="int32_t({0})")
    steps = source._replace(strides=tuple(int(k == axis) for k in range(len(shape))), offset=0)
    operands = [values, entries(best, one, source), entries(place, steps, source)]
    formula = "pick(({0} == {1}) | ({0} != {0}), {2}, int32_t(0x7fffffff))"
    one = one._replace(dtype=torch.int32)
    first = _combined(memory, "amin", source, {axis}, one, formula, operands)
    return memory.compute(like, "{0}", [entries(first, like, like)])


def _running(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    axis, made = along(given["self"], given["dim"]), blank(like)
    over, (combine, number) = innermost(like, axis), ops.reduction(ops.RUNNING[name], like.dtype)
    term, operands = converted("{0}", like.dtype), [memory.read(given["self"], over)]
    how = {"combine": combine, "neutral": literal(number, like.dtype), "running": True}
    memory.job(
        over, entries(made, like, over), term, operands, **how if like.shape[axis] > 1 else {}
    )
    return made


def _order(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    """The indices of a `sort` or a `topk`."""
    source = given["self"]
    axis = along(source, given["dim"])
    wide, length = source.dtype.itemsize == 8, source.shape[axis]
    over = innermost(source, axis)._replace(dtype=torch.int64 if wide else torch.int32)
    falling = given["largest" if name == "topk" else "descending"]
    keys = memory.compute(over, "~" * falling + "ordered({0})", [memory.read(source, over)])
    stable = given.get("stable") or not source.strides[axis]  # torch leaves a broadcast as it is
    formula = f"sort_places<{stable:d}>({{0}}, {{1}}, {length});"
    if name == "topk":
        formula = f"top_places({{0}}, {{1}}, {length}, {given['k']}, {given['sorted']:d});"
    places = Buffer(torch.int32, keys.size)
    lines = over._replace(shape=(*over.shape[:axis], 1, *over.shape[axis + 1 :]))
    target, operand = entries(places, over, lines), entries(keys, over, lines)
    memory.job(lines, target, formula, [operand], routine=True)
    return memory.compute(like, "{0}", [entries(places, over, like)])


def _flip(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    source = given["self"]
    strides, offset = list(source.strides), source.offset
    for axis in (along(source, dim) for dim in given["dims"]):
        offset += strides[axis] * (source.shape[axis] - 1)
        strides[axis] *= -1
    backwards = source._replace(strides=tuple(strides), offset=offset)
    return memory.compute(like, "{0}", [memory.read(backwards, like)])


def _join(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    axis, made, offset = along(like, given["dim"]), blank(like), 0
    for piece in given["tensors"]:
        if name == "stack":
            piece = with_axes(piece, axis, 1)
        if 0 not in piece.shape:
            part = like._replace(shape=piece.shape, offset=offset)
            term = "{0}" if piece.dtype == like.dtype else converted("{0}", like.dtype)
            memory.job(part, entries(made, part, part), term, [memory.read(piece, part)])
            offset += piece.shape[axis] * like.strides[axis]
    return made


_OTHERS = {
    "arange": _arange,
    "flip": _flip,
    **dict.fromkeys(("argmax", "argmin"), _argbest),
    **dict.fromkeys(ops.RUNNING, _running),
    **dict.fromkeys(("sort", "topk"), _order),
    **dict.fromkeys(("cat", "stack"), _join),
    **indexing.LOWERINGS,
}
