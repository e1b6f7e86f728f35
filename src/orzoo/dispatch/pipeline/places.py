"""The places that tasks are drawn from, and the files that hold them."""

import math
from collections.abc import Iterable
from importlib.resources import files
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from orzoo.dispatch.geography import CHARING_CROSS, zone
from orzoo.dispatch.schema import StrictModel, validated
from orzoo.dispatch.task import Place
from orzoo.utils.files import PathLike, expanded, read_text, write_text
from orzoo.utils.geo import Position
from orzoo.utils.parsing import parse_json

__all__ = ["load_places", "write_places"]

GEONAMES = "GeoNames (https://www.geonames.org), CC BY 4.0"
OPENSTREETMAP = "© OpenStreetMap contributors (https://www.openstreetmap.org/copyright), ODbL 1.0"


def _not_swapped(place: Place) -> Place:
    """London's coordinates the wrong way round lie in the open sea."""
    if math.dist((place.lon, place.lat), CHARING_CROSS) < 1:
        raise ValueError(f"lat {place.lat} and lon {place.lon} are swapped")
    return place


class Gazetteer(StrictModel):
    """A file of places."""

    format_version: Literal[1]
    source: str
    credit: str
    places: Annotated[
        tuple[Annotated[Place, AfterValidator(_not_swapped)], ...], Field(min_length=1)
    ]


def load_places(path: PathLike | None = None) -> tuple[Place, ...]:
    """The London places that ship, or those of a file. Of two at one spot, the first is kept.

    Args:
        path: A file of places; by default the one that ships.
    """
    return read_gazetteer(path).places


def read_gazetteer(path: PathLike | None = None) -> Gazetteer:
    """The places with their source and credit.

    Args:
        path: A file of places; by default the one that ships.
    """
    path = str(files("orzoo.maps") / "london-places.json") if path is None else expanded(path)
    content = parse_json(text := read_text(path), path)
    if isinstance(content, list):  # the original's layout, which Nominatim filled
        content, text = _content(content, "nominatim", OPENSTREETMAP), f'{{"places": {text}}}'
    found = validated(Gazetteer, content, str(path), text)
    return found.replace(places=_tidied(found.places))


def write_places(path: PathLike, places: Iterable[Place], source: str, credit: str) -> int:
    """One place to a line, so that two files can be compared. Returns how many were kept.

    Args:
        path: The file, which is replaced atomically.
        places: Of two at one spot, the first is kept.
        source: Where they are from.
        credit: The attribution that their licence asks for.
    """
    found = validated(Gazetteer, _content(_tidied(places), source, credit), str(path))
    head = found.model_dump_json(exclude={"places"}).removesuffix("}")
    rows = ",\n".join(place.model_dump_json() for place in found.places)
    write_text(path, f'{head},"places":[\n{rows}\n]}}\n')
    return len(found.places)


def _content(places: Iterable[Any], source: str, credit: str) -> dict[str, Any]:
    return {"format_version": 1, "source": source, "credit": credit, "places": places}


def _tidied(places: Iterable[Place]) -> tuple[Place, ...]:
    """Two places at one spot would make a leg of 0 km."""
    kept: dict[Position, Place] = {}
    for place in places:
        kept.setdefault(place.position, place.replace(zone=place.zone or zone(place.position)))
    return tuple(kept.values())
