"""PettingZoo's simultaneous face. All agents stay until the end; an idle one has action 0 alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pettingzoo

from orzoo.adapters.face import AgentsFace
from orzoo.core.batch import Step
from orzoo.core.errors import InputError, one_of


class ParallelEnv(AgentsFace, pettingzoo.ParallelEnv):
    def __init__(self, env_id: str, **options: Any) -> None:
        super().__init__(env_id, **{"simultaneous": True, **options})

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        step = self._shown(self.batch.reset(seed))
        self.agents = list(self._number)
        return self._observe(step), self._infos(step)

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        """Agents that do not act may be left out."""
        acting = self._acting(self.batch.last)
        if not self.agents:
            return {}, {}, {}, {}, {}
        if not isinstance(actions, Mapping):
            raise InputError(f"give a dict from agents to actions, not a {type(actions).__name__}")
        chosen = np.zeros(len(self._number), np.int64)
        for agent, action in actions.items():
            if agent not in self._number:
                one_of("agent", agent, self._number)
            chosen[self._number[agent]] = self._whole(agent, action)
        for agent in (self.batch.spec.agents[number] for number in acting):
            if agent not in actions:
                raise InputError(f"{agent} is to act, but has no action")
        mover = acting[0] if acting else 0
        step = self._play(chosen if self.batch.spec.simultaneous else chosen[mover])
        ends = (dict.fromkeys(self._number, bool(end)) for end in (step.terminated, step.truncated))
        self.agents = [] if step.done else self.agents
        return (
            self._observe(step),
            self._rewards(step),
            next(ends),
            next(ends),
            self._infos(step, mover),
        )

    def _observe(self, step: Step) -> dict[str, Any]:
        arrays = self._observations
        if not self.batch.spec.simultaneous:
            return {agent: arrays.all(self._view(k)) for agent, k in self._number.items()}
        seen = arrays.all(step.observation)
        return {agent: arrays.one(seen, 0, k) for agent, k in self._number.items()}
