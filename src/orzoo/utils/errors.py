"""Refusals that a user can act on."""

import importlib
from types import ModuleType

from orzoo.utils.text import one_line


class InputError(ValueError):
    """A file, an option or an action is wrong. The message is one line and names the cause."""

    def __str__(self) -> str:
        return one_line(super().__str__())  # it may quote a user's file


class MissingExtra(ImportError):
    """An optional dependency is not installed. The message names the install command."""


def illegal(action: int, agent: str) -> InputError:
    """What `on_illegal="raise"` raises."""
    return InputError(f"action {action} is illegal for {agent}: its mask forbids it")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f'{error.name} is not installed; run: pip install "orzoo[{extra}]"'
        ) from None
