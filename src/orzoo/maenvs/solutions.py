"""The routes in an environment's `td_state`: as tours, and before the checker."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any

from orzoo.maenvs.instances import as_columns, instance_in
from orzoo.maenvs.state import EnvironmentState
from orzoo.routing.checker import check
from orzoo.routing.table import TOLERANCE
from orzoo.utils.errors import InputError
from orzoo.utils.validate import check_int


def row_of(batch_idx: int, rows: int) -> int:
    if check_int("batch_idx", batch_idx, least=0) >= rows:
        raise InputError(f"batch_idx is {batch_idx}, but the batch has rows 0 to {rows - 1}")
    return int(batch_idx)


def get_solution(
    env: EnvironmentState,
    batch_idx: int | None = None,
    include_depot: bool = True,
    drop_empty_tours: bool = True,
) -> Any:
    """One row's tours and edges by vehicle; without `batch_idx`, a list over all rows.

    With `include_depot` each tour is closed, even an open route or one that is still under way.
    """
    if batch_idx is None:
        rows = range(env.batch_size[0])
        return [get_solution(env, row, include_depot, drop_empty_tours) for row in rows]
    row = row_of(batch_idx, env.batch_size[0])
    homes = env.td_state["agents", "depot_idx"][row].tolist()
    ends = env._episode.instances.end[row].tolist()
    tours = {}
    for vehicle, (route, home) in enumerate(zip(_routes(env, row), homes, strict=True)):
        trips = [list(stops) for out, stops in groupby(route, home.__ne__) if out]
        trips = trips if trips or drop_empty_tours else [[]]
        tours[vehicle] = [[home, *t, ends[vehicle]] for t in trips] if include_depot else trips
    depots = list(range(env.num_depots))
    return {
        "depot": 0 if env.num_depots == 1 else None,
        "depots": depots,
        "tours": tours,
        "edges": {k: [edge for tour in own for edge in pairwise(tour)] for k, own in tours.items()},
        "agent_depot": dict(enumerate(homes)),
        "depot_agents": {d: [k for k, home in enumerate(homes) if home == d] for d in depots},
    }


def broken_rules(env: EnvironmentState) -> Iterator[str]:
    episode, state = env._episode, env._episode.batch.state
    table = as_columns(env.td_state, -(-env.num_agents // env.num_depots))
    # The masks' own, and rounding on top.
    tolerance = 2 * float(episode.columns.get("tolerance", [TOLERANCE[state.clock.dtype]])[0])
    for row, order in enumerate(env.td_state["solution", "agents"].tolist()):
        speeds = state.speed_factor[row].tolist() if "speed_factor" in state.rows else None
        instance = instance_in(table, row, rounding=episode.rounding, speed_factor=speeds)
        routes = _routes(env, row)
        report = check(instance, routes, episode.game.terms, order=order, tolerance=tolerance)
        yield from (f"row {row}, {one}" for one in report.violations if one.rule != "unserved")


def _routes(env: EnvironmentState, row: int) -> list[list[int]]:
    """Each vehicle's stops. Its depot appears only between trips."""
    moves, homes = env.td_state["solution"][row], env.td_state["agents", "depot_idx"][row].tolist()
    routes: list[list[int]] = [[] for _ in homes]
    for vehicle, node in zip(moves["agents"].tolist(), moves["actions"].tolist(), strict=True):
        routes[vehicle].append(node)
    for route, home in zip(routes, homes, strict=True):
        while route[-1:] == [home]:
            route.pop()
    return routes
