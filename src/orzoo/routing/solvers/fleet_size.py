"""Planning for benchmarks that rank solutions by their vehicles first, then by distance."""

from typing import Any

import numpy as np

from orzoo.routing.checker import check
from orzoo.routing.instance import Instance
from orzoo.routing.solvers.model import Routes
from orzoo.routing.solvers.modelling import column
from orzoo.routing.solvers.planning import plan
from orzoo.routing.solvers.ways import legs
from orzoo.routing.terms import Terms


def plan_for_fleet(
    instance: Instance, terms: Terms, vehicles: int, seconds: float | None = None, **options: Any
) -> Routes:
    """As `plan`, with at most `vehicles` routes if the search finds them, else with few."""
    if vehicles >= instance.num_vehicles:
        return plan(instance, terms, seconds=seconds, **options)
    options["seconds"] = None if seconds is None else seconds / 2
    if len(instance.vehicle_kinds()) == 1:
        routes = plan(instance.with_fleet(vehicles), terms, **options)
        routes += [[] for _ in range(instance.num_vehicles - vehicles)]
        if check(instance, routes, terms).feasible:
            return routes
    # No saving in distance outweighs a vehicle that costs as much as a tour of the longest legs.
    longest = legs(instance, np.arange(instance.num_nodes)).distance.max(1).sum()
    fixed_cost = column(instance, "fixed_cost") + longest * column(instance, "distance_cost")
    return plan(instance.replace(fixed_cost=fixed_cost), terms, **options)
