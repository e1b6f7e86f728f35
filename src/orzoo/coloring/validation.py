"""The verdict on a colouring file: the checker's, and that of a replay through the masks."""

from collections.abc import Mapping
from typing import Any

import torch

from orzoo.coloring.building import build
from orzoo.coloring.checker import check
from orzoo.coloring.formats import read_solution
from orzoo.core.batch import Batch
from orzoo.core.family import Verdict
from orzoo.utils.errors import InputError
from orzoo.utils.files import PathLike


def judge(instance: str, path: PathLike, options: Mapping[str, Any]) -> Verdict:
    """Messages number the nodes from 1, as the graph's file does."""
    batch = Batch(build(False, torch.device("cpu"), {**options, "instance": instance}))
    batch.reset(seed=0)
    graph, colors = batch.instance(), read_solution(path)
    try:
        report = check(graph, colors)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    violations = [
        f"nodes {u + 1} and {v + 1} are neighbours, and both have colour {colors[u]}"
        for u, v in report.conflicts
    ] + [f"node {node + 1} has no colour" for node in report.uncolored]

    stopped = _replay(batch, colors)
    if not stopped and (reached := batch.results()[0]["num_colors"]) != report.num_colors:
        stopped = f"it reaches {reached} colours"
    details = {"nodes": graph.num_nodes, "edges": graph.num_edges}
    notes = [f"replay: {stopped}"] if stopped else []
    if len(colors) < graph.num_nodes:
        notes.append(f"{path} has only {len(colors)} colours for {graph.num_nodes} nodes")
    return Verdict(report.feasible, not stopped, report.num_colors, violations, details, notes)


def _replay(batch: Batch, colors: list[int]) -> str | None:
    """Why the colouring cannot be played, if so. A file's colours are labels, of any size."""
    action_of = {color: action for action, color in enumerate(sorted(set(colors) - {-1}))}
    step = batch.last
    while not step.done:
        node = int(step.agent)
        if node >= len(colors) or colors[node] == -1:
            return f"node {node + 1} has no colour"
        if not step.action_mask[0, action_of[colors[node]]]:
            return f"the mask of node {node + 1} forbids colour {colors[node]}"
        step = batch.step([action_of[colors[node]]])
    return None
