"""Our own layout: the fields of `Instance` as one JSON object."""

import json
import re
import reprlib
from collections import Counter
from typing import Any

from orzoo.core.errors import InputError
from orzoo.core.files import PathLike, write_text
from orzoo.routing.formats.lines import Fields, Line, Lines
from orzoo.routing.instance import Instance

_VERSION = 1
_OPENING = re.compile(r"\{|\[\s*([\[\]{\d]|$)")
_STRING_OR_NAN = re.compile(r'"(?:[^"\\]|\\.)*"|NaN')


def is_json(lines: Lines) -> bool:
    """Also under a title or a code fence, so that the refusal is JSON's and names that line."""
    return any(_OPENING.match(line.text) for line in lines.head[:3])


def parse_json(lines: Lines) -> Any:
    """The file's value. Unlike `json.loads`, this refuses NaN and a key that is given twice."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, times in Counter(key for key, _ in pairs).items():
            if times > 1:
                raise lines.error(f"the key {reprlib.repr(key)} is given twice")
        return dict(pairs)

    def constant(word: str) -> float:
        if word == "NaN":
            at = next(m.start() for m in _STRING_OR_NAN.finditer(lines.text) if m[0] == word)
            raise json.JSONDecodeError("NaN is not allowed", lines.text, at)
        return float(word)

    try:
        return json.loads(lines.text, object_pairs_hook=unique, parse_constant=constant)
    except json.JSONDecodeError as error:
        cause = f"bad JSON at column {error.colno}: {error.msg}"
        raise Line(lines.path, error.lineno, "").error(cause) from None
    except InputError:
        raise
    except (RecursionError, ValueError):
        raise lines.error("the JSON is nested too deeply, or has too long a number") from None


def read_json(lines: Lines) -> Fields:
    data = parse_json(lines)
    if not isinstance(data, dict):
        raise lines.error("a JSON instance is one object, with keys such as coords and demand")
    version = data.pop("format", _VERSION)
    if version != _VERSION:
        raise lines.error(f"this orzoo reads format {_VERSION}, not format {reprlib.repr(version)}")
    if not isinstance(data.get("name", ""), str | None):
        raise lines.error("name must be text")
    return data


def write_instance(path: PathLike, instance: Instance) -> None:
    """Write an instance as JSON, one field to a line."""
    data = {"format": _VERSION, **instance.to_dict()}
    entries = ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in data.items())
    write_text(path, f"{{\n{entries}\n}}\n")
