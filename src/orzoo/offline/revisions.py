"""What has changed in the episodes since data was first stored.

The number of changes that bear on a dataset is part of its key, so the shards of two revisions are
never joined. Add to the list whenever a seed and a policy would give another trajectory than they
did, and never take from it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from orzoo.offline.task import Task
from orzoo.registry import FAMILY_OF, options_of
from orzoo.routing.game import RoutingGame
from orzoo.routing.instance import Instance
from orzoo.routing.loading import is_fixed_set

_ROUTING = tuple(FAMILY_OF["Routing"].problems)


class Change(NamedTuple):
    names: tuple[str, ...]
    applies: Callable[[Task], bool] = lambda task: True
    policies: tuple[str, ...] = ()  # if it is only their play that has changed


def _game(task: Task) -> RoutingGame:
    game = task.batch().game
    assert isinstance(game, RoutingGame)
    return game


def _has_another_capacity(task: Task) -> bool:
    instance = task.options.get("instance")
    drawn = (instance is None or is_fixed_set(instance)) and task.options.get("capacity") is None
    return drawn and _game(task).source.sample["x"].shape[1] not in (21, 51, 101)


def _is_made_servable(task: Task) -> bool:
    """Its fleet is larger or unlimited, or its customers may have been out of reach."""
    options, game = task.options, _game(task)
    if origins := game.source.origins:
        return any(map(_plays_otherwise, origins))
    usual = options.get("num_agents", options_of(task.name)["num_agents"])
    repaired = not options.keys().isdisjoint(("horizon", "service_times", "speed", "rules"))
    now = game.problem.options()
    largest = now.get("capacity") or now.get("max_capacity") or math.inf
    return (
        repaired
        or now.get("max_demand", 0) > largest
        or game.problem.options()["num_agents"] != usual
    )


def _plays_otherwise(instance: Instance) -> bool:
    """Under waiting, an unlimited fleet, ways past customers, a late start or another rounding."""
    windows, fields = instance.time_window, (instance.distance, instance.duration)
    late = windows is not None and windows[instance.vehicle_depot, 0].any()
    unusual = any(field is not None for field in (*fields, instance.release_time))
    return instance.unlimited_fleet or unusual or late or instance.name.startswith("toptw/")


def _has_own_instance(task: Task) -> bool:
    instance = task.options.get("instance")
    return instance is not None and not is_fixed_set(instance)


def _stays_by_default(task: Task) -> bool:
    chosen = any(task.options.get(key) is not None for key in ("on_goal", "disappear_on_goal"))
    return not chosen and task.batch().spec.about["on_goal"] == "stay"


CHANGES = (
    # Release 0.2.0; CHANGELOG.md has the reasons.
    Change(("CVRPSTW", "PDPTW", "MDVRPTW", "DVRPTW", "DSVRPTW")),
    Change(("MTVRP", "MTDVRP", "GMTVRP", "GMTDVRP")),
    Change(("CVRP",), _has_another_capacity),
    Change(_ROUTING, _is_made_servable),
    Change(_ROUTING, _has_own_instance, ("expert",)),
    Change(("Grid",), _stays_by_default),
    Change(("LondonDispatch",)),
)


def revision(task: Task, policy: str) -> dict[str, int]:
    """For a key. Nothing for the first, whose keys have no such entry."""
    count = sum(
        task.name in names and policy in (policies or [policy]) and applies(task)
        for names, applies, policies in CHANGES
    )
    return {"revision": 1 + count} if count else {}
