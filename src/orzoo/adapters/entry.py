"""The three factories of a module in `orzoo.envs`."""

from collections.abc import Callable
from functools import partial

from pettingzoo import AECEnv as AnyAECEnv
from pettingzoo.utils.wrappers import OrderEnforcingWrapper

from orzoo.adapters.aec import AECEnv
from orzoo.adapters.parallel import ParallelEnv


def factories(
    env_id: str,
) -> tuple[Callable[..., AnyAECEnv], Callable[..., AECEnv], Callable[..., ParallelEnv]]:
    """`env`, `raw_env` and `parallel_env`."""
    return partial(ordered, env_id), partial(AECEnv, env_id), partial(ParallelEnv, env_id)


def ordered(env_id: str, **options: object) -> AnyAECEnv:
    """The AEC face behind PettingZoo's check that `reset` comes first."""
    return OrderEnforcingWrapper(AECEnv(env_id, **options))
