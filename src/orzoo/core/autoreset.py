"""Which episode each row of a batch plays next."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from orzoo.core.random import Stream, seed_keys
from orzoo.core.state import State
from orzoo.core.tensors import Tensors
from orzoo.core.transition import Transition
from orzoo.utils.errors import InputError

Seed = int | Sequence[int | None] | None
Pack = Callable[[Tensors], Tensors] | None  # puts a state into the form that native code steps
_AHEAD, _AHEAD_BYTES = 1024, 2**23  # the most episodes to prefetch, beyond one for each row


class Episodes:
    """An episode is a function of (seed, row, how many episodes the row has begun before)."""

    def __init__(self, transition: Transition, seed: Seed, size: int, device: torch.device) -> None:
        self._transition = transition
        self._all = torch.arange(size, device=device)
        seed = seed.tolist() if hasattr(seed, "tolist") else seed  # type: ignore[union-attr]
        self._keys = self._places = torch.zeros_like(self._all)
        self._row = self._all
        self._begun = np.zeros(size, np.int64)  # counts stay on the host, where they cost least
        self._room = 0  # how many episodes a row may have prefetched
        if not isinstance(seed, list | tuple | range):
            self._keys = seed_keys([seed], device).repeat(size)  # type: ignore[list-item]
            self.forget()
        elif len(seed) == size:
            self.reseed(dict(enumerate(seed)))
        else:
            raise InputError(f"got {len(seed)} seeds for {size} environments")

    def reseed(self, seeds: dict[int, int | None]) -> None:
        """Make some rows the single environments of their seeds, from their next episodes on."""
        keys, rows = seed_keys(list(seeds.values()), self._all.device), np.array(list(seeds))
        pairs = zip(seeds.values(), keys.tolist(), strict=True)
        places = keys.new_tensor(
            [int(key if seed is None else seed) % 2**62 for seed, key in pairs]
        )
        at = self._sent(rows)
        self._keys = self._keys.index_copy(0, at, keys)
        self._places = self._places.index_copy(0, at, places)
        self._row = self._row.index_fill(0, at, 0)
        self._begun = self._begun.copy()
        self._begun[rows] = 0
        self.forget()

    def forget(self) -> None:
        """Drop the episodes that were made ahead."""
        self._spare: State | None = None  # `_depth` episodes for each row in turn
        self._first = self._begun  # the number of each row's first one
        self._depth = 0

    def stream(self, size: int, episode: int | None = None) -> Stream:
        """Numbers for `size` rows, which a fork may have made many; by default the episode's."""
        place = torch.arange(size, device=self._all.device)
        lap, row = place // len(self._all), place % len(self._all)
        row_number = self._row[row] + lap * len(self._all)
        number = (
            self._sent(self._begun - 1)[row] if episode is None else torch.full_like(row, episode)
        )
        return replace(Stream.of(self._keys[row], row_number, number), first=self._places[row])

    def start(self, ahead: bool, pack: Pack) -> State:
        """The next episode of every row. Unless `ahead`, none is made before it is due."""
        if ahead and pack is not None and self._room > 1:
            return self._next(np.arange(len(self._begun)), None, pack)[1]
        return self._just_in_time(self._all)

    def restart(self, state: State, rows: Tensor, ahead: bool, pack: Pack) -> tuple[State, State]:
        """`state`, on a table that also holds the next episodes of `rows`; and those episodes."""
        if not ahead:
            both = state.join(self._just_in_time(rows))
            return both[: len(state)], both[len(state) :]
        kept, fresh = self._next(rows.numpy(force=True), state, pack)
        assert kept is not None
        return kept, fresh

    def _just_in_time(self, rows: Tensor) -> State:
        numbers = rows.numpy(force=True)
        state = self._make(rows, self._sent(self._begun[numbers]))
        self._begun = self._begun.copy()
        self._begun[numbers] += 1
        self.forget()
        return state

    def _next(
        self, rows: np.ndarray, state: State | None, pack: Pack
    ) -> tuple[State | None, State]:
        """Making episodes has a high fixed cost, so when one row runs out, all are prefetched."""
        used = self._begun[rows] - self._first[rows]
        if self._spare is None or used.max() >= self._depth:
            state, used = self._prefetch(state, pack), 0
        assert self._spare is not None
        self._begun = self._begun.copy()  # `_first` may be the same array
        self._begun[rows] += 1
        fresh = self._spare.rows.take(self._sent(rows * self._depth + used))
        return state, State(self._spare.table, fresh)

    def _prefetch(self, state: State | None, pack: Pack) -> State | None:
        """With a compiled step, double the prefetch depth up to the memory limit."""
        depth = max(1, self._depth if pack is None else min(2 * self._depth, self._room))
        episode = self._begun[:, None] + np.arange(depth)
        place = episode - self._first[:, None]
        lacking = place >= self._depth
        every = self._make(self._sent(lacking.nonzero()[0]), self._sent(episode[lacking]))
        every = every if pack is None else State(every.table, pack(every.rows))
        held, size = state, 0 if state is None else len(state)
        if self._spare is not None and not lacking.all():
            left = self._spare[self._sent((~lacking).nonzero()[0] * self._depth + place[~lacking])]
            held = left if state is None else state.join(left)
        if held is None:
            self._spare = every
        else:
            every = held.join(every)
            order = lacking.ravel().argsort(kind="stable").argsort()
            self._spare = every[self._sent(size + order)]
        self._first, self._depth = self._begun, depth
        return None if state is None else every[:size]

    def _sent(self, numbers: np.ndarray) -> Tensor:
        return torch.from_numpy(numbers).to(self._all.device)

    def _make(self, rows: Tensor, episode: Tensor) -> State:
        game = self._transition.game
        stream = Stream.of(self._keys[rows], self._row[rows], episode)
        stream = replace(stream, first=self._places[rows])
        instances = game.generate(stream)
        first = self._transition.begin(instances, game.reset(instances, stream))
        drawn = vars(instances.table).values()
        each = sum(part[0].nbytes for part in (*vars(first).values(), *drawn))
        self._room = min(_AHEAD_BYTES // each, _AHEAD) // len(self._all)
        return State(instances.table, first)
