"""Refusals that a user can act on."""

import difflib
import functools
import importlib
import re
from collections.abc import Callable, Collection
from numbers import Integral, Real
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

from orzoo.core import memory
from orzoo.core.text import one_line

P = ParamSpec("P")
T = TypeVar("T")
_SMALL = 2**24  # bytes that are not worth a look at the limits
_NO_MEMORY = re.compile("DefaultCPUAllocator|bad_alloc")  # torch has no class for these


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
    """Refuse what needs `size` bytes, if this process may not take as many."""
    if size > _SMALL and size > (left := memory.available()):
        raise InputError(f"{what} needs at least {_gib(size)} of memory, and there is {_gib(left)}")


def within_memory(function: Callable[P, T]) -> Callable[P, T]:
    """Turn a failed allocation on the CPU into a refusal. A GPU's error is left for its callers."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except (MemoryError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and not _NO_MEMORY.search(str(error)):
                raise
        # Raised out here, since the first error's traceback holds on to all that was allocated.
        raise InputError(
            f"this needs more than the {_gib(memory.available())} of memory that there is; "
            "choose a smaller batch or instance"
        )

    return guarded


def _gib(size: int) -> str:
    return f"{size >> 30:,} GiB" if size >> 34 else f"{size / 2**30:.2f} GiB"


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f'{error.name} is not installed; run: pip install "orzoo[{extra}]"'
        ) from None
