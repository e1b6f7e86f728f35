"""Actions: checking a user's, and sampling legal ones."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orzoo.core.random import Stream
from orzoo.core.tensors import outside_inference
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


class Sampler:
    """The random numbers for uniform choices among the legal actions, one for each choice."""

    def __init__(self, stream: Stream, agents: tuple[int, ...]) -> None:
        """`agents` is the shape of one row's action."""
        self._stream, self._agents = stream, agents
        # Hashing has a fixed cost of some twenty operations, so do it for many steps at once.
        numbers = 2**16 if stream.key.is_cpu else 2**22
        self._most = max(1, min(4096, numbers // (len(stream.key) * math.prod(agents))))
        self._used = self._step = self._steps = 0

    def advance(self) -> int:
        """Where in `block`, float32 [steps, B, ..., 1], the numbers for the next choices are."""
        if self._step == self._steps:
            self._draw()
        self._step += 1
        return self._step - 1

    @outside_inference
    def _draw(self) -> None:
        self._step, self._steps = 0, min(self._most, max(64, 4 * self._steps))
        block = self._stream.uniform("actions", self._steps, *self._agents, 1, skip=self._used)
        self._used += block[0].numel()
        self.block = block.float().transpose(0, 1).contiguous()


def pick(mask: Tensor, fraction: Tensor) -> Tensor:
    """In each row of `mask`, the flag that lies that fraction of the way through the set ones."""
    return (_pick_listed if mask.is_cpu else _pick_counted)(mask.contiguous(), fraction)


def _pick_counted(mask: Tensor, fraction: Tensor) -> Tensor:
    count = mask.cumsum(-1, dtype=torch.int32)
    passed = (count[..., -1:] * fraction).int()
    return (count <= passed).sum(-1, dtype=torch.int32).long()


def _pick_listed(mask: Tensor, fraction: Tensor) -> Tensor:
    """Several times faster than counting. On a GPU the host would wait for the list."""
    flags = mask.numpy()
    legal, starts = np.flatnonzero(flags), np.arange(0, flags.size + 1, flags.shape[-1])
    first = legal.searchsorted(starts)
    ahead = (first[1:] - first[:-1]).astype(np.float32) * fraction.numpy().ravel()
    chosen = legal[first[:-1] + ahead.astype(np.int64)] - starts[:-1]
    return torch.from_numpy(chosen.reshape(flags.shape[:-1]))
