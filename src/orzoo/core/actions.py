"""Actions: checking a user's, and sampling legal ones."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orzoo.compiler.runtime import rowwise
from orzoo.compiler.trace import Unsupported
from orzoo.core.random import Stream
from orzoo.utils.errors import InputError


def checked(action: Any, mask: Tensor) -> Tensor:
    """Contiguous int64, in range, one for each row of `mask`; perhaps with a last axis of 1."""
    size, shape = mask.shape[-1], mask.shape[:-1]
    if not (isinstance(action, Tensor) and action.dtype == torch.int64 and action.is_cpu):
        action = _integers(action)
    if action.shape != shape and action.shape != (*shape, 1):
        raise InputError(f"expected actions of shape {list(shape)}, not {list(action.shape)}")
    if not action.is_cpu:
        # Reading the answer would stall the device at every step.
        inside = ((action >= 0) & (action < size)).all()
        torch._assert_async(inside, f"an action is out of range: actions are 0 to {size - 1}")
    elif not _all_below(action, size):
        low, high = action.aminmax()
        bad = int(low if low < 0 else high)
        raise InputError(f"action {bad} is out of range: actions are 0 to {size - 1}")
    return (action if action.is_cpu and mask.is_cpu else action.to(mask.device)).contiguous()


def _integers(value: Any) -> Tensor:
    try:
        if isinstance(value, np.ndarray):
            action = torch.from_numpy(value.copy())  # torch takes no reversed or read-only view
        else:
            action = torch.as_tensor(value)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"an action is an integer, not {value!r}") from None
    if action.dtype == torch.int64:
        return action
    if action.is_floating_point() or action.dtype == torch.bool:
        raise InputError(f"an action is an integer, not of type {action.dtype}")
    return action.long()


def _all_below(action: Tensor, size: int) -> bool:
    """Whether all lie from 0 to `size` - 1. Python looks at a few faster than NumPy starts."""
    if (count := action.numel()) == 1:
        return 0 <= action.item() < size
    if count > 128:
        return bool(np.maximum.reduce(action.numpy().view(np.uint64), None) < size)
    values = (action if action.ndim == 1 else action.flatten()).tolist()
    return min(values) >= 0 and max(values) < size


Pick = Callable[[Tensor, Tensor], Tensor]


class Sampler:
    """Uniform choices among the legal actions, from one number per choice."""

    def __init__(self, stream: Stream, compile: bool = False) -> None:
        self._stream, self._compile = stream, compile
        self._used = 0
        self._ahead: list[Tensor] = []
        self._pick: Pick | None = None

    def __call__(self, mask: Tensor) -> Tensor:
        """`mask` is bool [B, ..., actions]; returns int64 [B, ...]."""
        if self._pick is None:
            native = _native(mask.shape[1:]) if self._compile else None
            self._pick = native or (_pick_listed if mask.is_cpu else _pick_counted)
        if not self._ahead:
            # Hashing has a fixed cost of some twenty operations, so do it for many steps at once.
            steps = max(1, min(256, 2**16 * mask.shape[-1] // mask.numel()))
            block = self._stream.uniform("actions", steps, *mask.shape[1:-1], 1, skip=self._used)
            self._used += block[0].numel()
            self._ahead = list(block.float().transpose(0, 1).contiguous().unbind())[::-1]
        return self._pick(mask.contiguous(), self._ahead.pop())

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pick": None}


@cache
def _native(shape: torch.Size) -> Pick | None:
    mask = torch.ones(1, *shape, dtype=torch.bool, device="cpu")
    try:
        return rowwise(_pick_counted, mask, mask[..., :1].float())
    except Unsupported:  # the step came from the cache, and there is no compiler
        return None


def _pick_counted(mask: Tensor, fraction: Tensor) -> Tensor:
    """In each row of `mask`, the flag that lies that fraction of the way through the set ones."""
    count = mask.cumsum(-1, dtype=torch.int32)
    passed = (count[..., -1:] * fraction).int()
    return (count <= passed).sum(-1, dtype=torch.int32).long()


def _pick_listed(mask: Tensor, fraction: Tensor) -> Tensor:
    """The same, several times faster eager on a CPU. On a GPU the host would wait for the list."""
    flags = mask.numpy()
    legal, starts = np.flatnonzero(flags), np.arange(0, flags.size + 1, flags.shape[-1])
    first = legal.searchsorted(starts)
    ahead = (first[1:] - first[:-1]).astype(np.float32) * fraction.numpy().ravel()
    chosen = legal[first[:-1] + ahead.astype(np.int64)] - starts[:-1]
    return torch.from_numpy(chosen.reshape(flags.shape[:-1]))
