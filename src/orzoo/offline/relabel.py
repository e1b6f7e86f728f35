"""A user's own rewards and episode ends, for one transition or for many."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from orzoo.utils.errors import InputError

Relabel = Callable[[dict[str, Any]], Any]


def labels(
    data: Mapping[str, Any], reward_func: Relabel | None, done_func: Relabel | None
) -> dict[str, np.ndarray]:
    """The new `reward`, `done` and `truncated`, [N] each. Both functions see the old ones."""
    ended, new = np.ravel(data["done"]).copy(), {}
    if reward_func:
        new["reward"] = _column("reward_func", reward_func(dict(data)), len(ended))
    if done_func:
        terminated = _column("done_func", done_func(dict(data)), len(ended)) != 0
        if "index" in data:
            ended = np.isin(np.arange(1, len(ended) + 1), [*data["index"], len(ended)])
        # Where the trajectory ends and the user's rule does not, it was cut short.
        new |= {"done": terminated | ended, "truncated": ended & ~terminated}
    return new


def _column(function: str, result: Any, rows: int) -> np.ndarray:
    values = np.asarray(result)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{function} must return numbers, not {type(result).__name__}")
    if values.shape not in ((rows,), (rows, 1)) and not values.size == rows == 1:
        raise InputError(
            f"{function} must return one number for each of {rows} transition(s), "
            f"not an array of shape {values.shape}"
        )
    if not np.isfinite(values).all():
        raise InputError(f"{function} returned a number that is not finite")
    return values.reshape(rows).astype(np.result_type(values.dtype, np.float32))
