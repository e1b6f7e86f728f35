"""Options of environments: dataclass fields that carry a default and one line of help."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

from orzoo.utils.errors import InputError


class Option(NamedTuple):
    """What `orzoo list` and the reference show of an option."""

    default: Any
    help: str


def option(default: Any, help: str) -> Any:
    """Declare a dataclass field as an option.

    Args:
        default: Its value when the user gives none.
        help: One line that says what it does.
    """
    return dataclasses.field(default=default, metadata={"help": help})


def describe(*declared: Any) -> dict[str, Option]:
    """The options of dataclass instances, by name, with their present values as defaults.

    Args:
        *declared: Any objects. Those that are not dataclasses have no options.
    """
    return {
        field.name: Option(getattr(one, field.name), field.metadata.get("help", ""))
        for one in filter(dataclasses.is_dataclass, declared)
        for field in dataclasses.fields(one)
    }


def refuse_changed(options: Any, names: Iterable[str], cause: str) -> None:
    """Refuse options that would have no effect, unless they are left at their defaults.

    Args:
        options: An instance of an options dataclass.
        names: The options that do not apply.
        cause: What follows an option's name in the message.
    """
    for name in names:
        if repr(getattr(options, name)) != repr(getattr(type(options), name)):  # may be an array
            raise InputError(f"{name} {cause}")
