"""From recorded operations to jobs."""

import math
import string
from functools import reduce
from typing import Any

import torch

from orzoo.compiler import ops
from orzoo.compiler.buffers import Memory, axes_of, contiguous, dense, entries
from orzoo.compiler.ir import Access, Buffer, Index
from orzoo.compiler.ops import converted, literal
from orzoo.compiler.trace import Call, Ref, Unsupported, lacking

Given = dict[str, Any]
_FILLS = {"zeros": 0, "zero": 0, "ones": 1, "full": None, "scalar_tensor": None}
_UNSET = {"min": -math.inf, "max": math.inf, "nan": 0, "zero": 0, "alpha": 1}


def lower(memory: Memory, call: Call) -> None:
    name, given, result = call
    if 0 in result.shape or given.get("rounding_mode"):
        raise lacking(f"{name}, with a rounding mode or on an empty tensor")
    if "out" in given:
        kinds = {one.dtype for one in given.values() if isinstance(one, Ref)}
        if len(kinds) > 1:
            raise lacking(f"{name} into an `out` of another type")
    kind, like = name.removeprefix("new_").removesuffix("_like"), dense(result)
    if kind == "empty":
        made = _blank(like)
    elif kind in _FILLS:
        made = _filled(like, given.get("fill_value", given.get("s", _FILLS[kind])))
    elif name in ops.TESTS or ops.elementwise(name, like.dtype):
        made = _elementwise(memory, name, given, like, in_place=given.get("self") == result)
    elif name in ops.REDUCTIONS:
        made = _reduce(memory, name, given, like)
    elif name in _OTHERS:
        made = _OTHERS[name](memory, name, given, like)
    else:
        raise lacking(name)
    memory.write(result, made)


def _blank(like: Ref) -> Buffer:
    return Buffer(like.dtype, math.prod(like.shape))


def _filled(like: Ref, value: Any) -> Buffer:
    return Buffer(like.dtype, math.prod(like.shape), formula=literal(value, like.dtype))


def _along(ref: Ref, dim: int) -> int:
    """The axis that an operation runs along, which must not be the batch's."""
    if not ref.shape or (axis := dim % len(ref.shape)) == ref.axis:
        raise Unsupported("an operation across rows")
    return axis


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
    others = (given.get(key) for key in ("other", "min", "max", "tensor1", "tensor2"))
    kinds = [torch.result_type(first, _stand_in(one)) for one in others if one is not None]
    return reduce(torch.promote_types, kinds) if kinds else first.dtype


def _stand_in(value: Any) -> Any:
    """Something that takes the same part in torch's choice of a common type."""
    if isinstance(value, Ref):
        return torch.empty([0] * bool(value.shape), dtype=value.dtype)
    return value


def _arange(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    start, step = (literal(given.get(*key), like.dtype) for key in (("start", 0), ("step", 1)))
    place = converted("int32_t({0})", like.dtype)
    return Buffer(like.dtype, like.shape[0], formula=f"{start} + {step} * {place}")


def _reduce(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    source, dims = given["self"], given.get("dim")
    dims = [dims] if isinstance(dims, int) else dims or range(len(source.shape))
    gone = {_along(source, dim) for dim in dims}
    term = converted("{0}", like.dtype)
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
    combine, number = ops.REDUCTIONS[name]
    if like.dtype == torch.uint8 and name in ("any", "all"):
        raise lacking(f"{name} of bytes")
    made, neutral = _blank(like), literal(number, like.dtype)
    first = memory.job(like, entries(made, like, like), neutral, [])
    target = entries(made, over._replace(strides=tuple(kept), offset=0), over)
    memory.job(over, target, formula, operands, combine=combine, neutral=neutral, after=(first,))
    return made


def _argbest(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    """The best value, and then the least place that has it."""
    source = given["self"]
    if given["dim"] is None:
        raise lacking(f"{name} of a whole tensor")
    axis, values = _along(source, given["dim"]), memory.read(source, source)
    shape = (*source.shape[:axis], 1, *source.shape[axis + 1 :])
    kept = like.strides
    if len(kept) < len(shape):
        kept = (*kept[:axis], 0, *kept[axis:])
    one = Ref(0, source.dtype, shape, kept, 0)
    best = _combined(memory, name.replace("arg", "a"), source, {axis}, one, "{0}", [values])
    place = Buffer(torch.int32, source.shape[axis], formula="int32_t({0})")
    along = source._replace(strides=tuple(int(k == axis) for k in range(len(shape))), offset=0)
    operands = [values, entries(best, one, source), entries(place, along, source)]
    formula = "pick(({0} == {1}) | ({0} != {0}), {2}, int32_t(0x7fffffff))"
    one = one._replace(dtype=torch.int32)
    first = _combined(memory, "amin", source, {axis}, one, formula, operands)
    return memory.compute(like, "{0}", [entries(first, like, like)])


def _cumsum(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    axis = _along(given["self"], given["dim"])
    term, operands = converted("{0}", like.dtype), [memory.read(given["self"], like)]
    if like.shape[axis] == 1:
        return memory.compute(like, term, operands)
    if axis != axes_of(like)[-1]:
        raise Unsupported("a cumulative sum along an outer axis")
    made = _blank(like)
    memory.job(like, entries(made, like, like), term, operands, combine="{0} + {1}", running=True)
    return made


def _join(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    axis, made, offset = _along(like, given["dim"]), _blank(like), 0
    for piece in given["tensors"]:
        if name == "stack":
            piece = _with_axes(piece, axis, 1, len(piece.shape) - axis)
        if 0 not in piece.shape:
            part = like._replace(shape=piece.shape, offset=offset)
            term = "{0}" if piece.dtype == like.dtype else converted("{0}", like.dtype)
            memory.job(part, entries(made, part, part), term, [memory.read(piece, part)])
            offset += piece.shape[axis] * like.strides[axis]
    return made


def _with_axes(ref: Ref, before: int, count: int, after: int, drop: int = 0) -> Ref:
    """`count` axes of length 1 after the first `before`, in place of `drop` of its own."""
    rest = slice(before + drop, before + drop + after)
    shape = (*ref.shape[:before], *[1] * count, *ref.shape[rest])
    strides = (*ref.strides[:before], *[0] * count, *ref.strides[rest])
    axis = ref.axis if ref.axis is None or ref.axis < before else ref.axis + count - drop
    return ref._replace(shape=shape, strides=strides, axis=axis)


def _index(memory: Memory, source: Ref, axis: int, numbers: Ref, over: Ref, wraps: bool) -> Index:
    """Checked places along an axis of `source`, for each point of `over`."""
    if numbers.dtype not in (torch.int32, torch.int64):
        raise Unsupported("indexing with a mask")
    length = memory.length(source, _along(source, axis))
    once = tuple(n if step else 1 for n, step in zip(numbers.shape, numbers.strides, strict=True))
    like = dense(numbers._replace(dtype=torch.int32, shape=once))
    place = f"{{0}} + ({{0}} < 0) * {length}" if wraps else "{0}"
    formula = f"inside<{ops.type_of(numbers.dtype)}>({place}, {length}, fault)"
    checked = memory.compute(like, formula, [memory.read(numbers, like)])
    return Index(entries(checked, like, over), source.strides[axis])


def _without(ref: Ref, axis: int, shape: tuple[int, ...]) -> Ref:
    """A view of this shape that stays at the start of one axis."""
    return ref._replace(shape=shape, strides=(*ref.strides[:axis], 0, *ref.strides[axis + 1 :]))


def _gather(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    source, numbers = given["self"], given["index"]
    axis = _along(source, given["dim"])
    if source.axis not in (None, numbers.axis):
        raise Unsupported("an operation across rows")
    index = _index(memory, source, axis, numbers, like, wraps=False)
    read = memory.read(_without(source, axis, like.shape), like)
    return memory.compute(like, "{0}", [read._replace(indices=(index,))])


def _look_up(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    """Indexing some neighbouring axes with tensors."""
    source = given["weight" if name == "embedding" else "self"]
    numbers = given["index" if "index" in given else "indices"]
    if name == "index_select":
        numbers = [None] * _along(source, given["dim"]) + [numbers]
    elif name != "index":
        numbers = [numbers]
    axes = [axis for axis, one in enumerate(numbers) if one is not None]
    if axes[-1] - axes[0] >= len(axes) or (name == "take" and len(source.shape) != 1):
        raise Unsupported("indexing axes that lie apart")
    after = len(source.shape) - axes[-1] - 1
    indices = tuple(
        _index(
            memory,
            source,
            axis,
            _with_axes(numbers[axis], len(numbers[axis].shape), after, 0),
            like,
            wraps=name in ("index", "take"),
        )
        for axis in axes
    )
    rest = _with_axes(source, axes[0], len(like.shape) - axes[0] - after, after, drop=len(axes))
    read = memory.read(rest, like, by_row=axes[0] == 0)
    return memory.compute(like, "{0}", [read._replace(indices=indices)])


def _scatter(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    source, numbers, made = given["self"], given["index"], _blank(like)
    how = "sum" if name == "scatter_add" else given.get("reduce")
    if how not in (None, *ops.REDUCTIONS) or not given.get("include_self", True):
        raise lacking(f"{name} by {how}")
    if source.axis != numbers.axis or (how and like.dtype == torch.bool):
        raise lacking(f"{name} across rows, or of flags")
    axis, over = _along(source, given["dim"]), contiguous(numbers)
    first = memory.job(like, entries(made, like, like), "{0}", [memory.read(source, like)])
    index = _index(memory, like._replace(axis=source.axis), axis, numbers, over, wraps=False)
    target = entries(made, _without(like, axis, over.shape), over)._replace(indices=(index,))
    if "src" in given:
        formula, operands = "{0}", [memory.read(given["src"]._replace(shape=over.shape), over)]
    else:
        formula, operands = literal(given["value"], like.dtype), []
    combine = how and ops.REDUCTIONS[how][0]
    memory.job(over, target, formula, operands, combine=combine, after=(first,))
    return made


_OTHERS = {
    "arange": _arange,
    "cumsum": _cumsum,
    "gather": _gather,
    **dict.fromkeys(("argmax", "argmin"), _argbest),
    **dict.fromkeys(("cat", "stack"), _join),
    **dict.fromkeys(("index", "index_select", "embedding", "take"), _look_up),
    **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), _scatter),
}
