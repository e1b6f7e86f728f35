"""Solomon's layout (also Gehring and Homberger's), and Li and Lim's, which adds pairs to it."""

from orzoo.routing.formats.lines import Fields, Line, Lines, Row, columns

_COLUMNS = "id x y demand ready due service"


def starts_solomon(line: Line) -> bool:
    return line.words[0].upper().rstrip(":") == "VEHICLE" and len(line.words) == 1


def read_solomon(lines: Lines) -> Fields:
    titles = list(lines.take_while(lambda line: not starts_solomon(line)))
    lines.take("the VEHICLE block")
    fleet = _fleet(lines.after_titles("the fleet"), "vehicles capacity")
    list(lines.take_while(_is_title))
    # Solomon's own copies number the depot 1.
    first = 1 if lines.next is not None and lines.next.words[0] == "1" else 0
    rows = [line.row(_COLUMNS) for line in lines.nodes(first=first)]
    return {"name": titles[-1].text if titles else None, **fleet, **_nodes(rows)}


def read_lilim(lines: Lines) -> Fields:
    # The speed is 0 in some published files, and no published result uses it.
    fleet = _fleet(lines.after_titles("the fleet"), "vehicles capacity speed")
    nodes = list(lines.nodes(first=0))
    rows = [line.row(f"{_COLUMNS} pickup delivery", ("x", "y", "demand")) for line in nodes]
    for line, row in zip(nodes[1:], rows[1:], strict=True):
        if bool(row["pickup"]) == bool(row["delivery"]):
            raise line.error("a customer must name either its pickup or its delivery")
        theirs, ours = ("pickup", "delivery") if row["pickup"] else ("delivery", "pickup")
        partner = line.integer(theirs, row[theirs])
        if partner >= len(rows):
            raise line.error(
                f"its {theirs} is {partner}, but the file ends at node {len(rows) - 1}"
            )
        if rows[partner][ours] != row["id"]:
            raise line.error(f"its {theirs}, {partner}, does not name it as its {ours}")
    return {**fleet, **_nodes(rows), "pickup_of": [row["pickup"] or -1 for row in rows]}


def _is_title(line: Line) -> bool:
    """Mostly words. A row with a damaged id must not pass for a title."""
    return 2 * sum(word[-1:].isdigit() for word in line.words) < len(line.words)


def _fleet(line: Line, names: str) -> Fields:
    row = line.row(names)
    return {"num_vehicles": line.integer("vehicles", row["vehicles"]), "capacity": row["capacity"]}


def _nodes(rows: list[Row]) -> Fields:
    return columns(
        rows, coords="x y", demand="demand", time_window="ready due", service_time="service"
    )
