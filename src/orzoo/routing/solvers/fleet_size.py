"""Planning for benchmarks that rank solutions by their vehicles first, then by distance."""

import math
import time
from typing import Any

from orzoo.routing.checker import check
from orzoo.routing.instance import Instance
from orzoo.routing.solvers.model import Routes
from orzoo.routing.solvers.planning import plan
from orzoo.routing.terms import Terms

_DEAR = 100  # times the usual price of an unserved customer: no saving in distance outweighs it


def plan_for_fleet(
    instance: Instance,
    terms: Terms,
    vehicles: int,
    seconds: float | None = None,
    **options: Any,
) -> Routes:
    """As `plan`, with at most `vehicles` routes if the search finds them, else with few more.

    Each try goes on from the one before, with more vehicles once it serves no more customers.
    """
    ends = None if seconds is None else time.perf_counter() + seconds
    options["unserved_weight"] = _DEAR * options.get("unserved_weight", 10.0)
    size, fewest = vehicles, math.inf
    routes: Routes = []

    def improved(size: int, share: float) -> Routes:
        fleet = instance.with_fleet(size)
        left = None if ends is None else share * max(0.0, ends - time.perf_counter())
        start = routes + [[] for _ in range(len(routes), size)] if routes else None
        return plan(fleet, terms, seconds=left, start=start, **options)

    while size < instance.num_vehicles:
        routes = improved(size, 0.5)
        report = check(instance, routes, terms)
        if report.feasible:
            routes = routes if ends is None else improved(size, 1)
            return routes + [[] for _ in range(size, instance.num_vehicles)]
        if len(report.unserved) >= fewest:
            size += max(1, size - vehicles)
        fewest = min(fewest, len(report.unserved))
    return improved(instance.num_vehicles, 1)
