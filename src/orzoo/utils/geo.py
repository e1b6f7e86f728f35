"""Distances over the ground, from latitudes and longitudes in degrees."""

from collections.abc import Sequence

import numpy as np

Position = tuple[float, float]  # latitude, longitude

_EARTH_KM = 6371.0


def haversine(starts: Sequence[Position], ends: Sequence[Position]) -> np.ndarray:
    """Great-circle kilometres, [starts, ends]."""
    (lat_a, lon_a), (lat_b, lon_b) = np.radians(starts).T[..., None], np.radians(ends).T
    across = np.cos(lat_a) * np.cos(lat_b) * np.sin((lon_b - lon_a) / 2) ** 2
    chord = np.sqrt(np.sin((lat_b - lat_a) / 2) ** 2 + across)
    return 2 * _EARTH_KM * np.arcsin(chord.clip(max=1))  # rounding can pass 1 between antipodes


def offsets(positions: Sequence[Position], origin: Position) -> np.ndarray:
    """Kilometres east and north of `origin`, [positions, 2], on a flat map."""
    degrees = np.subtract(positions, origin)
    north, east = _EARTH_KM * np.radians(degrees - 360 * np.round(degrees / 360)).T
    return np.column_stack([east * np.cos(np.radians(origin[0])), north])
