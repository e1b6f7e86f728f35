"""Cordeau's multi-depot layout (also Vidal's), and the TOPTW layout that derives from it."""

import math

from orzoo.routing.formats.lines import MAX_COUNT, Fields, Line, Lines, Row, columns

_WITH_WINDOWS, _WITHOUT_WINDOWS = 6, 2


def read_cordeau(lines: Lines) -> Fields:
    line = lines.after_titles("the header")
    header = line.row("type vehicles customers depots")
    if header["type"] not in (_WITH_WINDOWS, _WITHOUT_WINDOWS):
        raise line.error(
            f"type {header['type']:g} is not supported, only 2 (MDVRP) and 6 (MDVRPTW)"
        )
    windows = header["type"] == _WITH_WINDOWS
    depots = line.integer("depots", header["depots"])
    customers = line.integer("customers", header["customers"], most=MAX_COUNT - depots)
    each = line.integer("vehicles per depot", header["vehicles"], most=MAX_COUNT // depots)
    limits = [lines.take("the depots' limits").row("duration capacity") for _ in range(depots)]
    rows = [_node(line, "demand", windows) for line in lines.nodes(customers + depots, first=1)]
    rows = rows[customers:] + rows[:customers]
    homes = [depot for depot in range(depots) for _ in range(each)]
    durations = [limits[home]["duration"] or math.inf for home in homes]  # 0 is no limit
    return {
        **columns(rows, coords="x y", demand="demand", service_time="service"),
        **(columns(rows, time_window="ready due") if windows else {}),
        "num_depots": depots,
        "vehicle_depot": homes,
        "capacity": [limits[home]["capacity"] for home in homes],
        "max_route_duration": durations if min(durations) < math.inf else None,
    }


def read_toptw(lines: Lines) -> Fields:
    line = lines.after_titles("the header")
    header = line.row("type vehicles customers days")
    customers = line.integer("customers", header["customers"], most=MAX_COUNT - 1)
    lines.take("the second line of the header")
    rows = [_node(line, "score", windows=True) for line in lines.nodes(customers + 1, first=0)]
    nodes = columns(
        rows, coords="x y", prize="score", service_time="service", time_window="ready due"
    )
    # The header's fleet is that of the problem which the file was made from.
    return {**nodes, "num_vehicles": 1, "unlimited_fleet": True}


def _node(line: Line, amount: str, windows: bool) -> Row:
    """A row whose seventh value says how many visit patterns, which we do not use, follow it."""
    words = line.words
    patterns = line.integer("the pattern count", words[6], least=0) if len(words) > 6 else 0
    names = f"id x y service {amount} frequency count" + " pattern" * patterns
    return line.row(f"{names} ready due" if windows else names)
