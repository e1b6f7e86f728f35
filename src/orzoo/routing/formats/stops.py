"""A CSV of stops: a header, then a row for each depot and each customer."""

import math
import os
import re
import reprlib
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any

from orzoo.routing.formats.degrees import doubt_degrees
from orzoo.routing.formats.headings import TIMES, find_header
from orzoo.routing.formats.lines import Fields, Lines
from orzoo.routing.formats.matrix import read_matrix
from orzoo.routing.formats.sheet import Numbers, SheetRow, is_clock, records
from orzoo.routing.instance import MAX_NODES, euclidean
from orzoo.utils.errors import InputError
from orzoo.utils.files import PathLike
from orzoo.utils.geo import haversine, offsets
from orzoo.utils.validate import check_number

MAX_TABLED = 5_000  # stops, where distances or times are a table: 200 MB each

_FIELDS = {
    "demand": "demand",
    "service": "service_time",
    "release": "release_time",
    "prize": "prize",
}
_PLACES = ("x", "y", "latitude", "longitude")
_YES = {"depot", "yes", "y", "true", "1", "x"}
_NO = {"", "customer", "stop", "delivery", "no", "n", "false", "0"}
_DEPOT = re.compile(r"depot([\s_#-]*\d+|[\s_-][a-z])?", re.IGNORECASE)
_MOMENTS = ("ready", "due", "release")
_NO_COLON = re.compile(r"0\d{3}$")  # 0830
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum):?", re.IGNORECASE)


def read_stops(
    lines: Lines,
    capacity: float | None = None,
    speed_per_hour: float | None = None,
    distance_matrix: PathLike | None = None,
    duration_matrix: PathLike | None = None,
) -> Fields:
    for name, path in (("distance", distance_matrix), ("duration", duration_matrix)):
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(
                f"{name}_matrix is the path of a file; for an array, use Instance({name}=...)"
            )
    stops = _Stops(lines)
    fields = {"coords": stops.coords(distance_matrix is None), "num_depots": stops.depots}
    fields |= {field: stops.amounts(name) for name, field in _FIELDS.items() if name in stops}
    fields["time_window"] = stops.windows()
    fields["capacity"] = stops.setting("capacity") if capacity is None else capacity
    if (each := stops.setting("vehicles")) is not None:
        fields["num_vehicles"] = stops.rows[0].line.integer("vehicles", each) * stops.depots

    on_earth = "latitude" in stops
    if stops.has_plain_axes() and distance_matrix is None:
        advice = (
            "For distances in km, name the columns longitude and latitude; "
            "if they are not degrees, name them easting and northing."
        )
        doubt_degrees(lines.path, fields["coords"], advice)
    if speed_per_hour is not None and duration_matrix is not None:
        raise lines.error("give speed_per_hour or duration_matrix, not both")
    if speed_per_hour is duration_matrix is None and stops.needs_speed():
        raise lines.error(
            "its times are minutes, so give speed_per_hour or duration_matrix for the travel"
        )
    tabled = on_earth or speed_per_hour or distance_matrix or duration_matrix
    if tabled and len(stops.rows) > MAX_TABLED:
        raise lines.error(
            f"{len(stops.rows):,} stops are over the limit of {MAX_TABLED:,} "
            "for latitudes, a speed or a matrix"
        )
    places, about = fields["coords"], (len(stops.rows), stops.labels())
    if distance_matrix is not None:
        fields["distance"] = read_matrix(distance_matrix, *about)
    elif on_earth:
        fields["distance"] = haversine(places, places)
    if on_earth:
        fields["coords"] = offsets(places, places[0])
    if duration_matrix is not None:
        fields["duration"] = read_matrix(duration_matrix, *about, times=True)
    elif speed_per_hour is not None:
        lengths = fields["distance"] if "distance" in fields else euclidean(places)
        fields["duration"] = lengths * 60 / check_number("speed_per_hour", speed_per_hour, 1e-9)
    return fields


class _Stops:
    """The file's rows, read column by column."""

    def __init__(self, lines: Lines) -> None:
        if (header := find_header(lines)) is None:
            raise lines.error("found no header, such as 'x,y,demand' or 'lat,lon,demand'")
        self._header, self._columns = header, header.columns()
        below = records(lines, header.separator, header.end + 1)
        self.rows = list(islice(filter(self._is_stop, below), MAX_NODES + 1))
        if len(self.rows) > MAX_NODES:
            raise self.rows[-1].line.error(f"more stops than the limit of {MAX_NODES:,}")
        if len(self.rows) < 2:
            raise header.line.error("expected a depot and a customer below this header")
        if self._cut_short(lines.text):
            raise self.rows[-1].line.error("the file seems cut short; if it is whole, end the line")
        if _is_total(self.rows[-1]):
            raise self.rows[-1].line.error(
                "delete this row of totals or, if it is a stop, rename it"
            )
        numeric = [name for name in self._columns if name not in ("id", "name", "depot")]
        # No degrees have thousands, so with one more decimal they show the decimal mark.
        cells = (c + "0" * (name in _PLACES[2:]) for name in numeric for c in self._cells(name))
        self._numbers = Numbers(cells, header.separator)
        self._refuse_hours()

    def __contains__(self, column: str) -> bool:
        return column in self._columns

    def coords(self, needed: bool) -> Any:
        """Pairs of x and y, or of latitude and longitude."""
        names = tuple(name for name in _PLACES if name in self)
        if not (names or needed):
            return None
        if names not in (_PLACES[:2], _PLACES[2:]):
            raise self._header.line.error(
                "expected the columns x and y, or latitude and longitude, or a distance_matrix; "
                f"found {', '.join(names) or 'none of these'}"
            )
        columns = [self._values(name, None) for name in names]
        for name, most, values in zip(names, (90, 180), columns, strict=True):
            for row, value in zip(self.rows, values, strict=True):
                if name in _PLACES[2:] and abs(value) > most:
                    raise row.line.error(
                        f"the {name} must be from -{most} to {most}, not {value:g}"
                    )
        return list(zip(*columns, strict=True))

    def amounts(self, column: str) -> list[float]:
        values = self._values(column, 0.0)
        allowed = self._values("ready", 0.0) if column == "release" else [0.0] * self.depots
        for row, value, most in zip(self.rows[: self.depots], values, allowed, strict=False):
            if value > most:
                raise row.line.error(
                    f"this row is the depot, since depots come first, but its {column} is {value:g}"
                )
        return values

    def windows(self) -> list[tuple[float, float]] | None:
        if "ready" not in self and "due" not in self:
            return None
        windows = list(zip(self._values("ready", 0.0), self._values("due", math.inf), strict=True))
        for row, (ready, due) in zip(self.rows, windows, strict=True):
            if due < ready:
                raise row.line.error(
                    f"the time window closes before it opens ({ready:g} to {due:g}); "
                    "1 a.m. of the next day is 25:00"
                )
        return windows

    def setting(self, column: str) -> float | None:
        """The one value of a column about the fleet, whichever rows state it."""
        values = zip(self.rows, self._values(column, 0.0), strict=True)
        stated = [(row, value) for row, value in values if value]
        for row, value in stated:
            if value != stated[0][1]:
                raise row.line.error(f"the {column} is {value:g} here, but {stated[0][1]:g} above")
        return stated[0][1] if stated else None

    def has_plain_axes(self) -> bool:
        """Whether it has x and y, under titles that leave open what they are."""
        return "x" in self and not self._header.names_plane(self._columns["x"])

    def labels(self) -> list[list[str]]:
        return [[row.cell(place) for row in self.rows] for place in self._header.labels()]

    def needs_speed(self) -> bool:
        """Whether the clock matters, and has a unit that distances do not share."""
        timed = any(any(self._cells(name)) for name in TIMES if name != "service")
        minutes = self._header.names_minutes() or self._has_clock(TIMES)
        return timed and ("latitude" in self or minutes)

    def _has_clock(self, columns: Sequence[str]) -> bool:
        return any(is_clock(cell) for column in columns for cell in self._cells(column))

    def _refuse_hours(self) -> None:
        """0830, and 9 or 9.30 beside 11:30, are hardly so many minutes."""
        clocks = self._has_clock(_MOMENTS)
        for column in _MOMENTS:
            for row, cell in zip(self.rows, self._cells(column), strict=True):
                if cell.strip("0.,") and not is_clock(cell) and (clocks or _NO_COLON.match(cell)):
                    raise row.line.error(
                        f"write {column} {reprlib.repr(cell)} as hours:minutes, such as 8:30"
                    )

    def _cells(self, column: str) -> list[str]:
        place = self._columns.get(column)
        return ["" if place is None else row.cell(place) for row in self.rows]

    def _values(self, column: str, empty: float | None) -> list[float]:
        """`empty` is what an empty cell stands for, if there may be one."""
        values = []
        for row, cell in zip(self.rows, self._cells(column), strict=True):
            if not cell and empty is not None:
                values.append(empty)
            elif column in TIMES:
                values.append(self._numbers.time(row.line, column, cell))
            else:
                values.append(self._numbers.read(row.line, column, cell, column in _PLACES))
        return values

    def _is_stop(self, row: SheetRow) -> bool:
        """Not the header again, and not a row of totals."""
        titles = self._header.titles
        if len(row.cells) > len(titles):
            raise row.line.error(
                f"{len(row.cells)} cells under {len(titles)} titles; "
                f"put a cell that holds {self._header.separator!r} in quotes"
            )
        places = [row.cell(self._columns[name]) for name in _PLACES if name in self]
        totals = _is_total(row) and not (places and all(places))
        return not totals and row.cells != titles[: max(2, len(row.cells))]

    def _cut_short(self, text: str) -> bool:
        last = text.rpartition("\n")[2]
        few = last.count(self._header.separator) < max(self._columns.values())
        return few and self.rows[-1].line.number == text.count("\n") + 1

    @cached_property
    def depots(self) -> int:
        """Those that the column marks, or with none their names; else the first row."""
        cells, marks = self._cells("depot"), []
        for row, cell in zip(self.rows, cells, strict=True):
            if (mark := cell.lower().removesuffix(".0")) not in _YES | _NO:
                raise row.line.error(
                    f"expected depot or customer, not {reprlib.repr(cell)}; "
                    "rename the column if it means something else"
                )
            marks.append(mark in _YES)
        if not any(marks):
            marks = [
                any(map(_DEPOT.fullmatch, names)) for names in zip(*self.labels(), strict=True)
            ]
        if cells[0] and not any(marks):
            raise self.rows[0].line.error("no row is marked as a depot; put one at the top")
        count = sum(marks)
        if any(marks[count:]):
            late = self.rows[marks.index(True, marks.index(False))]
            raise late.line.error("move this depot to the top: a node's number is its row's place")
        return count or 1


def _is_total(row: SheetRow) -> bool:
    return bool(_TOTAL.fullmatch(next(filter(None, row.cells))))
