"""A map of London at one moment of a day, with a panel for the fleet."""

from itertools import pairwise

import numpy as np

from orzoo.dispatch.geography import CHARING_CROSS
from orzoo.dispatch.sim.conditions import weather_at, weather_factor
from orzoo.dispatch.tools.news import slowdowns_in_force
from orzoo.dispatch.tools.report import JsonObject, Report
from orzoo.dispatch.tools.wording import moment
from orzoo.render.canvas import ALERT, FAINT, GREY, INK, WHITE, Canvas, Point, agent_color, tint
from orzoo.utils.geo import offsets

_SIDE, _PANEL, _MARGIN, _HEADER = 620, 250, 16, 56
_WATER, _JAM = (196, 221, 240), (253, 226, 200)
_REACH = 15.0  # km from the middle to the edge, unless a node lies further out
_LISTED = 8  # vehicles in the panel
# A rough sketch of the Thames from Teddington to Erith, to find one's way by.
_THAMES = (
    *((51.431, -0.322), (51.445, -0.326), (51.451, -0.305), (51.464, -0.320), (51.472, -0.318)),
    *((51.487, -0.288), (51.472, -0.268), (51.473, -0.254), (51.487, -0.245), (51.488, -0.230)),
    *((51.468, -0.216), (51.463, -0.193), (51.480, -0.177), (51.485, -0.150), (51.487, -0.127)),
    *((51.505, -0.121), (51.510, -0.110), (51.506, -0.076), (51.502, -0.058), (51.509, -0.036)),
    *((51.490, -0.026), (51.484, -0.010), (51.491, 0.001), (51.505, -0.003), (51.506, 0.008)),
    *((51.496, 0.024), (51.497, 0.072), (51.511, 0.098), (51.514, 0.140), (51.484, 0.183)),
)


def draw(report: Report, asked: int | None = None) -> np.ndarray:
    """A uint8 [H, W, 3] picture. `asked` is the request that is up for decision."""
    canvas = Canvas(_SIDE + _PANEL + 2 * _MARGIN, _SIDE + _HEADER + _MARGIN)
    task, vehicles = report.task, [report.vehicle(vehicle) for vehicle in report.fleet]
    km = offsets([node.position for node in task.nodes], CHARING_CROSS)
    middle = (km.min(0) + km.max(0)) / 2 * (abs(km).max() > _REACH)
    scale = _SIDE / 2 / max(_REACH, 1.08 * abs(km - middle).max())

    def points(east_north: np.ndarray) -> list[Point]:
        return ((east_north - middle) * (scale, -scale) + (_MARGIN, _HEADER) + _SIDE / 2).tolist()

    spots = points(km)
    _ground(canvas, report, spots, points(offsets(_THAMES, CHARING_CROSS)))
    _frame(canvas, scale)
    for number, vehicle in enumerate(vehicles):
        _routes(canvas, report, number, vehicle, spots)
    _requests(canvas, report, asked, spots)
    canvas.marker(spots[task.depot], "square", 7, INK)
    for number, vehicle in enumerate(vehicles):
        at = _whereabouts(report, number, spots)
        at = at[0] + 5 * number * (at == spots[task.depot]), at[1]  # parked side by side
        _badge(canvas, at, number, vehicle)
    _words(canvas, report, vehicles)
    return canvas.pixels()


def _ground(canvas: Canvas, report: Report, spots: list[Point], river: list[Point]) -> None:
    for slowdown in slowdowns_in_force(report):
        if not slowdown["area"]:
            canvas.line(spots[slowdown["nodes"][0]], spots[slowdown["nodes"][1]], _JAM, 5)
        for node in slowdown["nodes"] * slowdown["area"]:
            canvas.marker(spots[node], "circle", 17, _JAM)
    for start, end in pairwise(river):
        if max(map(abs, (*start, *end))) < 5 * _SIDE:  # a task may lie far from London
            canvas.line(start, end, _WATER, 6)
            canvas.marker(end, "circle", 3, _WATER)
    named: list[Point] = []
    for node, spot in zip(report.task.nodes, spots, strict=True):
        canvas.marker(spot, "circle", 2, tint(GREY, 0.6))
        if all(abs(x - spot[0]) > 80 or abs(y - spot[1]) > 14 for x, y in named):
            named.append(spot)
            canvas.text((spot[0], spot[1] + 12), node.name, 10, GREY, align=0.5, room=90)


def _frame(canvas: Canvas, scale: float) -> None:
    right, bottom = _MARGIN + _SIDE, _HEADER + _SIDE
    for box in ((0, 0, right, _HEADER), (0, 0, _MARGIN, bottom), (0, bottom, right, _MARGIN)):
        canvas.box(*box, WHITE)
    canvas.box(right, 0, _PANEL + _MARGIN, bottom + _MARGIN, WHITE)
    canvas.box(_MARGIN, _HEADER, _SIDE, _SIDE, FAINT, edge=1)
    canvas.line((_MARGIN + 12, bottom - 12), (_MARGIN + 12 + 5 * scale, bottom - 12), GREY, 2)
    canvas.text((_MARGIN + 12, bottom - 24), "5 km", 11, GREY)


def _routes(
    canvas: Canvas, report: Report, number: int, vehicle: JsonObject, spots: list[Point]
) -> None:
    color = agent_color(number)
    driven = [report.task.depot, *(leg["node"] for leg in report.driven(number))]
    for start, end in pairwise(driven):
        canvas.line(spots[start], spots[end], tint(color, 0.3), 1.5)
    ahead = [vehicle["node"], *(stop["node"] for stop in vehicle["route"])]
    for start, end in pairwise(driven[-2:-1] * bool(vehicle["under_way"]) + ahead):
        if start != end:
            canvas.line(spots[start], spots[end], color, 2)
            canvas.arrowhead(spots[start], spots[end], color, 6)


def _requests(canvas: Canvas, report: Report, asked: int | None, spots: list[Point]) -> None:
    for number in report.having("pending", "deferred", "assigned", "in_vehicle"):
        request, carrier = report.request(number), report["carrier"][number]
        color = agent_color(carrier) if carrier >= 0 else tint(GREY, 1 - 0.6 * request["expired"])
        if request["status"] != "in_vehicle":
            canvas.marker(spots[request["pickup_node_idx"]], "up", 5, color)
        canvas.marker(spots[request["dropoff_node_idx"]], "down", 5, WHITE, color)
    if asked is not None:
        start, end = (spots[report["place"][2 * asked + stop]] for stop in (1, 2))
        canvas.line(start, end, INK, 1)
        canvas.marker(start, "up", 8, INK)
        canvas.marker(end, "down", 8, WHITE, INK)


def _whereabouts(report: Report, number: int, spots: list[Point]) -> Point:
    legs = report.driven(number)
    start, end = ([report.task.depot] * 2 + [leg["node"] for leg in legs])[-2:]
    if not legs or report["over"] or report.clock >= legs[-1]["arrive"]:
        return spots[end]
    share = (report.clock - legs[-1]["leave"]) / (legs[-1]["arrive"] - legs[-1]["leave"])
    (x0, y0), (x1, y1) = spots[start], spots[end]
    return x0 + share * (x1 - x0), y0 + share * (y1 - y0)


def _badge(canvas: Canvas, at: Point, number: int, vehicle: JsonObject) -> None:
    broken = vehicle["status"] == "broken"
    canvas.marker(
        at, "circle", 9, WHITE if broken else agent_color(number), ALERT if broken else WHITE
    )
    canvas.text(at, str(number), 11, ALERT if broken else WHITE, align=0.5, bold=True)


def _words(canvas: Canvas, report: Report, vehicles: list[JsonObject]) -> None:
    task, left = report.task, _SIDE + 2 * _MARGIN
    canvas.text((_MARGIN, 18), f"{task.id}, {moment(report.clock)}", 16, bold=True, room=_SIDE)
    status = (
        f"served {len(report.having('completed'))} of {len(task.requests)}, "
        f"{len(report.having('unreleased'))} to come, {sum(report['odometer']):.0f} km; "
        f"the weather leaves {weather_factor(weather_at(task, report.clock)):.0%} of the speed"
    )
    canvas.text((_MARGIN, 40), status, 13, GREY)
    for number, vehicle in enumerate(vehicles[:_LISTED]):
        top, room = _HEADER + 12 + 54 * number, _PANEL - 44
        _badge(canvas, (left + 9, top), number, vehicle)
        canvas.text((left + 26, top), f"{vehicle['id']}  {vehicle['type']}", 13, room=room)
        load = f"{vehicle['seats_used']}/{vehicle['capacity_seats']} seats"
        figures = f"{load}, {len(vehicle['route'])} stops, {vehicle['km']:.0f} km"
        if vehicle["status"] != "available":
            figures = f"{vehicle['status']}, {vehicle['km']:.0f} km"
        canvas.text((left + 26, top + 19), figures, 12, GREY, room=room)
    legend = (
        ("square", 6, INK, INK, "depot"),
        ("up", 5, GREY, GREY, "pickup, grey while it has no vehicle"),
        ("down", 5, WHITE, GREY, "drop-off"),
        ("up", 7, INK, INK, "the request to decide"),
        ("circle", 8, _JAM, _JAM, "traffic or a disruption"),
    )
    for line, (shape, radius, fill, edge, meaning) in enumerate(legend):
        top = _HEADER + _SIDE - 100 + 22 * line
        canvas.marker((left + 9, top), shape, radius, fill, edge)
        canvas.text((left + 26, top), meaning, 12, GREY)
