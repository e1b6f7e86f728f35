"""From a user's options to a game."""

import math
import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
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
from orzoo.grid.turns import TurnBasedGrid
from orzoo.grid.viewer import COLORS
from orzoo.render.canvas import Color, agent_color
from orzoo.utils.errors import InputError
from orzoo.utils.options import Option, describe, option, refuse_changed
from orzoo.utils.validate import check_bool, check_int, check_number, one_of

_AGENTS, _PIXELS = 4, 4  # by default
_MOST_RADIUS, _MOST_PIXELS, _MOST_NUMBERS = 128, 32, 2**28


@dataclass(frozen=True)
class Options:
    """The options of `Grid`."""

    obstacle_map: Any = option("random", "A map's name, rows, a .map or .scen file, movingai/NAME")
    style: str = option("scattered", "Of random maps: scattered, rooms, maze or warehouse")
    size: Any = option(32, "Of random maps: a side, or (rows, columns)")
    density: float | None = option(None, "Of random maps: the share of walls, doors or shelves")
    scenario: Any = option(None, "A .scen file, a MovingAI scenario's number or name, or random")
    num_agents: int | None = option(None, f"By default {_AGENTS}, or one for each start")
    starts_xy: Any = option(None, "Each agent's (row, column) at the start: a list or a dict")
    goals_xy: Any = option(None, "Each agent's goal, given as the starts are")
    agents_colors: Any = option(None, "Each agent's colour: a name or (r, g, b)")
    seed: int | None = option(None, "Play the map and tasks of this seed in every episode")
    disappear_on_goal: bool | None = option(None, "True means on_goal=finish, and False stay")
    on_goal: str | None = option(None, "finish (default; stay with a scenario), freeze or lifelong")
    collisions: str = option("mapf", "Who moves in a conflict: nobody (mapf), or by priority")
    obs_radius: int | None = option(5, "How far an agent sees; None shows the whole grid")
    pixels: bool | int = option(False, "Observe a picture: True, or 3 to 32 pixels a cell")
    reward: str = option("dense", "dense, sparse, or goals: +1 on arrival")


def options(name: str) -> dict[str, Option]:
    """The options of the environment `name`, with their defaults and help."""
    return describe(Options())


def build(
    name: str, simultaneous: bool, device: torch.device, given: Mapping[str, Any]
) -> GridGame:
    """Make the game.

    Args:
        name: The environment's name.
        simultaneous: Whether all agents act at once.
        device: Where its tensors are.
        given: The options that the user gave.
    """
    options = Options(**given)
    radius, agents = options.obs_radius, options.num_agents
    radius = None if radius is None else check_int("obs_radius", radius, 0, _MOST_RADIUS)
    agents = None if agents is None else check_int("num_agents", agents, 1, MAX_AGENTS)
    border = radius or 1  # so that a window never leaves the board
    source: GivenMap | RandomMaps
    if isinstance(options.obstacle_map, str) and options.obstacle_map.lower() == "random":
        refuse_changed(options, ("scenario", "starts_xy", "goals_xy"), "needs a fixed obstacle_map")
        source = _random_maps(options, agents or _AGENTS, border)
        title, origin = f"random map ({source.style})", "random"
        rules = _rules(options, "finish")
    else:
        refuse_changed(options, ("style", "size", "density"), 'is for obstacle_map="random"')
        listed = _listed(options, agents)
        title, walls, scenario, published = load(
            options.obstacle_map, "random" if listed else options.scenario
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

    observer = Observer(source.board, radius, _pixels(options.pixels), device)
    numbers = source.agents * sum(math.prod(field.shape) for field in observer.fields().values())
    if numbers > _MOST_NUMBERS:
        raise InputError(
            f"the observations of {source.agents:,} agents would hold {numbers:,} numbers a step, "
            f"over the limit of {_MOST_NUMBERS:,}; choose a smaller obs_radius"
        )
    colors = _colors(options.agents_colors, source.agents)
    game = GridGame if simultaneous else TurnBasedGrid
    return game(title, origin, source, rules, observer, colors, options.seed, device)


def _rules(options: Options, usual: str) -> Rules:
    on_goal, disappear = options.on_goal, options.disappear_on_goal
    disappear = None if disappear is None else check_bool("disappear_on_goal", disappear)
    if on_goal is None:
        on_goal = usual if disappear is None else "finish" if disappear else "stay"
    one_of("on_goal", on_goal, ON_GOAL)
    if disappear not in (None, on_goal == "finish"):
        raise InputError(f"disappear_on_goal={disappear} contradicts on_goal={on_goal!r}; give one")
    pays_goals = options.reward == "goals" or on_goal == "lifelong"
    return Rules(on_goal, one_of("collisions", options.collisions, COLLISIONS), pays_goals)


def _random_maps(options: Options, agents: int, border: int) -> RandomMaps:
    style, size, density = one_of("style", options.style, STYLES), options.size, options.density
    sides = size if isinstance(size, list | tuple) and len(size) == 2 else (size, size)
    height, width = (check_int("size", side, 2, MAX_SIDE) for side in sides)
    if agents > height * width:
        raise InputError(f"{agents} agents do not fit on a {height}x{width} map")
    density = STYLES[style][1] if density is None else check_number("density", density, 0, 1)
    return RandomMaps(Board(height, width, border), style, density, agents)


def _listed(options: Options, agents: int | None) -> Tasks | None:
    """The tasks of `starts_xy` and `goals_xy`."""
    if options.starts_xy is None and options.goals_xy is None:
        return None
    refuse_changed(options, ("scenario",), "cannot be given together with starts_xy and goals_xy")
    lists = []
    for what in ("starts_xy", "goals_xy"):
        if getattr(options, what) is None:
            raise InputError(f"{what} is missing: give both starts_xy and goals_xy, or neither")
        given = _by_agent(what, getattr(options, what), agents)
        agents = agents or check_int(f"the length of {what}", len(given), 1, MAX_AGENTS)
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
            red, green, blue = (check_int(f"the {what}", part, 0, 255) for part in color)
            colors[agent] = red, green, blue
        else:
            colors[agent] = COLORS[one_of(what, str(color).lower().replace("gray", "grey"), COLORS)]
    return colors


def _pixels(given: Any) -> int:
    if isinstance(given, bool):
        return _PIXELS * given
    return check_int("pixels", given, 3, _MOST_PIXELS)
