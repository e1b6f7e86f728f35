"""From a user's options to a game."""

import math
import re
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from orzoo.grid.board import Board
from orzoo.grid.formats import Scenario
from orzoo.grid.game import GridGame, Rules
from orzoo.grid.generators import STYLES
from orzoo.grid.instance import COLLISIONS, MAX_AGENTS, MAX_SIDE, ON_GOAL, Tasks, as_place
from orzoo.grid.loading import load
from orzoo.grid.observations import Observer
from orzoo.grid.sources import GivenMap, RandomMaps
from orzoo.grid.turns import GridByTurns
from orzoo.grid.viewer import COLORS
from orzoo.render.canvas import Color, agent_color
from orzoo.utils.errors import InputError
from orzoo.utils.validate import check_bool, check_int, check_number, one_of

OPTIONS: dict[str, Any] = {
    "obstacle_map": "random",
    "style": "scattered",
    "size": 32,
    "density": None,
    "scenario": None,
    "num_agents": None,
    "starts_xy": None,
    "goals_xy": None,
    "agents_colors": None,
    "seed": None,
    "disappear_on_goal": None,
    "on_goal": None,
    "collisions": "mapf",
    "obs_radius": 5,
    "pixels": False,
    "reward": "dense",
}
_AGENTS, _PIXELS = 4, 4  # by default
_MOST_RADIUS, _MOST_PIXELS, _MOST_NUMBERS = 128, 32, 2**28


def build(
    name: str, simultaneous: bool, device: torch.device, given: Mapping[str, Any]
) -> GridGame:
    options = OPTIONS | dict(given)
    radius = options["obs_radius"]
    radius = None if radius is None else _within("obs_radius", radius, 0, _MOST_RADIUS)
    agents = options["num_agents"]
    agents = None if agents is None else _within("num_agents", agents, 1, MAX_AGENTS)
    border = radius or 1  # so that a window never leaves the board
    source: GivenMap | RandomMaps
    if isinstance(options["obstacle_map"], str) and options["obstacle_map"].lower() == "random":
        _refuse(options, ("scenario", "starts_xy", "goals_xy"), "needs a fixed obstacle_map")
        source = _random_maps(options, agents or _AGENTS, border)
        title, origin = f"random map ({source.style})", "random"
        rules = _rules(options, "finish")
    else:
        _refuse(options, ("style", "size", "density"), 'is for obstacle_map="random"')
        listed = _listed(options, agents)
        title, walls, scenario, published = load(
            options["obstacle_map"], "random" if listed else options["scenario"]
        )
        rules = _rules(options, "stay" if published or scenario else "finish")
        tasks = _first(scenario, walls, agents) if scenario else listed
        origin = scenario.name if scenario else "given" if listed else "random"
        if tasks:
            tasks.check(walls)
            if rules.on_goal == "lifelong":
                _refuse_walled_in(tasks, walls)
        agents = len(tasks) if tasks else agents or _AGENTS
        source = GivenMap(Board(len(walls), len(walls[0]), border), walls, agents, tasks, device)

    observer = Observer(source.board, radius, _pixels(options["pixels"]), device)
    numbers = source.agents * sum(math.prod(field.shape) for field in observer.fields().values())
    if numbers > _MOST_NUMBERS:
        raise InputError(
            f"the observations of {source.agents:,} agents would hold {numbers:,} numbers a step, "
            f"over the limit of {_MOST_NUMBERS:,}; choose a smaller obs_radius"
        )
    colors = _colors(options["agents_colors"], source.agents)
    game = GridGame if simultaneous else GridByTurns
    return game(title, origin, source, rules, observer, colors, options["seed"], device)


def _rules(options: Mapping[str, Any], usual: str) -> Rules:
    on_goal, disappear = options["on_goal"], options["disappear_on_goal"]
    disappear = None if disappear is None else check_bool("disappear_on_goal", disappear)
    if on_goal is None:
        on_goal = usual if disappear is None else "finish" if disappear else "stay"
    one_of("on_goal", on_goal, ON_GOAL)
    if disappear not in (None, on_goal == "finish"):
        raise InputError(f"disappear_on_goal={disappear} contradicts on_goal={on_goal!r}; give one")
    pays_goals = options["reward"] == "goals" or on_goal == "lifelong"
    return Rules(on_goal, one_of("collisions", options["collisions"], COLLISIONS), pays_goals)


def _random_maps(options: Mapping[str, Any], agents: int, border: int) -> RandomMaps:
    style, size, density = (
        one_of("style", options["style"], STYLES),
        options["size"],
        options["density"],
    )
    sides = size if isinstance(size, list | tuple) and len(size) == 2 else (size, size)
    height, width = (_within("size", side, 2, MAX_SIDE) for side in sides)
    if agents > height * width:
        raise InputError(f"{agents} agents do not fit on a {height}x{width} map")
    density = STYLES[style][1] if density is None else check_number("density", density, 0, 1)
    return RandomMaps(Board(height, width, border), style, density, agents)


def _listed(options: Mapping[str, Any], agents: int | None) -> Tasks | None:
    """The tasks of `starts_xy` and `goals_xy`."""
    if options["starts_xy"] is None and options["goals_xy"] is None:
        return None
    _refuse(options, ("scenario",), "cannot be given together with starts_xy and goals_xy")
    lists = []
    for what in ("starts_xy", "goals_xy"):
        if options[what] is None:
            raise InputError(f"{what} is missing: give both starts_xy and goals_xy, or neither")
        given = _by_agent(what, options[what], agents)
        agents = agents or _within(f"the length of {what}", len(given), 1, MAX_AGENTS)
        lists.append([as_place(f"{what} of agent_{k}", given.get(k)) for k in range(agents)])
    return Tasks(lists[0], lists[1])


def _by_agent(what: str, given: Any, agents: int | None) -> dict[int, Any]:
    """A list in the agents' order, or a dict whose keys are like 0 or "agent_0"."""
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, list | tuple):
        if agents is not None and len(given) != agents:
            raise InputError(f"{what} has {len(given)} entries, but there are {agents} agents")
        return dict(enumerate(given))
    if not isinstance(given, Mapping):
        raise InputError(f"{what} must be a list or a dict, not {reprlib.repr(given)}")
    values, agents = {}, agents or len(given)
    for key, value in given.items():
        found = re.fullmatch(r"(?:agent_)?([0-9]{1,9})", str(key))
        if not found or int(found[1]) >= agents or int(found[1]) in values:
            keys = f"0 to {agents - 1}, or agent_0 to agent_{agents - 1}, once each"
            raise InputError(f"{what} has the key {key!r}; its keys are {keys}")
        values[int(found[1])] = value
    return values


def _first(scenario: Scenario, walls: np.ndarray, agents: int | None) -> Tasks:
    tasks = scenario.tasks
    if scenario.shape != walls.shape:
        sizes = ("{1} wide and {0} high".format(*shape) for shape in (scenario.shape, walls.shape))
        raise InputError(
            "{}: the scenario is for a map {}, not {}".format(tasks.origins[0], *sizes)
        )
    if agents is not None and agents > len(tasks):
        raise InputError(
            f"{tasks.origins[-1]}: the scenario ends after {len(tasks)} of {agents} agents"
        )
    return tasks.first(agents or _AGENTS)


def _refuse_walled_in(tasks: Tasks, walls: np.ndarray) -> None:
    around = np.pad(walls, 1, constant_values=1)
    for agent, (row, column) in enumerate(tasks.starts):
        if (
            around[row : row + 3 : 2, column + 1].all()
            and around[row + 1, column : column + 3 : 2].all()
        ):
            raise tasks.refusal(agent, "is walled in, so it can be given no further goal")


def _colors(given: Any, agents: int) -> list[Color]:
    colors = [agent_color(agent) for agent in range(agents)]
    for agent, color in (
        {} if given is None else _by_agent("agents_colors", given, agents)
    ).items():
        what = f"colour of agent_{agent}"
        if isinstance(color, list | tuple) and len(color) == 3:
            red, green, blue = (_within(f"the {what}", part, 0, 255) for part in color)
            colors[agent] = red, green, blue
        else:
            colors[agent] = COLORS[one_of(what, str(color).lower().replace("gray", "grey"), COLORS)]
    return colors


def _pixels(given: Any) -> int:
    if isinstance(given, bool):
        return _PIXELS * given
    return _within("pixels", given, 3, _MOST_PIXELS)


def _within(what: str, value: Any, least: int, most: int) -> int:
    if check_int(what, value, least) > most:
        raise InputError(f"{what} must be at most {most:,}, not {value:,}")
    return int(value)


def _refuse(options: Mapping[str, Any], keys: tuple[str, ...], cause: str) -> None:
    """Options that would have no effect must be left at their defaults."""
    for key in keys:
        if repr(options[key]) != repr(OPTIONS[key]):
            raise InputError(f"{key} {cause}")
