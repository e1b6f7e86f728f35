"""A row of a vector environment as a single one, for `call`, `get_attr` and `set_attr`."""

from typing import Any

import numpy as np

SHARED = ("max_cycles", "illegal_penalty")  # can be set, but only for all rows alike
_COMMON = (*SHARED, "batch", "layout", "metadata", "render_mode", "spec", "unflatten")


class Row:
    def __init__(self, envs: Any, number: int) -> None:
        """`envs` is the `VectorEnv`."""
        self._envs, self._number = envs, number
        self._random: tuple[int | None, np.random.Generator] | None = None
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space

    def __getattr__(self, name: str) -> Any:
        if name not in _COMMON:
            raise AttributeError(f"a row of a vector environment has no attribute {name!r}")
        return getattr(self._envs, name)

    @property
    def unwrapped(self) -> "Row":
        return self

    @property
    def np_random(self) -> np.random.Generator:
        """For a user's own draws: the episodes have streams of their own."""
        if self._random is None or self._random[0] != self.np_random_seed:
            self._random = self.np_random_seed, np.random.default_rng(self.np_random_seed)
        return self._random[1]

    @property
    def np_random_seed(self) -> int | None:
        return self._envs._seeds[self._number]

    def action_masks(self) -> np.ndarray:
        return self._envs.batch.arrays["mask"][self._number].flatten()

    def metrics(self) -> dict[str, Any]:
        batch = self._envs.batch
        return batch.results(batch.state[self._number])[0]

    def solution(self) -> Any:
        return self._envs.batch.solution(self._number)

    def instance(self) -> Any:
        return self._envs.batch.instance(self._number)

    def render(self) -> Any:
        return self.render_mode and self._envs.batch.render(self._number)
