"""Making every id known to Gymnasium and PettingZoo."""

import gymnasium
import pettingzoo

from orzoo.registry import ids


def register() -> None:
    for env_id in ids():
        named = {"env_id": env_id}
        gymnasium.register(
            env_id,
            entry_point="orzoo.adapters.gym:GymEnv",
            vector_entry_point="orzoo.adapters.vector:VectorEnv",
            kwargs=named,
        )
        pettingzoo.register("aec", env_id, "orzoo.adapters.entry:ordered", kwargs=named)
        pettingzoo.register("parallel", env_id, "orzoo.adapters.parallel:ParallelEnv", kwargs=named)
