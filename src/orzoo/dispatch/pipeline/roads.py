"""Kilometres and minutes between places: estimated, or from an OSRM server."""

import warnings
from collections.abc import Sequence
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np

from orzoo.dispatch.geography import Matrix, as_matrix, estimated_roads
from orzoo.dispatch.pipeline.web import Service, Unavailable
from orzoo.dispatch.schema import StrictModel, validated
from orzoo.utils.errors import InputError
from orzoo.utils.geo import Position
from orzoo.utils.validate import check_bool, check_int, check_number

MOST_PLACES = 4000  # their matrices take a gigabyte


class Roads(NamedTuple):
    """The matrices between places. A row is where a leg begins.

    Attributes:
        km: Distances.
        minutes: Travel times.
        source: `haversine` or `osrm`.
        filled: The cells that are estimated, for want of a route.
    """

    km: Matrix
    minutes: Matrix
    source: str
    filled: tuple[tuple[int, int], ...] = ()


def estimated(positions: Sequence[Position]) -> Roads:
    """Roads estimated from great-circle distances.

    Args:
        positions: The (latitude, longitude) of each place.
    """
    if len(positions) > MOST_PLACES:
        raise InputError(f"{len(positions):,} places are over the roads' limit of {MOST_PLACES:,}")
    return Roads(*estimated_roads(positions), "haversine")


class _Snap(StrictModel):
    distance: float  # metres to the road


class _Table(StrictModel):
    code: Literal["Ok"]
    distances: list[list[float | None]]  # metres
    durations: list[list[float | None]]  # seconds
    sources: list[_Snap]
    destinations: list[_Snap]


class Osrm:
    """Roads from an OSRM server's table service.

    Args:
        url: The server's address.
        tile: Its `--max-table-size`.
        snap_metres: A place that is further from any road is refused.
        interval: Seconds before each request.
        fallback: Whether a server that is down gives a warning and the estimate, not an error.
    """

    def __init__(
        self,
        url: str,
        *,
        tile: int = 100,
        snap_metres: float = 500,
        interval: float = 1.0,
        fallback: bool = True,
    ) -> None:
        self.service = Service("OSRM", url, interval)
        self.tile = check_int("tile", tile)
        self.snap_metres = check_number("snap_metres", snap_metres)
        self.fallback = check_bool("fallback", fallback)

    def __call__(self, positions: Sequence[Position]) -> Roads:
        """Ask the server for the roads between places.

        Args:
            positions: The (latitude, longitude) of each place.
        """
        size, guess = len(positions), estimated(positions)
        found = np.empty((2, size, size))
        spans = [slice(start, start + self.tile) for start in range(0, size, self.tile)]
        try:
            for rows, columns in product(spans, repeat=2):
                found[:, rows, columns] = self._table(positions[rows], positions[columns])
        except Unavailable as error:
            if not self.fallback:
                raise
            warnings.warn(f"{error}; these roads are estimated instead", stacklevel=2)
            return guess
        found[:, range(size), range(size)] = 0
        missing = ~(found >= 0).all(0)  # null has become NaN; a negative leg is no route either
        km, minutes = np.where(missing, [guess.km, guess.minutes], found)
        filled = tuple((int(row), int(column)) for row, column in np.argwhere(missing))
        return Roads(as_matrix(km), as_matrix(minutes), "osrm", filled)

    def _table(self, starts: Sequence[Position], ends: Sequence[Position]) -> np.ndarray:
        """Kilometres and minutes, [2, starts, ends]."""
        points, label = [*starts, *ends], self.service.label
        numbers = [str(place) for place in range(len(points))]
        query = {
            "annotations": "duration,distance",
            "sources": ";".join(numbers[: len(starts)]),
            "destinations": ";".join(numbers[len(starts) :]),
        }

        def read(reply: Any) -> _Table:
            table = validated(_Table, reply, f"the reply of {label}")
            heights = {len(table.sources), len(table.distances), len(table.durations)}
            widths = {len(table.destinations), *map(len, table.distances + table.durations)}
            if (heights, widths) != ({len(starts)}, {len(ends)}):
                raise InputError(f"the reply of {label} is not {len(starts)} by {len(ends)}")
            # The engine moves a point to its nearest road without a word, however far that is.
            for (lat, lon), snap in zip(points, table.sources + table.destinations, strict=True):
                if snap.distance > self.snap_metres:
                    raise InputError(
                        f"latitude {lat}, longitude {lon} is {snap.distance:,.0f} m from any road "
                        f"of {label}, and {self.snap_metres:g} are allowed; check it and the map"
                    )
            return table

        path = "/table/v1/driving/" + ";".join(f"{lon:.6f},{lat:.6f}" for lat, lon in points)
        table = self.service.get(path, query, read)
        metres, seconds = np.array([table.distances, table.durations], float)
        return np.stack([metres / 1000, seconds / 60])
