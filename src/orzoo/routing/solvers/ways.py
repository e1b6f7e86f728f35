"""An instance's legs as a solver should see them: rounded, and with closed roads set apart."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from orzoo.routing.instance import Instance, euclidean
from orzoo.routing.roads import least_ways
from orzoo.routing.table import ROUNDING_STEPS

_CLOSED = 100  # a leg is closed if it is so many times the longest round trip from the depot
_REMOTE = 1e4  # a round trip does not count if it is so many times the typical one
_STAND_IN = 10  # a closed leg is given as so many of the longest open ones


class Legs(NamedTuple):
    """[M, M] each. A number such as 999999999 for "no road" would leave no digits for the rest."""

    distance: np.ndarray
    duration: np.ndarray  # at speed 1
    closed: np.ndarray  # bool; the other two hold a stand-in there
    needed: np.ndarray  # bool: closed by a finite number, but some node has no other way


def legs(instance: Instance, rows: Any) -> Legs:
    """Between some nodes, by the instance's convention."""
    among = np.ix_(rows, rows)
    closed, needed = np.zeros((2, len(rows), len(rows)), bool)

    def measured(matrix: np.ndarray) -> np.ndarray:
        if instance.rounding == "exact":
            return matrix
        steps, half = ROUNDING_STEPS[instance.rounding]
        return np.floor(steps * matrix + half + 1e-9) / steps

    def opened(given: np.ndarray) -> np.ndarray:
        matrix = measured(given[among])
        shut, remote = _closures(matrix)
        needed[:] |= shut & (remote | remote[:, None]) & np.isfinite(matrix)
        closed[:] |= shut
        return np.where(shut, _STAND_IN * (matrix[~shut].max() or 1), matrix)

    if instance.distance is None:
        distance = measured(euclidean(instance.coords[rows]))
    else:
        distance = opened(instance.distance)
    duration = distance.copy() if instance.duration is None else opened(instance.duration)
    return Legs(distance, duration, closed, needed)


def _closures(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which legs are closed, and which nodes cannot be reached without one. Zeroes the diagonal."""
    np.fill_diagonal(matrix, math.inf)
    nearest = matrix.min(1)
    np.fill_diagonal(matrix, 0)
    if matrix.max() <= _CLOSED * np.median(nearest) < math.inf:
        return np.zeros_like(matrix, bool), np.zeros(len(matrix), bool)
    free = np.zeros(len(matrix))
    trips = ways_to(matrix, free, 0) + ways_to(matrix.T, free, 0)
    usual = trips[(trips > 0) & np.isfinite(trips)]
    if not len(usual):
        return np.isinf(matrix), np.isinf(trips)
    remote = trips > _REMOTE * np.quantile(usual, 0.5, method="lower")
    return matrix > _CLOSED * trips[~remote].max(), remote


def ways_to(matrix: np.ndarray, stops: np.ndarray, end: int) -> np.ndarray:
    """[M]: the least way from each node to `end`. Passing through a node adds its `stops`."""
    ways, passing = (torch.tensor(values, dtype=torch.float64)[None] for values in (matrix, stops))
    return least_ways(ways, passing, torch.tensor([end]))[0].numpy()
