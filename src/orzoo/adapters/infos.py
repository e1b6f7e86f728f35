"""An agent's info beside a dict observation, where both hold the mask."""

import copy
from typing import Any


class Info(dict[str, Any]):
    """A plain dict, but that the `items()` of its deep copies leave the mask out.

    TorchRL's `PettingZooWrapper` drops both masks from its specs, but only the observation's from
    the data. It then goes through the items of a deep copy, and fails on the mask.
    """

    def __deepcopy__(self, memo: dict[int, Any]) -> "Info":
        return _Copy({key: copy.deepcopy(self[key], memo) for key in self})


class _Copy(Info):
    def items(self) -> Any:
        return {key: self[key] for key in self if key != "action_mask"}.items()

    def __reduce__(self) -> tuple[Any, ...]:
        return Info, (dict(self),)
