"""Trajectories as NeoRL hands them out: arrays with a row for each transition."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from orzoo.core.timestep import Layout
from orzoo.offline.shards import Shard
from orzoo.utils.errors import InputError
from orzoo.utils.memory import check_memory

_COPIED = ("action", "reward", "agent", "agent_reward", "seed")


class Dataset(dict[str, np.ndarray]):
    """A dict of arrays. `record` says where they came from, and how well they score."""

    def __init__(
        self,
        arrays: Mapping[str, np.ndarray],
        record: Mapping[str, Any],
        layout: Layout | None = None,
    ) -> None:
        super().__init__(arrays)
        self.record, self._layout = dict(record), layout

    def unflatten(self, observations: Any) -> dict[str, Any]:
        """The named fields of `obs`, `next_obs` or some of their rows, as views."""
        if self._layout is None:
            raise InputError(f"the observations of {self.record['task']} have no named fields")
        return self._layout.unflatten(observations)


def unpack(
    shards: Iterable[Shard], steps: int, layout: Layout, pays_cut: bool
) -> dict[str, np.ndarray]:
    """Holds one shard at a time, beside the result. They have `steps` transitions in all.

    A cut that is paid in full is a termination: nothing is left to bootstrap.
    """
    obs, next_obs = (np.empty((steps, layout.size), np.float32) for _ in range(2))
    parts: dict[str, list[np.ndarray]] = {key: [] for key in (*_COPIED, "length", "truncated")}
    row = 0
    for shard in shards:
        for key, kept in parts.items():
            kept.append(getattr(shard, key))
        for seen in shard.observations():
            rows = slice(row, row + len(seen) - 1)
            obs[rows], next_obs[rows], row = seen[:-1], seen[1:], rows.stop
    if row != steps:
        raise InputError("the files changed while they were read; ask again")
    joined = {key: np.concatenate(kept) for key, kept in parts.items()}
    ends, done, truncated = joined["length"].cumsum(), np.zeros(steps, bool), np.zeros(steps, bool)
    done[ends - 1], truncated[ends - 1] = True, joined["truncated"] & (not pays_cut)
    return {
        "obs": obs,
        "next_obs": next_obs,
        **{key: joined[key] for key in _COPIED},
        "done": done,
        "truncated": truncated,
        "index": starts(ends),
        "action_mask": layout.unflatten(obs)["action_mask"] > 0,
        "next_action_mask": layout.unflatten(next_obs)["action_mask"] > 0,
    }


def starts(ends: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], ends[:-1]]).astype(np.int32)


def fits(size: float) -> bool:
    """Whether arrays of so many bytes leave half of the machine's memory free."""
    try:
        check_memory("a dataset", 2 * int(size))
    except InputError:
        return False
    return True
