"""Degrees taken for x and y give distances in no unit, and stretched from east to west."""

import warnings

import numpy as np

from orzoo.utils.files import PathLike

_ADVICE = "For distances in km, give a matrix, or a CSV of stops with longitude and latitude."


def doubt_degrees(path: PathLike, coords: object, advice: str = _ADVICE) -> None:
    """Warn of points that lie close together, far from the origin, and have several decimals."""
    points = np.asarray(coords, float)
    low, high = points.min(0), points.max(0)
    across, along = sorted(np.abs(points).max(0))
    away = np.hypot(*np.clip(0, low, high))
    precise = np.abs(points * 10 - np.rint(points * 10)) > 1e-4
    if across <= 90 and along <= 180 and away > max(1.5, (high - low).max() / 2) and precise.any():
        warnings.warn(
            f"{path}: x and y look like degrees of longitude and latitude, but are taken as "
            f"points on a plane. {advice}",
            stacklevel=1,
        )
