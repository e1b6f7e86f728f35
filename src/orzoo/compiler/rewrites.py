"""Operations that run as one formula eager, and as a quicker one compiled, with the same bits.

A game calls these, so that it need not ask which way it is running.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import torch
from torch import Tensor

from orzoo.core.tensors import outside_inference, positions, tracing


def hypot(across: Tensor, up: Tensor, exact: bool = True) -> Tensor:
    """If `exact`, with the same bits on every path: eager float32 roots are often one off."""
    if not (exact or tracing()):
        return torch.hypot(across, up)
    square = across * across + up * up
    if square.dtype == torch.float32 and square.is_cpu and not tracing():
        return square.double().sqrt().float()
    return square.sqrt()


def add_at(values: Tensor, index: Tensor, amounts: Tensor) -> Tensor:
    """`values` [B, N] with `amounts` [B, M] added at the columns `index` [B, M]."""
    if tracing() and isinstance(index.shape[1], int) and index.shape[1] == 1:
        # This fuses with whatever reads the result; a scatter would be a pass of its own.
        here = positions(values, torch.float32) == index.float()
        return torch.where(here, values + amounts, values)
    return values.scatter_add(1, index, amounts)


def windows(values: Tensor, index: Tensor, side: int, stride: int) -> Tensor:
    """[B, M, side, side]: squares with their corners at `index` [B, M], in flat maps [B, N]."""
    if tracing():
        every = values.unfold(1, (side - 1) * stride + side, 1).unfold(2, side, stride)
        return every.gather(1, index[..., None, None].expand(-1, -1, side, side))
    corner = torch.arange(0, values.numel(), values.shape[1], device=values.device)[:, None]
    starts = (index + corner)[..., None] + _on(index.device, range(0, side * stride, stride))
    every = values.reshape(-1).unfold(0, side, 1)
    return every.index_select(0, starts.view(-1)).view(*index.shape, side, side)


def around(values: Tensor, index: Tensor, offsets: tuple[int, ...]) -> Tensor:
    """[B, M, offset]: the entries of `values` [B, N] at the `offsets` from `index` [B, M]."""
    if not tracing():
        places = index[..., None] + _on(index.device, offsets)
        return values.gather(1, places.flatten(1)).view_as(places)
    # Compiled, an index is then checked only once.
    first, low, length = index + min(offsets), min(offsets), values.shape[1] - max(offsets)
    return torch.stack([values[:, k - low : length + k].gather(1, first) for k in offsets], -1)


@cache
@outside_inference
def _on(device: torch.device, numbers: tuple[int, ...] | range) -> Tensor:
    return torch.tensor(numbers, device=device)


def argmin(values: Tensor) -> Tensor:
    """int64 [B, 1]: where each row of `values` first has its least value."""
    if not tracing():
        return values.argmin(1, keepdim=True)
    # Compiled, two reductions of floats cost a fraction of one that carries indices.
    least, last = values == values.amin(1, keepdim=True), values.shape[1] - 1
    return torch.where(least, positions(values, torch.float32), last).amin(1, keepdim=True).long()


def chosen(flags: Tensor) -> Tensor:
    """int64 [B]: where each row of float32 `flags` has its only 1; 0 if it has none."""
    return (flags * positions(flags, torch.float32)).sum(1).long() if tracing() else flags.argmax(1)


def as_bool(flags: Tensor) -> Tensor:
    """From float32 0/1, in two parts: bytes are quick to write, and `view(torch.bool)` is free."""
    return flags.to(torch.uint8) if tracing() else flags.bool()


def where_all(tests: Sequence[Tensor], flags: Tensor) -> Tensor:
    """The float32 `flags`, with 0 wherever one of the bool `tests` fails."""
    if tests and not tracing():  # compiled, a product of floats is quicker
        tests = [reduce(operator.and_, tests)]
    return reduce(operator.mul, (test.float() for test in tests), flags)


def stored_or(fields: Any, name: str, compute: Callable[[], Tensor]) -> Tensor:
    """A field that may store what `compute` gives. Compiled, a root costs less than a read.

    A user's rule sees the result, so it has the stored field's shape on every path.
    """
    if name not in fields:
        return compute()
    stored = getattr(fields, name)
    return made if tracing() and (made := compute()).shape == stored.shape else stored


def broadcast(parts: Sequence[Tensor]) -> list[Tensor]:
    """`torch.broadcast_tensors`, without its cost where the shapes agree."""
    same = all(part.shape == parts[0].shape for part in parts)
    return list(parts if same else torch.broadcast_tensors(*parts))


def stack_last(columns: Sequence[Tensor], factor: Tensor | None = None) -> Tensor:
    """[..., column], each times `factor`. It is stored column by column, which is quicker."""
    if factor is not None and not tracing():
        return (torch.stack(broadcast([*columns, factor])[:-1]) * factor).movedim(0, -1)
    columns = columns if factor is None else [column * factor for column in columns]
    return torch.stack(broadcast(columns)).movedim(0, -1)


def stack_at(columns: Sequence[Tensor], factor: Tensor, index: Tensor) -> Tensor:
    """[B, column]: the entry `index` [B, 1] of each of the `columns` [B, N] times `factor`."""
    if tracing():  # only these entries are then computed
        return torch.cat([(column * factor).gather(1, index) for column in columns], 1)
    index = index.unsqueeze(2).expand(-1, 1, len(columns))
    return stack_last(columns, factor).gather(1, index).squeeze(1)
