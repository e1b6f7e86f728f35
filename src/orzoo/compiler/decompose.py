"""Torch's larger operations, in terms of those that `lower` knows.

Torch has such a table too, but importing it takes seconds. Here each function takes an operation's
first argument, and the others by the names in its schema. It may return None, or call the operation
itself, and that is then recorded as it is. Whatever mixes rows is refused in its parts.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from orzoo.compiler import products
from orzoo.compiler.errors import Unsupported, lacking

Dims = list[int] | None
Pair = tuple[Tensor, Tensor]


def _places(x: Tensor, dim: int) -> Tensor:
    """0, 1, 2, ... along an axis of `x`, to be broadcast with it."""
    return torch.arange(x.shape[dim], device=x.device).view(-1, *[1] * (~dim % x.ndim))


def _floats(x: Tensor) -> Tensor:
    return x if x.is_floating_point() else x.to(torch.get_default_dtype())


def _pow(x: Any, exponent: Any) -> Tensor | None:
    """These are torch's own special cases, so the bits are the same."""
    if isinstance(exponent, Tensor):
        return None
    x = x.to(torch.result_type(x, exponent))
    cases: dict[float, Callable[[], Tensor]] = {
        **{1: x.clone, 2: lambda: x * x, 3: lambda: x * x * x},
        **{0.5: x.sqrt, -0.5: x.rsqrt, -1: x.reciprocal, -2: lambda: (x * x).reciprocal()},
    }
    return cases[exponent]() if exponent in cases else None


def _round(x: Tensor, decimals: int = 0) -> Tensor | None:
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return (x / scale).round() * scale
    return (x * scale).round() / scale if decimals else None


def _lerp(x: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    if not isinstance(weight, Tensor):
        weight = x.new_full((), weight)
    return torch.where(weight.abs() < 0.5, x + weight * (end - x), end - (end - x) * (1 - weight))


def _logaddexp(x: Tensor, other: Tensor) -> Tensor:
    return x.where(x.isinf() & (x == other), x.maximum(other) + (-(x - other).abs()).exp().log1p())


def _logit(x: Tensor, eps: float | None) -> Tensor:
    x = _floats(x) if eps is None or eps < 0 else _floats(x).clamp(eps, 1 - eps)
    return (x / (1 - x)).log()


def _cross(x: Tensor, other: Tensor, dim: int) -> Tensor:
    return x.roll(-1, dim) * other.roll(1, dim) - x.roll(1, dim) * other.roll(-1, dim)


def _gelu(x: Tensor, approximate: str) -> Tensor:
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).erf())


def _mean(x: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    total = x.sum(dim, keepdim, dtype=dtype)
    return total / (x.numel() // total.numel())


def _var(x: Tensor, dim: Dims, correction: float | None, keepdim: bool) -> Tensor:
    x = x.double()
    total = (x - x.mean(dim, True)).square().sum(dim, keepdim)
    return total / max(0, x.numel() // total.numel() - (1 if correction is None else correction))


def _norm(x: Tensor, ord: float, dim: Dims, keepdim: bool, dtype: Any) -> Tensor:
    size = x.to(dtype or x.dtype).abs()
    if math.isinf(ord):
        return (size.amax if ord > 0 else size.amin)(dim or (), keepdim)
    if ord == 0:
        return (size != 0).sum(dim, keepdim)
    if all(x.shape[axis] == 1 for axis in dim or range(x.ndim)):  # as torch, which cannot overflow
        return size.sum(dim, keepdim)
    return (size**ord).sum(dim, keepdim) ** (1 / ord)


def _cdist(x: Tensor, x2: Tensor, p: float, compute_mode: int | None) -> Tensor:
    x, x2 = products.paired(x.unsqueeze(-2), x2.unsqueeze(-3))
    if p != 2 or x.shape[-1] > 4:
        return _norm(x - x2, p, [-1], False, None)
    # With so few coordinates, it is the points that fill a vector.
    first, *rest = ((a - b) ** 2 for a, b in zip(x.unbind(-1), x2.unbind(-1), strict=True))
    return sum(rest, first).sqrt()


def _logsumexp(x: Tensor, dim: list[int], keepdim: bool) -> Tensor:
    x = _floats(x)
    top = x.amax(dim, True)
    top = top.masked_fill(top.isinf(), 0)
    made = (x - top).exp().sum(dim, True).log() + top
    return made if keepdim else made.squeeze(tuple(dim))


def _softmax(x: Tensor, dim: int, half_to_float: bool, log: bool = False) -> Tensor:
    x = x - x.amax(dim, True)
    total = x.exp().sum(dim, True)
    return x - total.log() if log else x.exp() / total


def _at(x: Tensor, dim: int, places: Tensor, keepdim: bool = True) -> Pair:
    values = x.gather(dim, places)
    return (values, places) if keepdim else (values.squeeze(dim), places.squeeze(dim))


def _argbest(find: Any, x: Tensor, dim: int | None, keepdim: bool) -> Tensor | None:
    return find(x.reshape(-1), 0).view([1] * x.ndim * keepdim) if dim is None else None


def _best(find: Any, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Pair | None:
    if dim is None:
        return None
    return _at(x, dim, find(x.int() if x.dtype == torch.bool else x, dim, True), keepdim)


def _running_best(run: Any, x: Tensor, dim: int) -> Pair:
    """Of equal values, the last counts."""
    values = run(x, dim).values
    found = _places(x, dim) * ((x == values) | x.isnan())
    return values, found.cummax(dim).values


def _sort(x: Tensor, dim: int, descending: bool, stable: bool | None = None) -> Pair:
    return _at(x, dim, x.sort(dim=dim, descending=descending, stable=bool(stable)).indices)


def _topk(x: Tensor, k: int, dim: int, largest: bool, sorted: bool) -> Pair:
    return _at(x, dim, x.topk(k, dim, largest, sorted).indices)


def _median(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Pair | Tensor:
    if dim is None:
        return _median(x.reshape(-1), 0)[0]
    middle = x.argsort(dim=dim, stable=True).narrow(dim, (x.shape[dim] - 1) // 2, 1)
    spoilt, first = x.isnan().max(dim, True)
    return _at(x, dim, first.where(spoilt, middle), keepdim)


def _searchsorted(
    bounds: Tensor, self: Any, out_int32: bool, right: bool, side: Any = None, sorter: Any = None
) -> Tensor:
    """Torch's own bisection, so that NaN and unsorted bounds give what they give there."""
    if not isinstance(self, Tensor):
        self = bounds.new_full((), self, dtype=torch.result_type(bounds, self))
    bounds, length = bounds if sorter is None else bounds.gather(-1, sorter), bounds.shape[-1]
    low, high = (
        torch.zeros_like(self, dtype=torch.int32),
        bounds.new_full((), length, dtype=torch.int32),
    )
    for _ in range(length.bit_length()):
        middle = (low + high) >> 1
        at = middle.clamp_max(length - 1)
        found = bounds.take(at.long()) if bounds.ndim == 1 else bounds.gather(-1, at.long())
        below = (low == high) | (found > self if right or side == "right" else found >= self)
        low, high = low.where(below, middle + 1), middle.where(below, high)
    return low


def _isin(x: Any, assume_unique: bool, invert: bool, **tests: Any) -> Tensor:
    (test,) = tests.values()
    if not isinstance(x, Tensor):
        return (test == x).any() ^ invert
    found = x[..., None] == (test.reshape(-1) if isinstance(test, Tensor) else test)
    return found.any(-1) ^ invert


def _one_hot(x: Tensor, num_classes: int) -> Tensor:
    if num_classes < 0:
        raise lacking("one_hot without num_classes")
    return x.new_zeros(*x.shape, num_classes).scatter(-1, x[..., None], 1)


def _roll(x: Tensor, shifts: list[int], dims: list[int]) -> Tensor:
    if not dims:
        return _roll(x.reshape(-1), shifts, [0]).view(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = torch.cat(x.tensor_split([-shift % x.shape[dim]], dim)[::-1], dim)
    return x


def _rot90(x: Tensor, k: int, dims: list[int]) -> Tensor:
    for _ in range(k % 4):
        x = x.flip(dims[1]).transpose(*dims)
    return x


def _repeat(x: Tensor, repeats: list[int]) -> Tensor:
    pairs = list(zip(repeats, [1] * (len(repeats) - x.ndim) + list(x.shape), strict=True))
    spread = x.reshape([n for _, length in pairs for n in (1, length)])
    spread = spread.expand([n for pair in pairs for n in pair])
    return spread.reshape([times * length for times, length in pairs])


def _margins(widths: list[int]) -> list[tuple[int, int, int]]:
    """Each padded axis, with the widths before it and after it."""
    margins = [(~k, widths[2 * k], widths[2 * k + 1]) for k in range(len(widths) // 2)]
    return [margin for margin in margins if any(margin[1:])]


def _pad(x: Tensor, pad: list[int], value: float) -> Tensor:
    for dim, *widths in _margins(pad):
        cuts = [max(0, -width) for width in widths]
        x, edge = x.narrow(dim, cuts[0], x.shape[dim] - sum(cuts)), list(x.shape)
        edge[dim] = max(1, *widths)
        before, after = (x.new_full(edge, value).narrow(dim, 0, max(0, n)) for n in widths)
        x = torch.cat([before, x, after], dim)
    return x


def _pad_from_within(x: Tensor, padding: list[int], reflect: bool) -> Tensor:
    for dim, before, after in _margins(padding):
        last = x.shape[dim] - 1
        at = torch.arange(-before, last + 1 + after, device=x.device)
        x = x.index_select(dim, last - (last - at.abs()).abs() if reflect else at.clamp(0, last))
    return x


def _triangle(keep: Any, x: Tensor, diagonal: int) -> Tensor:
    return x.where(keep(_places(x, -1) - _places(x, -2), diagonal), x.new_zeros(()))


def _eye(n: int, m: int | None = None, device: Any = None, **form: Any) -> Tensor:
    return torch.arange(n, device=device)[:, None] == torch.arange(m or n, device=device)


def _diag_embed(x: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    made = x.new_zeros(*x.shape[:-1], *[x.shape[-1] + abs(offset)] * 2)
    made.diagonal(offset, -2, -1).copy_(x)
    return made.movedim((-2, -1), (dim1, dim2))


def _linspace(start: Any, end: Any, steps: int, dtype: Any, device: Any, **form: Any) -> Any:
    if isinstance(start, Tensor) or isinstance(end, Tensor):
        return None
    if dtype and not dtype.is_floating_point:  # a rounding could then make a difference of 1
        return None
    at = torch.arange(steps, dtype=torch.float64, device=device)
    step = (end - start) / max(1, steps - 1)
    return torch.where(at < max(1, steps // 2), start + step * at, end - step * (steps - 1 - at))


def _index_put(
    x: Tensor, indices: list[Any], values: Tensor, accumulate: bool, unsafe: bool = False
) -> Tensor:
    given = [one for one in indices if one is not None]
    if all(one.dtype in (torch.int32, torch.int64) for one in given):
        # From the values' shape `lower` learns which entries are set.
        shape = torch.ops.aten.index(x, indices).shape
        return torch.ops.aten.index_put(x, indices, values.expand(shape), accumulate)
    mask, before = given[0], [one is None for one in indices].index(False)
    after = x.ndim - before - mask.ndim
    if len(given) > 1 or (values.ndim > after and values.shape[~after] != 1):
        raise Unsupported("indexing with a mask")
    for _ in range(mask.ndim - 1 if values.ndim > after else 0):
        values = values.unsqueeze(~after)
    return (x + values if accumulate else values).where(mask[(..., *[None] * after)] != 0, x)


def _index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any = None) -> Tensor:
    """Without an `alpha` it copies."""
    index = index.long().view(-1, *[1] * (~dim % x.ndim)).expand_as(source)
    if alpha is None:
        return x.scatter(dim, index, source)
    return x.scatter_add(dim, index, source if alpha == 1 else source * alpha)


def _index_fill(x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    value = value.to(x.dtype) if isinstance(value, Tensor) else x.new_full((), value)
    return torch.ops.aten.index_put(x, [None] * (dim % x.ndim) + [index], value)


def _scatter_reduce(
    x: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, include_self: bool
) -> Tensor | None:
    if not include_self:  # any value that goes to an entry is a start for its least or greatest
        start: Any = {"sum": 0, "mean": 0, "prod": 1}.get(reduce, src)
        x = x.scatter(dim, index, start)
    if reduce != "mean":
        return None if include_self else x.scatter_reduce(dim, index, src, reduce)
    count = torch.full_like(x, include_self).scatter_add(dim, index, torch.ones_like(src))
    mode = None if x.is_floating_point() else "floor"
    return x.scatter_add(dim, index, src).div(count.clamp_min(1), rounding_mode=mode)


# Torch would make these from others, but with the batch's axis merged, or by reading values.
WHOLE: dict[str, Callable[..., Any]] = {**products.WHOLE, "cdist": _cdist, "one_hot": _one_hot}

# Which of its two results an operation has when it is recorded as it is.
KEPT = {"sort": 1, "topk": 1, "cummax": 0, "cummin": 0}

PARTS: dict[str, Callable[..., Any]] = {
    **WHOLE,
    **products.PARTS,
    "pow": _pow,
    "round": _round,
    "lerp": _lerp,
    "logaddexp": _logaddexp,
    "deg2rad": lambda x: _floats(x) * (math.pi / 180),
    "rad2deg": lambda x: _floats(x) * (180 / math.pi),
    "hardtanh": lambda x, min_val, max_val: x.clamp(min_val, max_val),
    "leaky_relu": lambda x, negative_slope: x.where(x > 0, x * negative_slope),
    "softplus": lambda x, beta, threshold: x.where(
        x * beta > threshold, (x * beta).exp().log1p() / beta
    ),
    "silu": lambda x: x / (1 + (-x).exp()),
    "elu": lambda x, alpha, scale, input_scale: (
        scale * x.where(x > 0, alpha * (x * input_scale).expm1())
    ),
    "gelu": _gelu,
    "logit": _logit,
    "linalg_cross": _cross,
    "mean": _mean,
    "var": _var,
    "std": lambda x, **how: _var(x, **how).sqrt(),
    "var_mean": lambda x, dim, correction, keepdim: (
        _var(x, dim, correction, keepdim),
        x.mean(dim, keepdim),
    ),
    "std_mean": lambda x, dim, correction, keepdim: (
        _var(x, dim, correction, keepdim).sqrt(),
        x.mean(dim, keepdim),
    ),
    "nansum": lambda x, dim, keepdim, dtype: x.masked_fill(x != x, 0).sum(
        dim, keepdim, dtype=dtype
    ),
    "count_nonzero": lambda x, dim: (x != 0).sum(dim),
    "aminmax": lambda x, dim, keepdim: (x.amin(dim, keepdim), x.amax(dim, keepdim)),
    "linalg_vector_norm": _norm,
    "norm": lambda x, p, dim=None, keepdim=False, dtype=None: _norm(
        x, 2 if p is None else p, dim, keepdim, dtype
    ),
    "logsumexp": _logsumexp,
    "softmax": _softmax,
    "log_softmax": partial(_softmax, log=True),
    "argmax": partial(_argbest, torch.argmax),
    "argmin": partial(_argbest, torch.argmin),
    "max": partial(_best, torch.argmax),
    "min": partial(_best, torch.argmin),
    "cummax": partial(_running_best, torch.cummax),
    "cummin": partial(_running_best, torch.cummin),
    "sort": _sort,
    "topk": _topk,
    "median": _median,
    "searchsorted": _searchsorted,
    "bucketize": lambda x, boundaries, **how: _searchsorted(boundaries, x, **how),
    "isin": _isin,
    "roll": _roll,
    "rot90": _rot90,
    "repeat": _repeat,
    "constant_pad_nd": _pad,
    **{f"reflection_pad{n}d": partial(_pad_from_within, reflect=True) for n in (1, 2, 3)},
    **{f"replication_pad{n}d": partial(_pad_from_within, reflect=False) for n in (1, 2, 3)},
    "tril": partial(_triangle, torch.le),
    "triu": partial(_triangle, torch.ge),
    "eye": _eye,
    "diag_embed": _diag_embed,
    "diagonal_copy": torch.diagonal,
    "linspace": _linspace,
    **dict.fromkeys(("index_put", "index_put_impl"), _index_put),
    **dict.fromkeys(("index_add", "index_copy"), _index_add),
    "index_fill": _index_fill,
    "scatter_reduce": _scatter_reduce,
}
