"""From a user's options to a game."""

import os
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from orzoo.dispatch.formats import load_tasks
from orzoo.dispatch.game import DispatchGame
from orzoo.dispatch.loading import by_name, in_split
from orzoo.dispatch.task import Task
from orzoo.utils.errors import InputError
from orzoo.utils.options import Option, describe, option


@dataclass(frozen=True)
class Options:
    """The options of the dispatch environment."""

    split: str | None = option(None, "tutorial, train or test; by default train, or all of tasks")
    task: Any = option(None, "One task: an index within the split, an id, or a Task")
    tasks: Any = option(None, "A JSONL or Parquet file, or a list of Task")


def options(name: str) -> dict[str, Option]:
    """The options of the environment `name`, with their defaults and help."""
    return describe(Options())


def build(
    name: str, simultaneous: bool, device: torch.device, given: Mapping[str, Any]
) -> DispatchGame:
    """Make the game.

    Args:
        name: The environment's name.
        simultaneous: Whether all agents act at once.
        device: Where its tensors are.
        given: The options that the user gave.
    """
    return DispatchGame(_chosen(**vars(Options(**given))), simultaneous, device)


def _chosen(split: str | None, task: Any, tasks: Any) -> tuple[Task, ...]:
    """The tasks that an environment's three options stand for."""
    if isinstance(task, Task):
        return (task,)
    if tasks is None or isinstance(tasks, str | os.PathLike):
        is_id = isinstance(task, str) and not task.isdecimal()
        found = load_tasks("train" if split is tasks is None and not is_id else split, tasks)
    elif isinstance(tasks, list | tuple) and tasks and all(isinstance(t, Task) for t in tasks):
        found = in_split(tasks, split)
    else:
        raise InputError(f"tasks must be a path or a list of tasks, not {reprlib.repr(tasks)}")
    return found if task is None else (by_name(found, task),)
