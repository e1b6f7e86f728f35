"""The three factories of a module in `orzoo.envs`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pettingzoo import AECEnv as AnyAECEnv
from pettingzoo.utils.wrappers import OrderEnforcingWrapper

from orzoo.adapters.aec import AECEnv
from orzoo.adapters.parallel import ParallelEnv


def factories(
    env_id: str,
) -> tuple[Callable[..., AnyAECEnv], Callable[..., AECEnv], Callable[..., ParallelEnv]]:
    """`env`, `raw_env` and `parallel_env`."""
    return partial(ordered, env_id), partial(AECEnv, env_id), partial(ParallelEnv, env_id)


class _Ordered(OrderEnforcingWrapper):
    """Fetching attributes through a wrapper one by one would take as long as a step."""

    def step(self, action: Any) -> None:
        if not (self._has_reset and self.env.agents):
            return super().step(action)
        self._has_updated = True
        return self.env.step(action)

    def last(self, observe: bool = True) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self.env.last(observe) if self._has_reset else super().last(observe)

    def __str__(self) -> str:
        return str(self.env)


def ordered(env_id: str, **options: object) -> AnyAECEnv:
    """The AEC API behind PettingZoo's check that `reset` comes first."""
    return _Ordered(AECEnv(env_id, **options))
