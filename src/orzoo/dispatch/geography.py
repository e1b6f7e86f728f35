"""Distances over the ground, and the estimate of roads that is made from them."""

from collections.abc import Sequence

import numpy as np

Position = tuple[float, float]  # latitude, longitude
Matrix = tuple[tuple[float, ...], ...]

CHARING_CROSS: Position = (51.5074, -0.1278)
_EARTH_KM, _DETOUR, _KPH = 6371.0, 1.4, 30.0


def haversine(starts: Sequence[Position], ends: Sequence[Position]) -> np.ndarray:
    """Great-circle kilometres, [starts, ends]."""
    (lat_a, lon_a), (lat_b, lon_b) = np.radians(starts).T[..., None], np.radians(ends).T
    across = np.cos(lat_a) * np.cos(lat_b) * np.sin((lon_b - lon_a) / 2) ** 2
    return 2 * _EARTH_KM * np.arcsin(np.sqrt(np.sin((lat_b - lat_a) / 2) ** 2 + across))


def estimated_roads(positions: Sequence[Position]) -> tuple[Matrix, Matrix]:
    """Kilometres and minutes: 1.4 times the great circle, at 30 km/h, to four decimals."""
    km = _DETOUR * haversine(positions, positions)
    return as_matrix(km), as_matrix(km * 60 / _KPH)


def as_matrix(values: np.ndarray) -> Matrix:
    return tuple(map(tuple, values.round(4).tolist()))


def offsets(positions: Sequence[Position], origin: Position) -> np.ndarray:
    """Kilometres east and north of `origin`, [positions, 2], on a flat map."""
    north, east = _EARTH_KM * np.radians(np.subtract(positions, origin)).T
    return np.column_stack([east * np.cos(np.radians(origin[0])), north])


def zone(position: Position) -> int:
    """1 to 4, by distance from Charing Cross. These are not fare zones."""
    return 1 + int((haversine([position], [CHARING_CROSS])[0, 0] >= np.array([3, 6, 10])).sum())
