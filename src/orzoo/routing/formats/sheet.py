"""Rows and numbers as a spreadsheet exports them."""

import csv
import io
import re
import reprlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from orzoo.routing.formats.lines import Line, Lines

SEPARATORS = "\t;,|"
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d))?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE)
_DECIMAL = re.compile(r"^[-+\u2212]?\d*([.,])\d+$", re.MULTILINE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,\s'\u2019])\d{3}(?:\1\d{3})*(?:([.,])\d+)?")


class SheetRow(NamedTuple):
    """A row that is not blank. `line` has its number, and no text."""

    line: Line
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def records(lines: Lines, separator: str, first: int = 1) -> Iterator[SheetRow]:
    """The rows from line `first` on, without comments and the empty cells at their ends."""
    text = islice(io.StringIO(lines.text), first - 1, None)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    line = Line(lines.path, first, "")
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not (len(cells) == 1 and cells[0].startswith("#")):
                yield SheetRow(line, cells)
            line = Line(lines.path, first + reader.line_num, "")
    except csv.Error as error:
        raise line.error(f"not valid CSV ({error}); check the quotes") from None


def is_clock(cell: str) -> bool:
    return bool(_CLOCK.fullmatch(cell))


class Numbers:
    """Reads cells. Whether 1,200 is 1.2 or 1200 follows from the file's other numbers."""

    def __init__(self, cells: Iterable[str], separator: str) -> None:
        marks = {
            found[1]
            for found in _DECIMAL.finditer("\n".join(cells))
            if not _GROUPED.fullmatch(found[0])
        }
        # Semicolons are what a spreadsheet separates by where decimals take a comma.
        self._marks = marks or (set() if separator == ";" else {"."})
        self._sure = len(marks) == 1

    def read(self, line: Line, what: str, cell: str, signed: bool = False) -> float:
        word = cell.replace("\u2212", "-")
        if found := _GROUPED.fullmatch(word):
            mark = found[1]
            if mark in ".," and word.count(mark) == 1 and not found[2]:
                if not self._sure and self._marks != {mark}:
                    raise line.error(
                        f"{what} {reprlib.repr(cell)} could be a decimal or thousands; "
                        "leave out thousands separators, or add a fourth decimal"
                    )
                word = word if mark in self._marks else word.replace(mark, "")
            elif mark != found[2]:
                word = word.replace(mark, "")
        if word.count(",") == 1 and "." not in word and self._marks == {".", ","}:
            raise line.error(f"{what} {reprlib.repr(cell)} has a comma, but others have a point")
        return line.value(what, word.replace(",", ".") if _DECIMAL.match(word) else word, signed)

    def time(self, line: Line, what: str, cell: str) -> float:
        """A number as it is, and hours:minutes in minutes."""
        if not (found := _CLOCK.fullmatch(cell)):
            return self.read(line, what, cell)
        hours, minutes, seconds = (int(part or 0) for part in found.groups()[:3])
        if found[4]:
            if not 1 <= hours <= 12:
                raise line.error(f"{what} {cell!r} is not a time of day")
            hours = hours % 12 + 12 * (found[4].lower() == "p")
        return 60 * hours + minutes + seconds / 60
