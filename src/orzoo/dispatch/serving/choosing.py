"""How a client or a command names a task, and what it may know of one."""

from collections.abc import Sequence
from typing import Any

from orzoo.core.errors import InputError, one_of, whole
from orzoo.dispatch.task import Task


def summary(task: Task) -> dict[str, Any]:
    """All that leaves a server before an episode. The rest of a task is its future."""
    return {"id": task.id, "split": task.split, "difficulty": task.difficulty}


def splits(tasks: Sequence[Task]) -> list[str]:
    return list(dict.fromkeys(task.split for task in tasks))


def in_split(tasks: Sequence[Task], split: Any) -> list[Task]:
    one_of("split", split, splits(tasks))
    return [task for task in tasks if task.split == split]


def by_id(tasks: Sequence[Task], task_id: Any) -> Task:
    for task in tasks:
        if task.id == task_id:
            return task
    raise InputError(f"unknown task {task_id!r:.80}; ids look like {tasks[0].id!r}")


def by_index(tasks: Sequence[Task], index: Any) -> Task:
    if whole("a task's index", index, 0) >= len(tasks):
        raise InputError(f"there is no task {index}: the indices are 0 to {len(tasks) - 1}")
    return tasks[index]
