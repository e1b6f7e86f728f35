"""Reading an instance: which layout a file has, and which reader takes it."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from orzoo.routing.formats import cordeau, native, solomon, stops, top, vrplib
from orzoo.routing.formats.degrees import doubt_degrees
from orzoo.routing.formats.headings import find_header
from orzoo.routing.formats.lines import Fields, Line, Lines
from orzoo.routing.instance import Instance
from orzoo.utils.errors import InputError
from orzoo.utils.files import PathLike
from orzoo.utils.validate import one_of

_READERS: dict[str, Callable[..., Fields]] = {
    "solomon": solomon.read_solomon,
    "vrplib": vrplib.read_vrplib,
    "lilim": solomon.read_lilim,
    "cordeau": cordeau.read_cordeau,
    "top": top.read_top,
    "toptw": cordeau.read_toptw,
    "json": native.read_json,
    "csv": stops.read_stops,
}
INSTANCE_FORMATS = tuple(_READERS)
STOP_OPTIONS = ("capacity", "speed_per_hour", "distance_matrix", "duration_matrix")
_PLACES = re.compile(r'"(coords|distance)"\s*:\s*\[')


def read_instance(path: PathLike, format: str | None = None, **stop_options: Any) -> Instance:
    """Read an instance file.

    Args:
        path: The file.
        format: `solomon`, `vrplib`, `lilim`, `cordeau`, `top`, `toptw`, `json` or `csv`. By default
            it is recognised from the content.
        **stop_options: For a CSV of stops: `capacity`, `speed_per_hour`, `distance_matrix` and
            `duration_matrix`.
    """
    lines = Lines(path)
    layout = _recognise(lines) if format is None else one_of("format", format, INSTANCE_FORMATS)
    given = {one_of("option", k, STOP_OPTIONS): v for k, v in stop_options.items() if v is not None}
    if layout != "csv":
        refuse_stop_options(given, f"{path}: ")
    fields = _READERS[layout](lines, **given)
    fields["name"] = fields.get("name") or Path(path).stem
    try:
        instance = Instance.from_dict(fields)
    except InputError as error:
        raise lines.error(str(error).removeprefix(f"{fields['name']}: ")) from None
    if layout in ("json", "vrplib") and instance.distance is None:
        doubt_degrees(path, instance.coords)
    return instance


def refuse_stop_options(given: Collection[str], where: str = "") -> None:
    for key in given:
        others = "generated instances and " * (key == "capacity")
        raise InputError(f"{where}{key} is for {others}a CSV of stops; this instance has its own")


def is_instance(path: PathLike) -> bool:
    """Whether a file looks like an instance, whole or damaged, and not like notes or settings."""
    try:
        layout = _recognise(lines := Lines(path))
    except InputError:
        return False
    if layout == "json":
        return bool(_PLACES.search(lines.text))
    return layout == "csv" or sum(map(_is_row, lines.head)) > 1


def states_rounding(path: PathLike) -> bool:
    """Published layouts leave it open: EUC_2D stands for three different roundings."""
    with suppress(InputError):
        return _recognise(Lines(path)) in ("json", "csv")
    return False


def _is_row(line: Line) -> bool:
    return all(line._replace(text=word).is_numeric() for word in line.words)


def _recognise(lines: Lines) -> str:
    if native.is_json(lines):
        return "json"
    marks = {"vrplib": vrplib.is_vrplib, "solomon": solomon.starts_solomon, "top": top.starts_top}
    head, header = lines.head, find_header(lines)
    if header:  # a stop called N Finchley is not a keyword
        head = [one for one in head if one.number < header.end or header.separator not in one.text]
    for layout, is_mark in marks.items():
        if any(map(is_mark, head)):
            return layout
    if header:
        return "csv"
    # The other layouts have no keyword, only the width of their first row.
    rows = [line.words for line in lines.head if line.is_numeric()]
    if rows[1:] and len({len(row) for row in rows}) == 1:
        raise lines.error("a table of stops needs a header, such as x,y,demand or lat,lon,demand")
    if rows and len(rows[0]) == 3:
        return "lilim"
    if rows and len(rows[0]) == 4:
        return "toptw" if rows[2:] and rows[2][0] == "0" and len(rows[2]) > 2 else "cordeau"
    raise lines.error(f"not a routing instance in a known layout ({', '.join(INSTANCE_FORMATS)})")
