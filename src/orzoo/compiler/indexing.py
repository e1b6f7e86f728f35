"""Reading and writing at places that tensors give, as jobs."""

import torch

from orzoo.compiler import ops
from orzoo.compiler.buffers import Memory, along, blank, contiguous, dense, entries, with_axes
from orzoo.compiler.errors import Unsupported, lacking
from orzoo.compiler.ir import Access, Buffer, Index, Job
from orzoo.compiler.trace import Given, Ref

INDICES = (torch.int32, torch.int64)


def _index(memory: Memory, source: Ref, axis: int, numbers: Ref, over: Ref, wraps: bool) -> Index:
    """Checked places along an axis of `source`, for each point of `over`."""
    if numbers.dtype not in INDICES:
        raise Unsupported("indexing with a mask")
    length = memory.length(source, along(source, axis))
    once = tuple(n if step else 1 for n, step in zip(numbers.shape, numbers.strides, strict=True))
    like = dense(numbers._replace(dtype=torch.int32, shape=once))
    place = f"{{0}} + ({{0}} < 0) * {length}" if wraps else "{0}"
    formula = f"inside<{ops.type_of(numbers.dtype)}>({place}, {length}, fault)"
    checked = memory.compute(like, formula, [memory.read(numbers, like)])
    return Index(entries(checked, like, over), source.strides[axis])


def _without(ref: Ref, axis: int, shape: tuple[int, ...]) -> Ref:
    """A view of this shape that stays at the start of one axis."""
    return ref._replace(shape=shape, strides=(*ref.strides[:axis], 0, *ref.strides[axis + 1 :]))


def _check_rows(tensor: Ref, numbers: Ref) -> None:
    """Torch lets `tensor` be the larger, so their shapes do not show that their rows correspond."""
    shared = tensor.axis is None and numbers.axis is not None and not tensor.strides[numbers.axis]
    if tensor.axis != numbers.axis and not shared:
        raise Unsupported("an operation across rows")


def _gather(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    source, numbers = given["self"], given["index"]
    axis = along(source, given["dim"])
    if source.axis is not None or numbers.axis != axis:
        _check_rows(source, numbers)
    index = _index(memory, source, axis, numbers, like, wraps=False)
    read = memory.read(_without(source, axis, like.shape), like)
    return memory.compute(like, "{0}", [read._replace(indices=(index,))])


def _indexed(
    memory: Memory, buffer: Buffer, source: Ref, numbers: list[Ref | None], over: Ref, wraps: bool
) -> Access:
    """`source[*numbers]`, which has the shape of `over`."""
    given = {axis: one for axis, one in enumerate(numbers) if one is not None}
    rest = [axis for axis in range(len(source.shape)) if axis not in given]
    # The indices' axes stand where those indexed stood, or first if these lie apart.
    before = min(given) if max(given) - min(given) < len(given) else 0
    indices = tuple(
        _index(
            memory, source, axis, with_axes(one, len(one.shape), len(rest) - before), over, wraps
        )
        for axis, one in given.items()
        if axis != source.axis or not memory.numbers_rows(one)
    )
    shape, strides = (tuple(own[axis] for axis in rest) for own in (source.shape, source.strides))
    view = source._replace(shape=shape, strides=strides)
    view = with_axes(view, before, len(over.shape) - len(rest))
    return entries(buffer, view, over)._replace(indices=indices)


def _look_up(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    source = given["weight" if name == "embedding" else "self"]
    numbers = given["index" if "index" in given else "indices"]
    if not source.shape or (name == "take" and len(source.shape) > 1):
        raise lacking(f"{name} of a whole tensor")
    if name == "index_select":
        numbers = [None] * (given["dim"] % len(source.shape)) + [numbers]
    elif name != "index":
        numbers = [numbers]
    buffer = memory.read(source, source, by_row=numbers[0] is not None).buffer
    read = _indexed(memory, buffer, source, numbers, like, wraps=name in ("index", "take"))
    return memory.compute(like, "{0}", [read])


def _copy(memory: Memory, source: Ref, like: Ref) -> tuple[Buffer, Job]:
    made = blank(like)
    return made, memory.job(like, entries(made, like, like), "{0}", [memory.read(source, like)])


def _put(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    """`decompose` has broadcast the values."""
    over = contiguous(given["values"])
    if like.axis is None and over.axis is not None:
        raise Unsupported("an operation across rows")
    made, first = _copy(memory, given["self"], like)
    target = _indexed(memory, made, like, given["indices"], over, wraps=True)
    combine = ops.reduction("sum", like.dtype)[0] if given["accumulate"] else None
    values = memory.read(given["values"], over)
    memory.job(over, target, "{0}", [values], combine=combine, after=(first,))
    return made


def _scatter(memory: Memory, name: str, given: Given, like: Ref) -> Buffer:
    numbers, how = given["index"], "sum" if name == "scatter_add" else given.get("reduce")
    if like.axis != numbers.axis:
        raise Unsupported("an operation across rows")
    axis, over = along(like, given["dim"]), contiguous(numbers)
    made, first = _copy(memory, given["self"], like)
    index = _index(memory, like, axis, numbers, over, wraps=False)
    target = entries(made, _without(like, axis, over.shape), over)._replace(indices=(index,))
    if "src" in given:
        _check_rows(given["src"], numbers)
        formula, operands = "{0}", [memory.read(given["src"]._replace(shape=over.shape), over)]
    else:
        formula, operands = ops.literal(given["value"], like.dtype), []
    combine = how and ops.reduction({"add": "sum", "multiply": "prod"}.get(how, how), like.dtype)[0]
    memory.job(over, target, formula, operands, combine=combine, after=(first,))
    return made


LOWERINGS = {
    "gather": _gather,
    "index_put": _put,
    **dict.fromkeys(("index", "index_select", "embedding", "take"), _look_up),
    **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), _scatter),
}
