"""Integers, JSON and YAML from users, read strictly and refused with the line."""

import json
import math
import re
import reprlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

import yaml

from orzoo.utils.errors import InputError

_STRING_OR_NAN = re.compile(r'"(?:[^"\\]|\\.)*"|NaN')
_MAX_YAML = 100_000  # characters; PyYAML takes about a second for these
_MAX_ALIASES = 30  # aliases of aliases multiply


def parse_int(where: str, what: str, word: str, least: int, most: int | None = None) -> int:
    """An integer in a file. NumPy and spreadsheets write 3 as 3.0 or 3e+00.

    Args:
        where: The file and line, for a refusal.
        what: What the word stands for.
        word: The text.
        least: The least value allowed.
        most: The largest; by default the largest that a float holds exactly.
    """
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not (value.is_integer() and least <= value <= (2**53 - 1 if most is None else most)):
        span = f"of at least {least}" if most is None else f"from {least} to {most:,}"
        raise InputError(f"{where}: {what} must be an integer {span}, not {reprlib.repr(word)}")
    return int(value)


def parse_json(text: str, origin: object, line: int | None = None) -> Any:
    """Unlike `json.loads`, this refuses NaN and a key that is given twice.

    `line`: the text is that one line of `origin`.
    """
    where = f"{origin}, line {line}" if line else origin

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            raise InputError(f"{where}: {_twice(key for key, _ in pairs)}")
        return mapping

    def constant(word: str) -> float:
        if word == "NaN":
            at = next(m.start() for m in _STRING_OR_NAN.finditer(text) if m[0] == word)
            raise json.JSONDecodeError("NaN is not allowed", text, at)
        return float(word)

    try:
        return json.loads(text, object_pairs_hook=unique, parse_constant=constant)
    except json.JSONDecodeError as error:
        cause = f"bad JSON at column {error.colno}: {error.msg}"
        raise InputError(f"{origin}, line {line or error.lineno}: {cause}") from None
    except InputError:
        raise
    except (RecursionError, ValueError):
        cause = "the JSON is nested too deeply, or has too long a number"
        raise InputError(f"{where}: {cause}") from None


def parse_yaml(text: str, origin: object) -> Any:
    """Plain data. Tabs may indent; a key that is given twice, in any letter case, is refused."""
    if len(text) > _MAX_YAML:
        raise InputError(f"{origin}: the YAML is over the limit of {_MAX_YAML:,} characters")
    try:
        return yaml.load(text.replace("\xa0", " ").expandtabs(2), _Strict)
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "bad text")
        where = f"{origin}, line {mark.line + 1}" if mark else origin
        hint = "; indent with spaces alone" if "\t" in text else ""
        raise InputError(f"{where}: not valid YAML: {problem}{hint}") from None
    except (RecursionError, ValueError, LookupError, AttributeError):  # PyYAML lets these through
        raise InputError(f"{origin}: the YAML is nested too deeply, or has a bad value") from None


class _Strict(yaml.SafeLoader):
    _aliases = 0

    def fetch_alias(self) -> None:
        self._aliases += 1
        if self._aliases > _MAX_ALIASES:
            problem = f"more aliases than the limit of {_MAX_ALIASES}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark())
        super().fetch_alias()

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping, seen = super().compose_mapping_node(anchor), set()
        for key, _ in mapping.value:
            if isinstance(key, yaml.ScalarNode):
                if (name := key.value.lower()) in seen:
                    raise yaml.MarkedYAMLError(problem=_twice([name]), problem_mark=key.start_mark)
                seen.add(name)
        return mapping


def _twice(keys: Iterable[str]) -> str:
    return f"the key {reprlib.repr(Counter(keys).most_common(1)[0][0])} is given twice"
