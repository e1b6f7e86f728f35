"""Counter-based random numbers. A draw depends on its key and label alone, on any device."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from orzoo.core.errors import whole

# SplitMix64's increment and multipliers, as signed numbers because torch has no uint64 arithmetic.
_GOLDEN, _FIRST, _SECOND = (
    n - 2**64 for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def _mix(bits: Tensor) -> Tensor:
    for shift, factor in ((30, _FIRST), (27, _SECOND), (31, 1)):
        bits = (bits >> shift).bitwise_and_(2 ** (64 - shift) - 1).bitwise_xor_(bits).mul_(factor)
    return bits


def seed_keys(seeds: Sequence[int | None], device: torch.device) -> Tensor:
    """A 64-bit key for each seed, of any size. `None` takes fresh entropy from the system."""
    checked = [None if seed is None else whole("seed", seed, least=0) for seed in seeds]
    words = [np.random.SeedSequence(seed).generate_state(1, np.uint64) for seed in checked]
    return torch.from_numpy(np.concatenate(words).view(np.int64)).to(device)


@dataclass(frozen=True)
class Stream:
    """The random numbers of one episode in each of B rows.

    Draws with different labels are independent, so adding one never shifts another.
    """

    key: Tensor  # int64 [B]
    row: Tensor  # int64 [B]
    episode: Tensor  # int64 [B]

    @classmethod
    def of(cls, seed_key: Tensor, row: Tensor, episode: Tensor, held_out: bool = False) -> "Stream":
        """Held-out streams have odd keys and all others even ones, so the two never meet."""
        key = _mix(_mix(seed_key + row * _GOLDEN) + episode * _GOLDEN)
        return cls(key & -2 | int(held_out), row, episode)

    def bits(self, label: str, counter: Tensor) -> Tensor:
        """int64 [B, *counter.shape]: the 64 random bits at each place, from 0 to 2**31 - 1."""
        place = (counter + (zlib.crc32(label.encode()) << 31)) * _GOLDEN
        return _mix(self.key.view(-1, *[1] * counter.ndim) + place)

    def uniform(self, label: str, *shape: int, skip: int = 0) -> Tensor:
        """float64 [B, *shape] in [0, 1), with 24 bits, so that float32 holds it exactly."""
        size = math.prod(shape)
        counter = torch.arange(skip // 2, (skip + size + 1) // 2, device=self.key.device)
        halves = self.bits(label, counter).view(torch.int32).bitwise_and_(2**24 - 1)
        numbers = halves[:, skip % 2 : skip % 2 + size].double().mul_(2.0**-24)
        return numbers.view(len(self.key), *shape)

    def between(self, label: str, low: Tensor | float, high: Tensor | float, *shape: int) -> Tensor:
        return self.uniform(label, *shape).mul_(high - low).add_(low)

    def integers(self, label: str, low: int, high: int, *shape: int) -> Tensor:
        """Whole numbers from `low` to `high`, both included, as float64."""
        return self.between(label, float(low), high + 1.0, *shape).floor_()

    def normal(self, label: str, *shape: int) -> Tensor:
        return torch.special.ndtri(self.uniform(label, *shape) + 2.0**-25)


class Sampler:
    """Uniform choices among the legal actions, from one number per choice."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._used = 0
        self._ahead: list[Tensor] = []

    def __call__(self, mask: Tensor) -> Tensor:
        """`mask` is bool [B, ..., actions]; returns int64 [B, ...]."""
        if not self._ahead:
            # Hashing has a fixed cost of some twenty operations, so do it for many steps at once.
            steps = max(1, min(256, 2**16 * mask.shape[-1] // mask.numel()))
            block = self._stream.uniform("actions", steps, *mask.shape[1:-1], 1, skip=self._used)
            self._used += block[0].numel()
            self._ahead = list(block.float().unbind(1))[::-1]
        pick = _pick_listed if mask.is_cpu else _pick_counted
        return pick(mask, self._ahead.pop())


def _pick_counted(mask: Tensor, fraction: Tensor) -> Tensor:
    """In each row of `mask`, the flag that lies that fraction of the way through the set ones."""
    count = mask.cumsum(-1, dtype=torch.float32)
    return torch.searchsorted(count, count[..., -1:] * fraction, right=True).squeeze(-1)


def _pick_listed(mask: Tensor, fraction: Tensor) -> Tensor:
    """The same, several times faster on a CPU. On a GPU the host would wait for the list."""
    flags = mask.numpy()
    legal, starts = np.flatnonzero(flags), np.arange(0, flags.size + 1, flags.shape[-1])
    first = legal.searchsorted(starts)
    ahead = (first[1:] - first[:-1]).astype(np.float32) * fraction.numpy().ravel()
    chosen = legal[first[:-1] + ahead.astype(np.int64)] - starts[:-1]
    return torch.from_numpy(chosen.reshape(flags.shape[:-1]))
