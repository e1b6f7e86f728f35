"""Playing episodes into a shard."""

from collections.abc import Sequence

import numpy as np

from orzoo.core.batch import Batch
from orzoo.core.timestep import Step
from orzoo.offline.behavior import Behavior
from orzoo.offline.rollout import layout_of, play
from orzoo.offline.shards import Shard


def recorded(batch: Batch, behavior: Behavior, seeds: Sequence[int]) -> Shard:
    """Play one episode for each seed."""
    batch.batch_size, layout = len(seeds), layout_of(batch)
    bits: list[list[np.ndarray]] = [[] for _ in seeds]
    values: list[list[np.ndarray]] = [[] for _ in seeds]

    def keep(step: Step, rows: np.ndarray, last: np.ndarray | None) -> np.ndarray:
        named = step.observation
        if batch.observation == "flat":
            named = batch.layout.unflatten(named)
        seen = layout.flatten(named).numpy()
        # As bits, or -0.0 would pass for 0.0.
        changed = np.ones(seen.shape, bool) if last is None else seen.view("i4") != last.view("i4")
        packed = np.packbits(changed, axis=1)
        for row in rows.nonzero()[0]:
            bits[row].append(packed[row])
            values[row].append(seen[row][changed[row]])
        return seen

    seen, steps = keep(batch.reset(seeds), np.ones(len(seeds), bool), None), []
    for before, action, after in play(batch, behavior):
        live, action = ~before.done.numpy(), action.long().reshape(len(seeds), -1)
        if batch.spec.simultaneous:
            action = action * before.agent  # the others' actions are ignored
        seen = keep(after, live, seen)
        parts = (after.truncated, action, after.reward, before.agent, after.agent_rewards)
        steps.append((live, *(part.numpy().copy() for part in parts)))

    live, truncated, *columns = (np.stack(column, 1) for column in zip(*steps, strict=True))
    actions, reward, agent, agent_reward = (column[live] for column in columns)
    return Shard(
        *(np.array(seeds, np.int64), live.sum(1, dtype=np.int64), (truncated & live).any(1)),
        *(actions, reward, agent, agent_reward),
        np.stack([part for row in bits for part in row]),
        np.concatenate([part for row in values for part in row]),
    )
