"""The cost that a solution file states, and the rounding under which it holds."""

from typing import NamedTuple

from orzoo.routing.checker import check
from orzoo.routing.formats import Solution
from orzoo.routing.instance import ROUNDINGS, Instance
from orzoo.routing.terms import Terms

_SCALES = (1, 10, 100, 1000, 0.01)  # of a stated cost to the objective, in published files
_NEAR = 1e-4  # some published costs were cut off, or summed in single precision


class Match(NamedTuple):
    rounding: str
    scale: float
    feasible: bool


def matches(instance: Instance, solution: Solution, terms: Terms) -> list[Match]:
    """The roundings under which the stated cost holds, the likeliest first."""
    if (stated := solution.cost) is None:
        return []
    found = []
    for rounding in ROUNDINGS:
        report = check(instance.replace(rounding=rounding), solution.routes, terms)
        error, scale = min((abs(report.objective * scale - stated), scale) for scale in _SCALES)
        match = Match(rounding, scale, report.feasible)
        # round3 is so close to exact that it often comes nearer by chance.
        rank = not report.feasible, rounding != instance.rounding, rounding == "round3", error
        found.append((agrees(report.objective * scale, stated), error, rank, match))
    if held := sorted((rank, match) for holds, _, rank, match in found if holds):
        return [match for _, match in held]
    error, match = min((error, m) for _, error, _, m in found if m.rounding != "round3")
    return [match] if stated % 1 and error <= _NEAR * abs(stated) else []


def agrees(value: float, stated: float) -> bool:
    """To the last digit that the file gives; an integer only if it is one, or is large."""
    digits = len(f"{stated:.10g}".partition(".")[2])
    margin = 0.5 * 10.0**-digits if digits or abs(stated) >= 1e6 else 0.005
    return abs(value - stated) <= margin + 1e-9
