"""Kilometres and minutes between places."""

from collections.abc import Sequence
from typing import NamedTuple

from orzoo.dispatch.geography import Matrix, Position, estimated_roads

__all__ = ["Roads", "estimated"]


class Roads(NamedTuple):
    """A row is where a leg begins. `filled` are the cells estimated for want of a route."""

    km: Matrix
    minutes: Matrix
    source: str
    filled: tuple[tuple[int, int], ...] = ()


def estimated(positions: Sequence[Position]) -> Roads:
    return Roads(*estimated_roads(positions), "haversine")
