"""The Gymnasium face: one policy drives whoever acts, and is paid the team's reward."""

from typing import Any

import gymnasium
import numpy as np

from orzoo.adapters.arrays import array
from orzoo.adapters.face import METADATA, LoneFace
from orzoo.core.batch import Step


class GymEnv(LoneFace, gymnasium.Env):
    metadata = METADATA

    def __init__(self, env_id: str, **options: Any) -> None:
        self._open(env_id, 1, options, joint=True)
        self.observation_space = self._observations.space()
        self.action_space = self._team_action_space()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        step = self._shown(self.batch.reset(seed))
        super().reset(seed=None if seed is None else int(seed))
        return self._observation(step), self._info(step)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        step = self._play(action)
        ends = bool(step.terminated), bool(step.truncated)
        return self._observation(step), float(step.reward), *ends, self._info(step)

    def action_masks(self) -> np.ndarray:
        """The mask as MaskablePPO asks for it."""
        return array(self.batch.last.action_mask).ravel()

    def _observation(self, step: Step) -> Any:
        return self._observations.one(self._observations.all(step.observation), 0)

    def _info(self, step: Step) -> dict[str, Any]:
        info = self._team_info(step)
        return {name: value[0] if value.ndim > 1 else value.item() for name, value in info.items()}
