"""London's centre and zones, and the estimate of roads from distances over the ground."""

from collections.abc import Sequence

import numpy as np

from orzoo.utils.geo import Position, haversine

Matrix = tuple[tuple[float, ...], ...]

CHARING_CROSS: Position = (51.5074, -0.1278)
_DETOUR, _KPH = 1.4, 30.0


def estimated_roads(positions: Sequence[Position]) -> tuple[Matrix, Matrix]:
    """Kilometres and minutes: 1.4 times the great circle, at 30 km/h, to four decimals."""
    km = _DETOUR * haversine(positions, positions)
    return as_matrix(km), as_matrix(km * 60 / _KPH)


def as_matrix(values: np.ndarray) -> Matrix:
    return tuple(map(tuple, values.round(4).tolist()))


def zone(position: Position) -> int:
    """1 to 4, by distance from Charing Cross. These are not fare zones."""
    return 1 + int((haversine([position], [CHARING_CROSS])[0, 0] >= np.array([3, 6, 10])).sum())
