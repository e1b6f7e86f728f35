"""The VRPLIB layout: `KEY : value` lines, then `*_SECTION` blocks, then `EOF`."""

import re
import reprlib
from array import array
from typing import Any

import numpy as np

from orzoo.routing.formats.lines import Fields, Line, Lines

# Sections with a row per node or per vehicle: the field each fills, and its columns after the id.
_PER_NODE = {
    "DISPLAY_DATA": ("coords", "x y"),
    "NODE_COORD": ("coords", "x y"),  # listed later, so that it wins
    "DEMAND": ("demand", "demand"),
    "BACKHAUL": ("backhaul", "backhaul"),
    "TIME_WINDOW": ("time_window", "ready due"),
    "SERVICE_TIME": ("service_time", "service"),
    "PRIZE": ("prize", "prize"),
}
_PER_VEHICLE = {
    "CAPACITY": ("capacity", "capacity"),
    "VEHICLES_DEPOT": ("vehicle_depot", "depot"),
    "VEHICLES_MAX_DURATION": ("max_route_duration", "duration"),
    "VEHICLES_FIXED_COST": ("fixed_cost", "cost"),
    "VEHICLES_UNIT_DISTANCE_COST": ("distance_cost", "cost"),
}
_TABLES = _PER_NODE | _PER_VEHICLE
_NUMBERS = {"DISTANCE", "SERVICE_TIME", *_PER_VEHICLE} - {"VEHICLES_DEPOT"}
_REMARKS = {"COMMENT", "DISPLAY_DATA_TYPE", "NODE_COORD_TYPE"}

# Which triangle a matrix format lists row by row, and how far from the diagonal it starts.
# In a symmetric matrix, one triangle by columns is the other by rows.
_TRIANGLES = {
    "LOWER_ROW": (np.tril_indices, -1),
    "UPPER_COL": (np.tril_indices, -1),
    "LOWER_DIAG_ROW": (np.tril_indices, 0),
    "UPPER_DIAG_COL": (np.tril_indices, 0),
    "UPPER_ROW": (np.triu_indices, 1),
    "LOWER_COL": (np.triu_indices, 1),
    "UPPER_DIAG_ROW": (np.triu_indices, 0),
    "LOWER_DIAG_COL": (np.triu_indices, 0),
}
_CHOICES = {
    "EDGE_WEIGHT_TYPE": ("EUC_2D", "EXACT_2D", "EXPLICIT"),
    "EDGE_WEIGHT_FORMAT": ("FULL_MATRIX", *_TRIANGLES, "FUNCTION"),
}
_KEYS = {"NAME", "TYPE", "DIMENSION", "VEHICLES", *_NUMBERS, *_REMARKS, *_CHOICES}

_TYPE = re.compile(r"(A|C|D|H|HF|MD|O|PC){0,4}VRP(B|TW){0,2}")
# What a part of the TYPE promises. A file without it has lost a section.
_PROMISES = {"TW": "TIME_WINDOW", "B": "BACKHAUL", "PC": "PRIZE", "CVRP": "DEMAND"}
_BEYOND_CAPACITY = {
    "TIME_WINDOW",
    "DISTANCE",
    "PRIZE",
    "VEHICLES_MAX_DURATION",
    "VEHICLES_FIXED_COST",
    "VEHICLES_UNIT_DISTANCE_COST",
}
_ENTRY = re.compile(r"(\w*)[\s;]*([:=]?)[\s;]*(.*)")


def is_vrplib(line: Line) -> bool:
    key, _, _ = _entry(line)
    return key in ("DIMENSION", "EDGE_WEIGHT_TYPE") or key.endswith("_SECTION")


def read_vrplib(lines: Lines) -> Fields:
    file: dict[str, Any] = {}  # by keyword; a section's is without "_SECTION"
    list(lines.take_while(_is_title))
    for line in lines:
        key, _, text = _entry(line)
        if key == "EOF":
            if lines.next is not None:
                raise lines.next.error("the file goes on after EOF")
            return _fields(lines, file)
        name = key.removesuffix("_SECTION")
        if name in file:
            raise line.error(f"{name} is given twice")
        if name != key:
            if text:
                raise line.error(f"{key} must stand alone on its line")
            file[name] = _section(lines, name, file)
        elif key not in _REMARKS:
            file[key] = _setting(line, key, text)
    fields = _fields(lines, file)
    if lines.last.words[-1] != "-1" or list(file)[-1] != "DEPOT":
        raise lines.last.error("the file seems cut short here; if it is whole, add a line 'EOF'")
    return fields


def _entry(line: Line) -> tuple[str, str, str]:
    """A line's keyword in capitals, the colon if it has one, and the rest."""
    key, colon, text = _ENTRY.findall(line.text)[0]
    return key.upper(), colon, text


def _is_title(line: Line) -> bool:
    key, colon, _ = _entry(line)
    return not (colon or key in _KEYS or is_vrplib(line))


def _setting(line: Line, key: str, text: str) -> Any:
    if key == "NAME":
        return text.strip('"')
    if key in ("DIMENSION", "VEHICLES"):
        return line.integer(key, text)
    if key in _NUMBERS:
        return line.value(key, text)
    if key not in _KEYS:
        if not key[:1].isalpha():
            raise line.error(f"{reprlib.repr(line.text)} belongs to no section")
        raise line.error(f"the keyword {key[:60]} is not supported")
    choice = text.upper()
    if key == "TYPE" and not _TYPE.fullmatch(choice):
        raise line.error(f"TYPE {reprlib.repr(text)} is not supported")
    if key in _CHOICES and choice not in _CHOICES[key]:
        known = ", ".join(_CHOICES[key])
        raise line.error(f"{key} {reprlib.repr(text)} is not supported, only {known}")
    return choice


def _section(lines: Lines, name: str, file: dict[str, Any]) -> Any:
    """The content of the section whose title was the last line taken."""
    title = lines.last

    def earlier(key: str) -> Any:
        if key not in file:
            raise title.error(f"{name}_SECTION needs a line '{key} : ...' before it")
        return file[key]

    if name in _TABLES:
        return _table(lines, name, earlier("DIMENSION" if name in _PER_NODE else "VEHICLES"))
    if name == "DEPOT":
        return _depots(lines, earlier("DIMENSION"))
    if name != "EDGE_WEIGHT":
        raise title.error(f"{name[:60]}_SECTION is not supported")
    layout = earlier("EDGE_WEIGHT_FORMAT")
    if earlier("EDGE_WEIGHT_TYPE") != "EXPLICIT" or layout == "FUNCTION":
        raise title.error("EDGE_WEIGHT_SECTION needs the type EXPLICIT and a matrix format")
    return _matrix(lines, layout, earlier("DIMENSION"))


def _table(lines: Lines, name: str, size: int) -> list[Any]:
    """A value, or a pair of values, for each id from 1 to `size`. Rows may come in any order."""
    rows = {}
    for line in lines.take_while(Line.is_numeric):
        number, *values = line.row(f"id {_TABLES[name][1]}").values()
        if (index := line.integer("id", number, most=size)) in rows:
            raise line.error(f"{name}_SECTION has two rows with id {index}")
        rows[index] = values if len(values) > 1 else values[0]
    if len(rows) < size:
        missing = next(index for index in range(1, size + 1) if index not in rows)
        raise lines.last.error(
            f"{name}_SECTION ends here with {len(rows)} of its {size} rows; id {missing} is missing"
        )
    return [rows[index] for index in range(1, size + 1)]


def _depots(lines: Lines, size: int) -> int:
    """How many depots there are."""
    words = [(line, word) for line in lines.take_while(Line.is_numeric) for word in line.words]
    if words and words[-1][1] == "-1":
        words.pop()
    depots = sorted(line.integer("a depot", word, most=size) for line, word in words)
    if not depots or depots != list(range(1, len(depots) + 1)):
        found = reprlib.repr(depots)
        raise lines.last.error(f"DEPOT_SECTION must list the first nodes (1, 2, ...), not {found}")
    return len(depots)


def _matrix(lines: Lines, layout: str, size: int) -> np.ndarray:
    weights = array("d")
    for line in lines.take_while(Line.is_numeric):
        weights.extend(line.value("a distance", word) for word in line.words)
    indices, offset = _TRIANGLES.get(layout, (None, 0))
    wanted = size * size if indices is None else size * (size + (-1 if offset else 1)) // 2
    if len(weights) != wanted:
        raise lines.last.error(
            f"EDGE_WEIGHT_SECTION ends here with {len(weights):,} values, "
            f"but {layout} has {wanted:,} for {size} nodes"
        )
    if indices is None:
        matrix = np.array(weights).reshape(size, size)
    else:
        matrix = np.zeros((size, size))
        matrix[indices(size, offset)] = weights
        matrix += matrix.T
    np.fill_diagonal(matrix, 0)  # asymmetric files forbid staying put with a large number
    return matrix


def _fields(lines: Lines, file: dict[str, Any]) -> Fields:
    kind = file.get("TYPE", "")
    if "EDGE_WEIGHT_TYPE" not in file:
        raise lines.error("EDGE_WEIGHT_TYPE is missing")
    weights = file["EDGE_WEIGHT_TYPE"]
    rounded = weights == "EUC_2D" and _BEYOND_CAPACITY.isdisjoint(file)
    needed = ["EDGE_WEIGHT" if weights == "EXPLICIT" else "NODE_COORD"]
    needed += ["DEMAND"] if "CAPACITY" in file else []
    needed += [name for part, name in _PROMISES.items() if part in kind]
    for name in [*needed, "DEPOT"]:
        if name not in file:
            raise lines.last.error(f"the file ends here, but {name}_SECTION is missing")
    if "DEMAND" in file and "CAPACITY" not in file:
        raise lines.error("CAPACITY is missing")
    fields = {field: file[name] for name, (field, _) in _TABLES.items() if name in file}
    if "VEHICLES_DEPOT" in file:
        fields["vehicle_depot"] = [depot - 1 for depot in file["VEHICLES_DEPOT"]]
    if "BACKHAUL" in file:
        fields |= {"backhaul_mode": "strict", "backhaul_only_routes": False}
    return fields | {
        "name": file.get("NAME") or None,
        "distance": file.get("EDGE_WEIGHT"),
        "num_depots": file["DEPOT"],
        "num_vehicles": file.get("VEHICLES"),
        "max_route_length": file.get("DISTANCE"),
        "length_counts_service": "DISTANCE" in file and "SERVICE_TIME" in file,
        "open_routes": "O" in kind,
        "rounding": "round" if rounded else "exact",
    }
