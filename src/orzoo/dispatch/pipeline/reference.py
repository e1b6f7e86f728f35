"""The step that gives a task its reference, and the replay of such routes."""

from collections.abc import Sequence

from orzoo.dispatch.reference import calm, follow, with_reference
from orzoo.dispatch.task import Task
from orzoo.dispatch.tools.episode import Episode

__all__ = ["with_reference"]


def replay(task: Task, routes: Sequence[Sequence[str]]) -> tuple[Episode, list[str]]:
    """Play routes through the tools, with the events off.

    Args:
        task: The day's task.
        routes: Per vehicle, request ids in the order of their stops.

    Returns:
        The episode, and the first refusal of each route.
    """
    episode = Episode(calm(task))
    return episode, follow(task, routes, lambda *call: episode.call(*call).data, episode.solution)
