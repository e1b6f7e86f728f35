"""Matrix products as sums of elementwise products, for `decompose`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from orzoo.compiler.errors import Unsupported

_MOST_TERMS = 3 * 10**7  # in the three rows that are recorded; far below it BLAS is quicker already


def paired(a: Tensor, b: Tensor) -> Sequence[Tensor]:
    """Broadcast, unless recording their product would take too much memory."""
    both = torch.broadcast_tensors(a, b)
    if both[0].numel() > _MOST_TERMS:
        raise Unsupported("a product of matrices with more than ten million terms a row")
    return both


def _dot(a: Tensor, b: Tensor, dim: int = -1) -> Tensor:
    product = torch.mul(*paired(a, b))
    return product.sum(dim, dtype=product.dtype)


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    if b.ndim == 1:
        return _dot(a, b)
    return _dot(a[..., None], b if a.ndim == 1 else b.unsqueeze(-3), -2)


def _plus_product(x: Tensor, beta: float, alpha: float, **factors: Tensor) -> Tensor:
    if not x.is_floating_point():
        beta, alpha = int(beta), int(alpha)
    product = alpha * _matmul(*factors.values())
    return product + beta * x if beta else product


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = _matmul(x, weight.t())
    return product if bias is None else product + bias


def _contract(tensors: Sequence[Tensor], names: Sequence[list[Any]], kept: list[Any]) -> Tensor:
    """`names` are those of each tensor's axes. All but the `kept` are summed, as soon as can be."""
    every = list(dict.fromkeys([*kept, *(name for own in names for name in own)]))
    made = None
    for number, (x, own) in enumerate(zip(tensors, names, strict=True)):
        for name in every:  # each in turn becomes the last axis
            axes = [axis for axis, one in enumerate(own) if one == name]
            if len(axes) > 2:
                raise Unsupported("an einsum that names three axes of a tensor alike")
            if len(axes) == 2:
                x = x.diagonal(0, *axes)
            else:
                x = x.movedim(axes[0], -1) if axes else x[..., None]
            own = [*(one for one in own if one != name), name]
        made = x if made is None else torch.mul(*paired(made, x))
        needed = {*kept, *(name for later in names[number + 1 :] for name in later)}
        if done := [k for k, name in enumerate(every) if name not in needed and made.shape[k] > 1]:
            made = made.sum(done, True, dtype=made.dtype)
    assert made is not None
    return made.view(made.shape[: len(kept)])


def _einsum(equation: str, tensors: Sequence[Tensor], path: Any) -> Tensor:
    def spelt(term: str, dots: int) -> list[Any]:
        """The axes that dots stand for are numbered from their end."""
        return [name for one in term for name in (range(-dots, 0) if one == "." else one)]

    left, arrow, right = equation.replace(" ", "").replace("...", ".").partition("->")
    terms = left.split(",")
    dots = [x.ndim - len(term.replace(".", "")) for x, term in zip(tensors, terms, strict=True)]
    if not arrow:
        right = "." + "".join(sorted(one for one in left if one.isalpha() and left.count(one) == 1))
    return _contract(tensors, list(map(spelt, terms, dots)), spelt(right, max(dots)))


def _tensordot(x: Tensor, other: Tensor, dims_self: list[int], dims_other: list[int]) -> Tensor:
    first, second = list(range(x.ndim)), list(range(x.ndim, x.ndim + other.ndim))
    for mine, theirs in zip(dims_self, dims_other, strict=True):
        second[theirs] = first[mine]
    return _contract([x, other], [first, second], sorted(set(first) ^ set(second)))


def _product(x: Tensor, **other: Tensor) -> Tensor:
    return _matmul(x, *other.values())


WHOLE: dict[str, Callable[..., Any]] = {
    "matmul": _product,
    "linalg_matmul": _product,
    "linalg_vecdot": lambda x, y, dim: _dot(x, y, dim),
    "inner": lambda x, other: (
        _tensordot(x, other, [-1], [-1]) if x.ndim and other.ndim else x * other
    ),
    "linear": _linear,
    "einsum": _einsum,
    "tensordot": _tensordot,
}
PARTS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), _product),
    **dict.fromkeys(("addmm", "baddbmm", "addmv"), _plus_product),
}
