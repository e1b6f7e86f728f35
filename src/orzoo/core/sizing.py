"""Whether a batch fits in memory. A container kills a process that asks for too much."""

from orzoo.core.batch import Batch
from orzoo.utils import memory
from orzoo.utils.memory import check_memory

PEAK_PER_HELD = 3  # docs/limits.md has the measurement
_MOST_PER_OBSERVED = 100  # no peak was over 21 times a batch's flat observations
_MANY_ROWS = 16


def refuse_too_large(batch: Batch) -> None:
    """A batch that may come near the limit is sized up from one row."""
    rows, spec = batch.batch_size, batch.spec
    observed = 4 * rows * batch.layout.size * spec.actors
    if rows < _MANY_ROWS or _MOST_PER_OBSERVED * observed < memory.available():
        return
    one = Batch(batch.game, compile=False)
    seen, state = one.reset(0).observation, one.state
    one.reset()
    shared = one.state.table is state.table  # as given instances are
    bags = [state.rows] if shared else [state.rows, state.table]
    parts = [part for bag in bags for part in vars(bag).values()]
    parts += [seen[name] for name, field in spec.fields.items() if not field.constant]
    check_memory(f"a batch of {rows:,}", PEAK_PER_HELD * rows * sum(part.nbytes for part in parts))
