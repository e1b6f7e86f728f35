"""Which episode each row of a batch plays next."""

from collections.abc import Sequence

import torch
from torch import Tensor

from orzoo.core.errors import InputError
from orzoo.core.random import Stream, seed_keys
from orzoo.core.state import State
from orzoo.core.transition import Transition

Seed = int | Sequence[int | None] | None


class Episodes:
    """An episode is a function of (seed, row, how many episodes the row has begun before)."""

    def __init__(self, transition: Transition, seed: Seed, size: int, device: torch.device) -> None:
        self._transition = transition
        self._all = torch.arange(size, device=device)
        seed = seed.tolist() if hasattr(seed, "tolist") else seed  # type: ignore[union-attr]
        if isinstance(seed, list | tuple | range):
            if len(seed) != size:
                raise InputError(f"got {len(seed)} seeds for {size} environments")
            self._keys, self._row = seed_keys(seed, device), torch.zeros_like(self._all)
        else:
            self._keys, self._row = seed_keys([seed], device).repeat(size), self._all  # type: ignore[list-item]
        self._begun = torch.zeros_like(self._all)
        self.forget()

    def forget(self) -> None:
        """Drop the episodes that were made ahead."""
        self._spare: State | None = None
        self._ready = torch.zeros_like(self._all, dtype=torch.bool)

    def stream(self, size: int, episode: int | None = None) -> Stream:
        """Numbers for `size` rows, which a fork may have made many; by default the episode's."""
        place = torch.arange(size, device=self._all.device)
        lap, row = place // len(self._all), place % len(self._all)
        row_number = self._row[row] + lap * len(self._all)
        number = self._begun[row] - 1 if episode is None else torch.full_like(row, episode)
        return Stream.of(self._keys[row], row_number, number)

    def start(self) -> State:
        """The next episode of every row."""
        state = self._make(self._all)
        self._begun = self._begun + 1
        self.forget()
        return state

    def restart(self, state: State, rows: Tensor) -> tuple[State, State]:
        """`state`, on a table that also holds the next episodes of `rows`; and those episodes.

        Making episodes has a high fixed cost, so it is done ahead, for all rows that have used
        theirs, whenever one row runs out.
        """
        if not self._ready[rows].all():
            used = (~self._ready).nonzero().squeeze(1)
            size = len(state)
            both = state.join(state if self._spare is None else self._spare).join(self._make(used))
            spare = (self._all + size).index_copy(0, used, self._all[: len(used)] + 2 * size)
            state, self._spare = both[:size], both[spare]
            self._ready = torch.ones_like(self._ready)
        assert self._spare is not None
        self._ready = self._ready.index_fill(0, rows, False)
        self._begun = self._begun.index_add(0, rows, torch.ones_like(rows))
        return state, State(state.table, self._spare.rows.take(rows))

    def _make(self, rows: Tensor) -> State:
        game = self._transition.game
        stream = Stream.of(self._keys[rows], self._row[rows], self._begun[rows])
        instances = game.draw(stream)
        first = self._transition.begin(instances, game.reset(instances, stream))
        return State(instances.table, first)
