"""Training with RLlib: environments under names that it knows, and a module that obeys the mask."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium
import pettingzoo

from orzoo.adapters.preprocessing import preprocess
from orzoo.core.family import Family
from orzoo.registry import FAMILY_OF, id_of, name_of, restore
from orzoo.utils.errors import InputError, require
from orzoo.utils.validate import one_of

require("ray.rllib", "rllib")

from ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module import (  # noqa: E402
    DefaultPPOTorchRLModule,
)
from ray.rllib.core.columns import Columns  # noqa: E402
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv  # noqa: E402
from ray.tune.registry import register_env  # noqa: E402

__all__ = ["MaskedPPOModule", "register"]

_RUNNER_SEEDS = 2**40 + 15  # a prime, so that runners also begin a list of instances apart


def register(env_id: str, face: str = "gymnasium") -> str:
    """The name for `config.environment` of one API, `face`: `gymnasium`, `aec` or `parallel`.

    `env_config` holds the environment's options, and under `"preprocess"` those of `preprocess`.

    Args:
        env_id: An id, or its short form.
        face: The API.
    """
    env_id = id_of(env_id)
    name = f"{env_id}/{one_of('face', face, ('gymnasium', 'aec', 'parallel'))}"
    register_env(name, partial(_make, env_id, FAMILY_OF[name_of(env_id)], face))
    return name


def _make(env_id: str, family: Family, face: str, config: Mapping[str, Any]) -> Any:
    """RLlib's seeds are `seed + runner + row`. They are spread, or runners would share episodes."""
    restore(env_id, family)
    options = dict(config)
    steps = options.pop("preprocess", None)
    env: Any
    if "num_envs" not in options or face != "gymnasium":
        make = gymnasium.make if face == "gymnasium" else partial(pettingzoo.make, face)
        env = preprocess(make(env_id, **options), **steps or {})
        env.unwrapped._spread = 1, (getattr(config, "worker_index", 0) or 0) * _RUNNER_SEEDS
        wrappers = {"aec": PettingZooEnv, "parallel": ParallelPettingZooEnv}
        return wrappers[face](env) if face in wrappers else env
    # RLlib adds `num_envs` under gym_env_vectorize_mode="vector_entry_point".
    if steps:
        raise InputError(
            '"preprocess" wraps single environments: use gym_env_vectorize_mode="sync"'
        )
    env = gymnasium.make_vec(env_id, **options)
    env._spread = env.num_envs, 0
    return env


class MaskedPPOModule(DefaultPPOTorchRLModule):
    """RLlib's default PPO module, with the mask taken from the start of the flat observation.

    The infos would not do: RLlib drops those of an AEC reset.
    """

    def setup(self) -> None:
        space = self.observation_space
        if not isinstance(space, gymnasium.spaces.Box) or len(space.shape) != 1:
            raise InputError("MaskedPPOModule needs the flat observation, which holds the mask")
        super().setup()

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return _masked(batch, super()._forward(batch, **kwargs))

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return _masked(batch, super()._forward_train(batch, **kwargs))


def _masked(batch: dict[str, Any], output: dict[str, Any]) -> dict[str, Any]:
    logits = output[Columns.ACTION_DIST_INPUTS]
    forbidden = batch[Columns.OBS][..., : logits.shape[-1]] == 0
    # Finite, since the entropy and the KL term multiply it by a probability of 0.
    return output | {Columns.ACTION_DIST_INPUTS: logits.masked_fill(forbidden, -1e9)}
