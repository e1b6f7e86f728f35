"""Our own layout: the fields of `Instance` as one JSON object."""

import json
import re
import reprlib

from orzoo.routing.formats.lines import Fields, Lines
from orzoo.routing.instance import Instance
from orzoo.utils.files import PathLike, write_text
from orzoo.utils.parsing import parse_json

_VERSION = 1
_OPENING = re.compile(r"\{|\[\s*([\[\]{\d]|$)")


def is_json(lines: Lines) -> bool:
    """Also under a title or a code fence, so that the refusal is JSON's and names that line."""
    return any(_OPENING.match(line.text) for line in lines.head[:3])


def read_json(lines: Lines) -> Fields:
    data = parse_json(lines.text, lines.path)
    if not isinstance(data, dict):
        raise lines.error("a JSON instance is one object, with keys such as coords and demand")
    version = data.pop("format", _VERSION)
    if version != _VERSION:
        raise lines.error(f"this orzoo reads format {_VERSION}, not format {reprlib.repr(version)}")
    if not isinstance(data.get("name", ""), str | None):
        raise lines.error("name must be text")
    return data


def write_instance(path: PathLike, instance: Instance) -> None:
    """Write an instance as JSON, one field to a line.

    Args:
        path: The file, which is replaced atomically.
        instance: What to write.
    """
    data = {"format": _VERSION, **instance.to_dict()}
    entries = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in data.items())
    write_text(path, f"{{\n{entries}\n}}\n")
