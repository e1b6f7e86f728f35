"""From real numbers to the integers that solvers need, erring on the safe side."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

# Relative. Float error must not push an integer number of ticks to the next.
_NOISE, _FLOAT32_NOISE = 1e-13, 3e-7
_MOST_PARTS = 10_000  # that a common unit may cut the largest amount into


class Ruler:
    """Measures one kind of quantity in ticks.

    The largest of `amounts` gets six digits, or up to nine if all amounts are then whole. Amounts
    that may have been `rounded` to float32 can also be near multiples of another unit, as demands
    are that were divided by the capacity.
    Amounts are rounded up and limits down, so that what fits in ticks fits in fact.
    """

    def __init__(self, *amounts: np.ndarray, rounded: bool) -> None:
        largest = max(float(np.abs(values).max()) for values in amounts) or 1.0
        digits = math.ceil(math.log10(largest))
        trials = [(10.0 ** (6 + extra - digits), _NOISE) for extra in range(4)]
        for parts in reversed(_likely_parts(amounts, largest) if rounded else []):
            scale = parts * 10.0 ** (6 - math.ceil(math.log10(parts))) / largest
            trials.insert(1, (scale, _FLOAT32_NOISE))
        self.exact = True
        for self.scale, self._noise in trials:
            if self._all_whole(amounts):
                return
        self.scale, self.exact, self._noise = 10.0 ** (6 - digits), False, _NOISE

    def _all_whole(self, amounts: Sequence[np.ndarray]) -> bool:
        return all(np.array_equal(self.up(values), self.down(values)) for values in amounts)

    def up(self, values: Any) -> np.ndarray:
        return -self.down(-np.asarray(values))

    def down(self, values: Any, most: float = 2.0**60) -> np.ndarray:
        """`most` stands in for an infinite limit, and for any other too high to matter."""
        ticks = np.minimum(np.multiply(values, self.scale), most)
        return np.floor(ticks + np.abs(ticks) * self._noise).astype(np.int64)


def _likely_parts(amounts: Sequence[np.ndarray], largest: float) -> list[int]:
    """The fewest parts of the largest amount of which a sample of the others are multiples."""
    parts = np.arange(1, _MOST_PARTS + 1)
    for values in amounts:
        for share in np.unique(np.abs(values.ravel()[:1000]))[:50] / largest:
            counts = share * parts
            parts = parts[np.abs(counts - np.rint(counts)) <= counts * _FLOAT32_NOISE]
            if not len(parts):
                return []
    return parts[:3].tolist()
