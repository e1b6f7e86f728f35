"""Copies of a Parallel environment as one Stable-Baselines3 vector environment.

SuperSuit's own has no seeding and no masks, and its auto-reset overwrites the last step's infos.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from pettingzoo import ParallelEnv
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from orzoo.utils.errors import InputError
from orzoo.utils.validate import check_int


class SharedPolicyEnv(VecEnv):
    """Row `copy * agents + k` is agent k of that copy. Copy i is seeded with `seed + i`."""

    def __init__(self, env: ParallelEnv, copies: int) -> None:
        self.envs = [copy.deepcopy(env) for _ in range(copies)]
        self._agents = list(env.possible_agents)
        first, rows = self._agents[0], copies * len(self._agents)
        super().__init__(rows, env.observation_space(first), env.action_space(first))
        self.seed()  # or copies of an environment that has been reset would all play alike

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Takes effect at the next reset."""
        first = check_int(
            "seed", np.random.SeedSequence().entropy if seed is None else seed, least=0
        )
        self._seeds = [first + row // len(self._agents) for row in range(self.num_envs)]
        return self._seeds

    def reset(self) -> Any:
        seeds = self._seeds[:: len(self._agents)]
        self._latest = [self._begin(number, seed) for number, seed in enumerate(seeds)]
        self._reset_seeds()
        self._reset_options()
        return self._observations()

    def step_async(self, actions: np.ndarray) -> None:
        if np.size(actions) != self.num_envs:
            raise InputError(f"expected {self.num_envs} actions, not {np.size(actions)}")
        self._actions = np.reshape(actions, (len(self.envs), -1))

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        rewards, dones, infos = [], [], []
        for number, env in enumerate(self.envs):
            chosen = dict(zip(self._agents, self._actions[number], strict=True))
            seen, paid, terminated, truncated, told = env.step(chosen)
            done = not env.agents
            self._latest[number] = self._begin(number) if done else (seen, told)
            for agent in self._agents:
                # The mask goes with the observation that is returned; the rest is of this step.
                info = told[agent] | {"action_mask": self._latest[number][1][agent]["action_mask"]}
                info["TimeLimit.truncated"] = truncated[agent] and not terminated[agent]
                infos.append(info | {"terminal_observation": seen[agent]} if done else info)
                rewards.append(paid[agent])
                dones.append(done)
        return self._observations(), np.array(rewards, np.float32), np.array(dones), infos

    def action_masks(self) -> np.ndarray:
        """bool [rows, actions], for `model.predict(..., action_masks=)`."""
        masks = [infos[agent]["action_mask"] for _, infos in self._latest for agent in self._agents]
        return np.array(masks, bool)

    def has_attr(self, attr_name: str) -> bool:
        return attr_name == "action_masks" or super().has_attr(attr_name)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """A method is called once for each copy, and its result is given to each row."""
        if method_name == "action_masks":
            return list(self.action_masks()[list(self._get_indices(indices))])
        adapters = self._adapters(indices)
        results = {
            adapter: getattr(adapter, method_name)(*args, **kwargs)
            for adapter in dict.fromkeys(adapters)
        }
        return [results[adapter] for adapter in adapters]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(adapter, attr_name) for adapter in self._adapters(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        for adapter in self._adapters(indices):
            setattr(adapter, attr_name, value)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Never, since it asks after Gymnasium's wrappers."""
        return [False for _ in self._get_indices(indices)]

    def get_images(self) -> list[Any]:
        return [env.render() for env in self.envs]

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _adapters(self, indices: VecEnvIndices) -> list[Any]:
        return [self.envs[row // len(self._agents)].unwrapped for row in self._get_indices(indices)]

    def _begin(self, number: int, seed: int | None = None) -> tuple[dict[str, Any], dict[str, Any]]:
        row = number * len(self._agents)
        seen, infos = self.envs[number].reset(seed=seed)
        self.reset_infos[row : row + len(self._agents)] = [infos[agent] for agent in self._agents]
        return seen, infos

    def _observations(self) -> Any:
        rows = [seen[agent] for seen, _ in self._latest for agent in self._agents]
        space = self.observation_space
        return concatenate(space, rows, create_empty_array(space, self.num_envs))
