"""The episodes that an HTTP server holds."""

import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from orzoo.dispatch import Episode, Reply, Task
from orzoo.utils.errors import InputError


class Full(InputError):
    """Every place is taken by an episode that is still being played."""


class Gone(InputError):
    """No episode has the id, or has it any more."""


class Pool:
    """At most `size` episodes, each dropped after `idle_seconds` without a call. Thread-safe."""

    def __init__(
        self, size: int, idle_seconds: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._size, self._idle_seconds, self._clock = size, idle_seconds, clock
        self._held: OrderedDict[str, tuple[float, Episode]] = OrderedDict()  # by last use
        # One lock serves all: calls are short and hold the GIL, so overlap would gain nothing.
        self._lock = threading.Lock()

    def start(self, task: Task) -> tuple[str, str]:
        """A new episode's id, which is the only key to it, and its prompt."""
        with self._lock:
            self._expire()
            if len(self._held) >= self._size:
                self._drop_a_finished_one()
            episode_id, episode = secrets.token_hex(16), Episode(task)
            self._held[episode_id] = self._clock(), episode
            return episode_id, episode.prompt

    def call(self, episode_id: Any, name: str, arguments: Any) -> Reply:
        with self._lock:
            self._expire()
            if not isinstance(episode_id, str) or episode_id not in self._held:
                raise Gone(
                    "no such episode: its id is wrong, or it has ended, "
                    f"or it had no call for {self._idle_seconds:g} seconds"
                )
            _, episode = self._held[episode_id]
            self._held[episode_id] = self._clock(), episode
            self._held.move_to_end(episode_id)
            return episode.call(name, arguments)

    def drop(self, episode_id: str) -> None:
        with self._lock:
            self._held.pop(episode_id, None)

    def _expire(self) -> None:
        oldest_kept = self._clock() - self._idle_seconds
        while self._held and next(iter(self._held.values()))[0] < oldest_kept:
            self._held.popitem(last=False)

    def _drop_a_finished_one(self) -> None:
        finished = (key for key, (_, episode) in self._held.items() if episode.finished)
        if (key := next(finished, None)) is None:
            raise Full(f"the server is full, with {self._size} episodes; try again when one ends")
        del self._held[key]
