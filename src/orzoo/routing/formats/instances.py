"""Reading an instance: which layout a file has, and which reader takes it."""

from pathlib import Path

from orzoo.core.errors import InputError, one_of
from orzoo.core.files import PathLike
from orzoo.routing.formats import cordeau, native, solomon, top, vrplib
from orzoo.routing.formats.lines import MAX_COUNT, Lines
from orzoo.routing.instance import Instance

_READERS = {
    "solomon": solomon.read_solomon,
    "vrplib": vrplib.read_vrplib,
    "lilim": solomon.read_lilim,
    "cordeau": cordeau.read_cordeau,
    "top": top.read_top,
    "toptw": cordeau.read_toptw,
    "json": native.read_json,
}
INSTANCE_FORMATS = tuple(_READERS)


def read_instance(path: PathLike, format: str | None = None) -> Instance:
    """Read an instance in one of `INSTANCE_FORMATS`, by default the one its content shows."""
    lines = Lines(path)
    layout = _recognise(lines) if format is None else one_of("format", format, INSTANCE_FORMATS)
    fields = _READERS[layout](lines)
    fields["name"] = fields.get("name") or Path(path).stem
    try:
        instance = Instance.from_dict(fields)
    except InputError as error:
        raise lines.error(str(error).removeprefix(f"{fields['name']}: ")) from None
    if instance.num_nodes > MAX_COUNT:
        raise lines.error(f"{instance.num_nodes:,} nodes is over the limit of {MAX_COUNT:,}")
    return instance


def _recognise(lines: Lines) -> str:
    if native.is_json(lines):
        return "json"
    marks = {"vrplib": vrplib.is_vrplib, "solomon": solomon.starts_solomon, "top": top.starts_top}
    for layout, is_mark in marks.items():
        if any(map(is_mark, lines.head)):
            return layout
    # The other layouts have no keyword, only the width of their first row.
    rows = [line.words for line in lines.head if line.is_numeric()]
    if rows and len(rows[0]) == 3:
        return "lilim"
    if rows and len(rows[0]) == 4:
        return "toptw" if rows[2:] and rows[2][0] == "0" and len(rows[2]) > 2 else "cordeau"
    raise lines.error(f"not a routing instance in a known layout ({', '.join(INSTANCE_FORMATS)})")
