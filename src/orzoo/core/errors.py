"""Refusals that a user can act on."""

import difflib
import importlib
import os
from collections.abc import Collection
from numbers import Integral, Real
from types import ModuleType
from typing import Any, TypeVar

from orzoo.core.text import one_line

T = TypeVar("T")


class InputError(ValueError):
    """A file, an option or an action is wrong. The message is one line and names the cause."""

    def __str__(self) -> str:
        return one_line(super().__str__())  # it may quote a user's file


class MissingExtra(ImportError):
    """An optional dependency is not installed. The message names the install command."""


def one_of(what: str, value: T, known: Collection[T]) -> T:
    """Return `value` if it is known, else refuse it and say what would do."""
    if any(value == name for name in known):
        return value
    names = [str(name) for name in known]
    close = difflib.get_close_matches(str(value), names, n=1)
    hint = f"did you mean {close[0]!r}? " if close else ""
    raise InputError(f"unknown {what} {value!r}; {hint}choose from: {', '.join(names)}")


def whole(what: str, value: Any, least: int = 1) -> int:
    """Return `value` as an int, refusing anything but a whole number of `least` or more."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def number(what: str, value: Any, least: float = 0.0, most: float = 1e30) -> float:
    """Return `value` as a float, refusing anything but a number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        span = f"of at least {least:g}" if most == 1e30 else f"from {least:g} to {most:g}"
        raise InputError(f"{what} must be a finite number {span}, not {value!r}")
    return float(value)


def switch(what: str, value: Any) -> bool:
    """Return `value` as a bool, refusing text such as "false", which Python would take as true."""
    if value not in (True, False):
        raise InputError(f"{what} must be true or false, not {value!r}")
    return bool(value)


def illegal(action: int, agent: str) -> InputError:
    """What `on_illegal="raise"` raises."""
    return InputError(f"action {action} is illegal for {agent}: its mask forbids it")


def affordable(what: str, size: int) -> None:
    """Refuse what needs `size` bytes at the very least, if the machine has fewer."""
    known = hasattr(os, "sysconf")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if known else 2**40
    if size > memory:
        raise InputError(
            f"{what} needs at least {size >> 30:,} GiB of memory, and there is {memory >> 30:,}"
        )


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f'{error.name} is not installed; run: pip install "orzoo[{extra}]"'
        ) from None
