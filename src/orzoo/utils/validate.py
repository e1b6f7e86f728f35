"""Checks of a user's arguments. Each returns the value, or raises `InputError`."""

import difflib
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar

from orzoo.utils.errors import InputError

T = TypeVar("T")


def one_of(what: str, value: T, known: Collection[T]) -> T:
    """Return `value` if it is known, else refuse it and say what would do."""
    if any(value == name for name in known):
        return value
    names = [str(name) for name in known]
    close = difflib.get_close_matches(str(value), names, n=1)
    hint = f"did you mean {close[0]!r}? " if close else ""
    raise InputError(f"unknown {what} {value!r}; {hint}choose from: {', '.join(names)}")


def check_int(what: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """Return `value` as an int, refusing anything but an integer from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{what} must be an integer of at least {least}, not {value!r}")
    if most is not None and int(value) > most:
        raise InputError(f"{what} must be at most {most:,}, not {value:,}")
    return int(value)


def check_number(what: str, value: Any, least: float = 0.0, most: float = 1e30) -> float:
    """Return `value` as a float, refusing anything but a number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        span = f"of at least {least:g}" if most == 1e30 else f"from {least:g} to {most:g}"
        raise InputError(f"{what} must be a finite number {span}, not {value!r}")
    return float(value)


def check_bool(what: str, value: Any) -> bool:
    """Return `value` as a bool, refusing text such as "false", which Python would take as true."""
    if value not in (True, False):
        raise InputError(f"{what} must be true or false, not {value!r}")
    return bool(value)
