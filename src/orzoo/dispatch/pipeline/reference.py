"""The reference: routes found with foresight of every request, on a day without events.

It is no optimum. It is a plan that the tools accept, although a request can be assigned only once
it is released, and vehicles wait for nobody.
"""

from collections.abc import Sequence

from orzoo.core.errors import number, whole
from orzoo.dispatch.episode import Episode
from orzoo.dispatch.solver import Problem, Routes
from orzoo.dispatch.table import PICKUPS
from orzoo.dispatch.task import Task
from orzoo.dispatch.tools import Tools

__all__ = ["replay", "with_reference"]

SOLUTIONS = 300
_ROUNDS = 12


def with_reference(task: Task, solutions: int = SOLUTIONS, seconds: float = 180) -> Task:
    """The search stops after so many solutions; `seconds` is only a cap."""
    solutions, seconds = whole("solutions", solutions), number("seconds", seconds)
    desk = Tools(_calm(task))
    tasks, opens = desk.tasks, desk.state.opens.clone()
    # Nobody sets out for a request before its release. Most trips are as long as the depot's.
    lead = tasks.minutes[0, task.depot, desk.state.place[0, PICKUPS]]
    opens[:, PICKUPS] = opens[:, PICKUPS].clamp(min=tasks.released + lead)
    problem = Problem(tasks, desk.state.replace(opens=opens), range(len(task.requests)))
    forbidden: list[tuple[int, int]] = []
    candidates, start = [], None
    for _ in range(_ROUNDS):
        effort = max(1, solutions // 3) if start else solutions
        routes = problem.solve(effort, seconds / _ROUNDS, start, forbidden)
        start, refused, candidate = _playable(task, routes)
        candidates.append(candidate)
        if not refused:
            break
        for route in routes:  # the solver cannot see why, so the leg to that pickup is ruled out
            forbidden += [leg for leg in zip([0, *route], route, strict=False) if leg[1] in refused]
    return min(candidates, key=lambda t: (t.or_tools_baseline_unserved, t.or_tools_baseline_cost))


def replay(task: Task, routes: Sequence[Sequence[str]]) -> tuple[Episode, list[str]]:
    """Play routes through the tools with the events off. Also the first refusal of each route.

    A request is assigned once it and all that are picked up before it are released.
    """
    episode, clock, refused = Episode(_calm(task)), 0, dict[int, str]()
    released = {request.id: request.released_at for request in task.requests}
    agenda = []
    for vehicle, route in enumerate(routes):
        order = list(dict.fromkeys(route))
        for place, request in enumerate(order):
            agenda.append(
                (max(map(released.__getitem__, order[: place + 1])), vehicle, place, request)
            )
    for minute, vehicle, _, request in sorted(agenda):
        while clock < minute and not episode.finished:
            clock = episode.call("tick", {"minutes": min(480, minute - clock)}).data["clock"]
        if vehicle not in refused and not _assign(episode, vehicle, routes[vehicle], request):
            refused[vehicle] = request
    episode.call("submit_plan")
    return episode, list(refused.values())


def _assign(episode: Episode, vehicle: int, route: Sequence[str], request: str) -> bool:
    before = route[: route.index(request)]
    wanted = [one for one in route if one == request or one in before]
    begun = sum(leg["kind"] != "depot" for leg in episode.solution()[vehicle])
    pickup, dropoff = (place - begun for place, one in enumerate(wanted) if one == request)
    arguments = {"request_id": request, "vehicle_id": episode.task.vehicles[vehicle].id}
    places = {"pickup_position": pickup, "dropoff_position": dropoff}
    return "error" not in episode.call("assign", arguments | places).data


def _playable(task: Task, routes: Routes) -> tuple[Routes, set[int], Task]:
    """The routes less what the tools refuse, the first such pickups, and the task with them."""
    ids, first = [request.id for request in task.requests], set[int]()
    while True:
        named = tuple(tuple(ids[(stop - 1) // 2] for stop in route) for route in routes[:-1])
        episode, refused = replay(task, named)
        if not refused:
            break
        first = first or {2 * ids.index(request) + 1 for request in refused}
        routes = [[stop for stop in r if ids[(stop - 1) // 2] not in refused] for r in routes]
    figures = episode.metrics()
    solved = task.replace(
        reference_routes=named,
        or_tools_baseline_cost=round(figures["km"], 4),
        or_tools_baseline_served=figures["served"],
        or_tools_baseline_unserved=len(ids) - figures["served"],
    )
    return routes, first, solved


def _calm(task: Task) -> Task:
    return task.replace(traffic_events=(), dynamic_events=())
