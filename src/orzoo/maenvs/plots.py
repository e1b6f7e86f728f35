"""Instances and solutions on matplotlib axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from orzoo.maenvs.instances import InstanceDict
from orzoo.maenvs.solutions import get_solution, row_of
from orzoo.maenvs.state import EnvironmentState
from orzoo.render.canvas import agent_color
from orzoo.utils.errors import InputError, require
from orzoo.utils.validate import check_int

Size = tuple[float, float]
_LEGEND = {"fontsize": "small", "frameon": False, "loc": "upper left", "bbox_to_anchor": (1, 1)}


def plot_instance_coords(
    instance: InstanceDict,
    batch_idx: int = 0,
    annotate: bool = True,
    title: str | None = None,
    figsize: Size = (5, 5),
    point_size: float = 50,
    show_depot: bool = True,
    show_legend: bool = True,
    ax: Any = None,
) -> None:
    """One row's nodes: on `ax`, or in a new figure, which is shown."""
    data = instance["data"]
    row = row_of(batch_idx, len(data["coords"]))
    axes = _panels(1, 1, figsize)[1][0] if ax is None else ax
    coords = data["coords"][row].cpu().numpy()
    first = np.arange(len(coords)) == 0
    depot = (data["is_depot"][row].cpu().numpy() if "is_depot" in data else first) & show_depot
    axes.scatter(*coords[~depot].T, s=point_size, color="0.55", zorder=3, label="customer")
    if depot.any():
        axes.scatter(
            *coords[depot].T, s=1.5 * point_size, c="k", marker="s", zorder=4, label="depot"
        )
    for node, place in enumerate(coords if annotate else ()):
        axes.annotate(node, place, (4, 4), textcoords="offset points", fontsize=8, zorder=5)
    axes.set_title(f"{instance.get('name', 'instance')}, row {row}" if title is None else title)
    axes.set_aspect("equal", "datalim")
    axes.margins(0.08)
    if show_legend:
        axes.legend(**_LEGEND)
    if ax is None:
        _pyplot().show()


def plot_random_batch_instances(
    instance: InstanceDict,
    n: int,
    seed: int = 0,
    cols: int | None = None,
    annotate: bool = True,
    show_depot: bool = True,
    point_size: float = 50,
    figsize_per_plot: Size = (4.0, 4.0),
    titles: Sequence[str] | None = None,
    show: bool = True,
    return_objects: bool = False,
) -> tuple[Any, list[Any], list[int]] | None:
    """Up to `n` different rows, side by side. The objects are the figure, its axes and the rows."""
    rows = np.random.default_rng(seed).permutation(len(instance["data"]["coords"]))
    chosen = sorted(rows[: check_int("n", n)].tolist())
    if titles is not None and len(titles) < len(chosen):
        raise InputError(f"{len(chosen)} plots need as many titles, not {len(titles)}")
    figure, panels = _panels(len(chosen), cols, figsize_per_plot)
    for place, (row, ax) in enumerate(zip(chosen, panels, strict=True)):
        title = f"row {row}" if titles is None else titles[place]
        style = {"point_size": point_size, "show_depot": show_depot, "show_legend": False}
        plot_instance_coords(instance, row, annotate, title, ax=ax, **style)  # type: ignore[arg-type]
    if show:
        _pyplot().show()
    return (figure, panels, chosen) if return_objects else None


def plot_env_instance_coords(env: EnvironmentState, *args: Any, **options: Any) -> None:
    """`plot_instance_coords` of what the environment is playing."""
    plot_instance_coords(_playing(env), *args, **options)


def plot_env_random_batch_instances(env: EnvironmentState, *args: Any, **options: Any) -> Any:
    """`plot_random_batch_instances` of what the environment is playing."""
    return plot_random_batch_instances(_playing(env), *args, **options)


def plot_solution(
    env: EnvironmentState,
    batch_idx: int = 0,
    annotate: bool = True,
    include_depot_edges: bool = True,
    per_depot_subplots: bool = False,
    cols: int | None = None,
    figsize_per_subplot: Size = (6.0, 6.0),
) -> None:
    """The legs driven so far, in a colour per vehicle. Customers still waiting stay grey."""
    solution, state = get_solution(env, batch_idx, include_depot_edges), env.td_state[batch_idx]
    coords, places = state["coords"].cpu().numpy(), state["agents", "cur_node"].tolist()
    depot, is_open = state["is_depot"].tolist(), bool(state.get("open_routes", False))
    fleets = {f"{env._episode.name}, row {batch_idx}": list(solution["tours"])}
    if per_depot_subplots:
        fleets = {f"depot {number}": own for number, own in solution["depot_agents"].items()}
    _, panels = _panels(len(fleets), cols, figsize_per_subplot)
    for (title, fleet), ax in zip(fleets.items(), panels, strict=True):
        plot_env_instance_coords(env, batch_idx, annotate, title, point_size=30, ax=ax)
        used = [vehicle for vehicle in fleet if solution["tours"][vehicle]]
        for vehicle in used:
            color, edges = np.array(agent_color(vehicle)) / 255, solution["edges"][vehicle]
            if include_depot_edges and (is_open or not depot[places[vehicle]]):
                edges = edges[:-1]
            arrow = {"arrowstyle": "-|>", "color": color, "shrinkA": 0, "shrinkB": 3}
            for start, stop in edges:
                ax.annotate("", coords[stop], coords[start], arrowprops=arrow, zorder=2)
            stops = [
                node for tour in solution["tours"][vehicle] for node in tour if not depot[node]
            ]
            ax.scatter(*coords[stops].T, s=30, color=color, zorder=3, label=f"vehicle {vehicle}")
        # The legend of a large fleet would crowd out the map.
        handles = ax.get_legend_handles_labels()[0]
        ax.legend(handles=handles if len(used) <= 25 else handles[:2], **_LEGEND)
    _pyplot().show()


def _playing(env: EnvironmentState) -> InstanceDict:
    return {"name": env._episode.name, "data": env.td_state}


def _panels(count: int, cols: int | None, size: Size) -> tuple[Any, list[Any]]:
    cols = math.ceil(math.sqrt(count)) if cols is None else check_int("cols", cols)
    rows = math.ceil(count / cols)
    figure = _pyplot().figure(figsize=(size[0] * cols, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, cols, place + 1) for place in range(count)]


def _pyplot() -> Any:
    return require("matplotlib.pyplot", "maenvs")
