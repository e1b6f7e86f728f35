"""Checked, immutable records, and their refusal in one line."""

import difflib
import json
import re
import reprlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from orzoo.utils.errors import InputError
from orzoo.utils.files import PathLike, read_text
from orzoo.utils.parsing import parse_json

Model = TypeVar("Model", bound=BaseModel)

# In sound JSON: a text, with its colon if it is a key; a bracket or a comma; any other value.
_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")(\s*:)?|[][{},]|[^][{},\s]+')


class StrictModel(BaseModel):
    """Keys that it does not know are ignored, as the original's files have many."""

    # To count a text's length, pydantic also refuses a lone surrogate, which UTF-8 cannot hold.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, str_max_length=1000)

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some fields changed.

        Args:
            **changes: New values by field name.
        """
        return self.model_validate(dict(self) | changes)

    @model_validator(mode="before")
    @classmethod
    def _refuse_misspelt_keys(cls, given: Any) -> Any:
        """Or the field that was meant would silently take its default."""
        if isinstance(given, Mapping) and (found := _misspelt(cls, tuple(given))):
            raise ValueError("unknown key {!r}; did you mean {!r}?".format(*found))
        return given


def keywords(*words: str) -> AfterValidator:
    """For a free text in which these words have a meaning, in any letter case and padding."""
    return AfterValidator(lambda text: word if (word := text.strip().lower()) in words else text)


def validated(
    model: type[Model], record: Any, where: str, text: str = "", *, quoting: bool = True
) -> Model:
    """`record` as a model, or a refusal that names its first wrong field.

    `text`: the JSON that it came from, for the line. `quoting`: show the wrong value too.
    """
    if isinstance(record, Mapping) and (field := model.model_fields.get("format_version")):
        found, known = record.get("format_version"), max(get_args(field.annotation))
        if isinstance(found, int | float) and found > known:
            newer = f"format_version {found} is newer than this orzoo's {known}"
            raise InputError(f"{where}: {newer}; upgrade orzoo")
    try:
        return model.model_validate(record)
    except ValidationError as error:
        first = error.errors()[0]
        place, cause, given = first["loc"], first["msg"][:300], first["input"]
        if quoting and cause.startswith("Input should") and isinstance(given, str | int | float):
            cause += f" (it is {reprlib.repr(given)})"
        where += f", line {_line_of(place, text)}" if text else ""
        parts = where, ".".join(map(str, place))[:80], cause
        message = ": ".join(filter(None, parts)).replace("Value error, ", "")
        raise InputError(" ".join(message.splitlines())) from None


def read_json(path: PathLike) -> Any:
    """Read a JSON file strictly: NaN and repeated keys are refused.

    Args:
        path: The file.
    """
    return parse_json(read_text(path), path)


def read_record(model: type[Model], path: PathLike) -> Model:
    text = read_text(path)
    return validated(model, parse_json(text, path), str(path), text)


def _line_of(place: tuple[int | str, ...], text: str) -> int:
    """Where the value at `place` begins or, if it is absent, the value that should hold it."""
    path: list[Any] = []
    found = 0
    for token in _TOKEN.finditer(text):
        if token[2]:
            path[-1] = json.loads(token[1])
        elif token[0] in ("]", "}"):
            path.pop()
        elif token[0] == ",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
        else:
            found = token.start() if tuple(path) == place[: len(path)] else found
            if token[0] in ("[", "{"):
                path.append(0 if token[0] == "[" else None)
    return text.count("\n", 0, found) + 1


@lru_cache(256)  # the records of a file have few sets of keys
def _misspelt(model: type[BaseModel], keys: tuple[Any, ...]) -> tuple[str, str] | None:
    """An unknown key, and the absent field that it resembles."""
    fields = model.model_fields
    absent = [name for name in fields if name not in keys]
    for key in keys:
        if isinstance(key, str) and key not in fields:
            for name in difflib.get_close_matches(key.strip().lower(), absent, 1, 0.85):
                return key, name
    return None
