"""The words that the driver takes as its one argument."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from orzoo.compiler.driver import HEADER
from orzoo.compiler.step import NativeStep

WORD = {name: number for number, name in enumerate(HEADER)}


class Call:
    """It holds addresses, so whoever sets one keeps that memory alive."""

    def __init__(self, native: NativeStep) -> None:
        self._native = native
        self.words = (ctypes.c_uint64 * (len(HEADER) + native.pointers + 1 + len(native.columns)))()
        # Sets `asked`, `threads`, the action's address, and the objects of the fresh arrays.
        self.send = self.setter(WORD["asked"] - len(HEADER), [True] * (3 + len(native.fresh)))

    def set(self, **words: Any) -> None:
        for name, value in words.items():
            self.words[WORD[name]] = _word(value)

    def give(self, name: str, value: Any) -> None:
        """One of the row functions' pointers, by its name."""
        self.point(self._native.pointer[name], [value])

    def point(self, first: int, values: Sequence[Any]) -> None:
        start = len(HEADER) + first
        self.words[start : start + len(values)] = [*map(_word, values)]

    def setter(self, first: int, given: Sequence[bool]) -> Callable[..., None]:
        """A quick way to set some pointers again and again. Those between them become null."""
        form = struct.Struct("".join("Q" if one else "8x" for one in given))
        return partial(form.pack_into, self.words, 8 * (len(HEADER) + first))


def _word(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    return value.data_ptr() if hasattr(value, "data_ptr") else value
