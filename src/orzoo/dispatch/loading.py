"""How an option, a flag or a client names a task, and what a client may know of one."""

from collections.abc import Sequence
from typing import Any

from orzoo.dispatch.task import Task
from orzoo.utils.errors import InputError
from orzoo.utils.validate import check_int, one_of


def summary(task: Task) -> dict[str, Any]:
    """All that leaves a server before an episode. The rest of a task is its future."""
    return {"id": task.id, "split": task.split, "difficulty": task.difficulty}


def splits(tasks: Sequence[Task]) -> list[str]:
    return list(dict.fromkeys(task.split for task in tasks))


def in_split(tasks: Sequence[Task], split: Any) -> tuple[Task, ...]:
    """All of them for None."""
    if split is None:
        return tuple(tasks)
    known = splits(tasks)
    split = one_of("split", split if split in known else str(split).lower(), known)
    return tuple(task for task in tasks if task.split == split)


def by_id(tasks: Sequence[Task], task_id: Any) -> Task:
    for task in tasks:
        if task.id == task_id:
            return task
    span = f"the ids go from {tasks[0].id} to {tasks[-1].id}"
    raise InputError(f"unknown task {task_id!r:.80}; {span}")


def by_index(tasks: Sequence[Task], index: Any) -> Task:
    if check_int("a task's index", index, 0) >= len(tasks):
        raise InputError(f"there is no task {index}: the indices are 0 to {len(tasks) - 1}")
    return tasks[index]


def by_name(tasks: Sequence[Task], name: Any) -> Task:
    """An id or an index. Digits that are not a task's id are an index."""
    if not isinstance(name, str):
        return by_index(tasks, name)
    if name.isdecimal() and len(name) < 20 and all(task.id != name for task in tasks):
        return by_index(tasks, int(name))
    return by_id(tasks, name)
