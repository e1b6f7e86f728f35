"""From a problem's name and a user's options to a game."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from orzoo.routing.composing import as_rules, compose, refuse_clash, refuse_mismatch, stocked
from orzoo.routing.formats.instances import STOP_OPTIONS
from orzoo.routing.game import RoutingGame
from orzoo.routing.instance import ROUNDINGS, Instance
from orzoo.routing.loading import is_fixed_set, load
from orzoo.routing.observations.defaults import default_features
from orzoo.routing.observations.feature_list import read_features
from orzoo.routing.problems import PROBLEMS, Problem
from orzoo.routing.selectors import SELECTORS
from orzoo.routing.sources import Generated, Given, Source
from orzoo.utils.errors import InputError
from orzoo.utils.validate import check_bool, check_int, one_of

_COMMON: dict[str, Any] = {
    "instance": None,
    "format": None,
    "distance_matrix": None,
    "duration_matrix": None,
    "speed_per_hour": None,
    "rounding": None,
    "subset": "first",
    "shuffle": False,
    "dtype": "float32",
    "features": None,
    "force_visit": False,
    "extra_rules": (),
}
_COMPOSED = {"rules": None, "objective": None}
_FOR_GIVEN = ("format", "distance_matrix", "duration_matrix", "speed_per_hour", "subset", "shuffle")
_SIZES = ("num_nodes", "num_agents")


def options_of(name: str, problem: Problem | None = None) -> dict[str, Any]:
    """A problem's options with their defaults."""
    own = {} if name in PROBLEMS else dict(_COMPOSED)
    if problem is None and name not in PROBLEMS:  # its rules decide which of these apply
        own |= {key: value for one in PROBLEMS.values() for key, value in one.options().items()}
    problem = problem or PROBLEMS.get(name) or compose([], None, None)
    return {**own, **problem.options(), "selector": problem.selector, **_COMMON}


def build(
    name: str, simultaneous: bool, device: torch.device, options: Mapping[str, Any]
) -> RoutingGame:
    given = options.get("instance")
    composing = options.get("rules"), options.get("objective")
    problem = (PROBLEMS.get(name) or compose([], *composing)).configured(options)
    for_stops = {key: options[key] for key in STOP_OPTIONS if options.get(key) is not None}
    instances = [] if given is None else load(given, problem, options.get("format"), **for_stops)
    if instances and name not in PROBLEMS:
        problem = compose(instances, *composing).configured(options)
    chosen = options_of(name, problem)
    chosen |= {one_of(f"{name} option", key, chosen): value for key, value in options.items()}
    rules = (*problem.rules, *as_rules(chosen["extra_rules"]))
    problem = dataclasses.replace(problem, rules=rules)

    rounding = _rounding(chosen["rounding"], instances)
    source: Source
    if instances:
        if not any(map(is_fixed_set, given if isinstance(given, list | tuple) else [given])):
            for key in problem.generator_options():
                if key in options and key not in (*_SIZES, *for_stops):
                    raise InputError(f"{key} is for generated instances; this one brings its own")
        if (size := options.get("num_agents")) is not None:
            size = check_int("num_agents", size)
            instances = [one.with_fleet(size * one.num_depots) for one in instances]
            instances = [one.replace(unlimited_fleet=False) for one in instances]
        instances = [
            one if one.rounding == rounding else one.replace(rounding=rounding) for one in instances
        ]
        instances = [stocked(one, rules) for one in instances]
        subset = options.get("num_nodes"), chosen["subset"]
        source = Given(instances, device, chosen["shuffle"], *subset)
    else:
        for key in _FOR_GIVEN:
            if chosen[key] != _COMMON[key]:
                raise InputError(f"{key} is for a given instance, and there is none")
        source = Generated(problem.parts(), device)
        size = None if "num_agents" in options else problem.default_fleet(source.sample)
        if size not in (None, chosen["num_agents"]):
            problem = problem.configured({"num_agents": size})
            source = Generated(problem.parts(), device)

    features, selector = chosen["features"], chosen["selector"]
    if features is None:
        several = name in PROBLEMS or source.sample["num_depots"].max() > 1
        features = default_features(problem, bool(problem.several_depots and several))
    selector = (
        selector if callable(selector) else SELECTORS[one_of("selector", selector, SELECTORS)]
    )
    game = RoutingGame(
        name,
        problem,
        source,
        read_features(features),
        SELECTORS["smallest_time"] if simultaneous else selector,
        simultaneous=simultaneous,
        force_visit=check_bool("force_visit", chosen["force_visit"]),
        rounding=rounding,
        dtype=_dtype(chosen["dtype"]),
    )
    refuse_clash(game.engine.rules)
    for instance in instances:
        refuse_mismatch(name, problem, instance, game.engine.rules)
        if instance.capacity is None and instance.demand is not None and instance.demand.any():
            warnings.warn(
                f"{instance.name} has demands but no capacity: any load fits", stacklevel=1
            )
    for rule in rules[len(PROBLEMS[name].rules) :] if name in PROBLEMS else rules:
        if not instances and rule not in game.engine.rules:
            raise InputError(f"{type(rule).__name__} needs an instance with {rule.reads[0]}")
    return game


def _rounding(chosen: str | None, instances: Sequence[Instance]) -> str:
    if chosen is not None:
        return one_of("rounding", chosen, ROUNDINGS)
    usual = sorted({instance.rounding for instance in instances}) or ["exact"]
    if len(usual) > 1:
        raise InputError(f"the instances round differently ({', '.join(usual)}); choose a rounding")
    return usual[0]


def _dtype(given: Any) -> torch.dtype:
    """From a name, or a type of torch or NumPy."""
    name = getattr(given, "__name__", str(given)).removeprefix("torch.")
    return getattr(torch, one_of("dtype", name, ("float32", "float64")))
