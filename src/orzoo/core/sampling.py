"""Random legal actions."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orzoo.core.native.function import rowwise
from orzoo.core.native.recording import Unsupported
from orzoo.core.random import Stream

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
