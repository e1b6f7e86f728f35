"""The Gymnasium API: one policy drives whoever acts, and is paid the team's reward."""

from typing import Any

import gymnasium
import numpy as np

from orzoo.adapters.arrays import array
from orzoo.adapters.base import METADATA, SingleAdapter
from orzoo.core.tensors import Tensors


class GymEnv(SingleAdapter, gymnasium.Env):
    metadata = METADATA

    def __init__(self, env_id: str, **options: Any) -> None:
        self._open(env_id, 1, options, joint=True)
        self.observation_space = self._observations.space()
        self.action_space = self._team_action_space()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        outputs = self._begin(seed)
        super().reset(seed=None if seed is None else int(seed))
        return self._observations.one(self._seen(), 0), self._info(outputs)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        outputs = self._play(action)
        return (
            self._observations.one(self._seen(), 0),
            outputs.reward.item(),
            outputs._numpy("terminated").item(),
            outputs._numpy("truncated").item(),
            self._info(outputs),
        )

    def action_masks(self) -> np.ndarray:
        """The mask as MaskablePPO asks for it."""
        return array(self.batch.outputs.mask).ravel()

    def _info(self, outputs: Tensors) -> dict[str, Any]:
        """The keys are the same at every step."""
        info = {"action_mask": outputs._numpy("mask")[0].astype(np.int8)}
        for name in ("agent", *self._formatter.info):
            value = outputs._numpy(name)
            info[name] = value[0].copy() if value.ndim > 1 else value.item()
        return info
