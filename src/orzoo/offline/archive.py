"""Arrays of numbers from an `.npz` file that nobody has vouched for."""

import math
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from orzoo.utils.memory import check_memory

_MOST_GROWTH = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}  # the two that NumPy writes
# What zipfile and NumPy raise on broken content.
_BROKEN = (
    *(ValueError, TypeError, EOFError, OSError, OverflowError, RuntimeError, SyntaxError),
    *(TokenError, zipfile.BadZipFile, zlib.error),
)


class Damaged(Exception):
    """The message is the cause."""


class Archive:
    """Unlike `numpy.load`, it takes no memory on the word of a header."""

    def __init__(self, file: IO[bytes], origin: str) -> None:
        self._size, self._origin = file.seek(0, 2), origin
        with _reading():
            self._zip = zipfile.ZipFile(file)

    def __contains__(self, key: str) -> bool:
        return f"{key}.npy" in self._zip.namelist()

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self:
            raise Damaged(f"it has no {key}")
        entry = self._zip.getinfo(f"{key}.npy")
        if entry.file_size > self._size * _MOST_GROWTH.get(entry.compress_type, 0):
            raise Damaged(f"its {key} is not packed as NumPy packs an array")
        check_memory(f"the {key} of {self._origin}", entry.file_size)
        with _reading(), self._zip.open(entry) as content:
            first = np.lib.format.read_magic(content) == (1, 0)
            headers = np.lib.format.read_array_header_1_0, np.lib.format.read_array_header_2_0
            shape, _, dtype = headers[not first](content)
            if dtype.kind not in "biuf":
                raise Damaged(f"its {key} holds {dtype.name}, not plain numbers")
            if content.tell() + math.prod(shape) * dtype.itemsize != entry.file_size:
                raise Damaged(f"its {key} does not hold the shape {list(shape)} that it claims")
            content.seek(0)
            array = np.lib.format.read_array(content, allow_pickle=False)
        return array.astype(dtype.newbyteorder("="), copy=False)


def report_damage(path: Path, cause: Damaged) -> None:
    warnings.warn(f"{path} is damaged, and is not used: {cause}", stacklevel=2)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _BROKEN as error:
        raise Damaged(" ".join(str(error).split())[:200] or "it ends too soon") from None
