"""Selectors and rewards. Each reports what the engine found, until a subclass says otherwise."""

from collections.abc import Collection
from typing import ClassVar

from torch import Tensor

from orzoo.maenvs.state import EnvironmentState


def refuse_dead_overrides(
    cls: type, dead: Collection[str], callers: Collection[str], advice: str
) -> None:
    """Nothing here calls MAEnvs4VRP's methods `dead`, though a user's own `callers` might."""
    own = {name for base in cls.__mro__ if not is_ours(base) for name in vars(base)}
    if own.isdisjoint(callers) and (unused := own.intersection(dead)):
        raise TypeError(f"{cls.__name__}.{min(unused)} would never be called; {advice}")


def is_ours(cls: type) -> bool:
    return cls.__module__.startswith(f"{__package__}.")


class Part:
    env: EnvironmentState

    def set_env(self, env: EnvironmentState) -> None:
        """Called when the environment is built, and at each reset once `td_state` is ready."""
        self.env = env


class AgentSelector(Part):
    """The active vehicle of lowest index: one route is finished before the next starts."""

    _selector: ClassVar[str] = "sequential"

    def _next_agent(self) -> Tensor:
        """int64 [B, 1], the active vehicle that moves next. Override this."""
        return self.env._episode.batch.last.agent[:, None].clone()


class SmallestTimeAgentSelector(AgentSelector):
    """The active vehicle whose clock is earliest."""

    _selector = "smallest_time"


class RandomSelector(AgentSelector):
    """Any active vehicle, repeatably from the environment's seed."""

    _selector = "random"


class RoundRobin(AgentSelector):
    """The next active vehicle after the one that has just moved."""

    _selector = "round_robin"


class DenseReward(Part):
    """Each move earns its prize less its travel. The last step is charged for the unserved."""

    pending_penalty: float  # per unit of an unserved customer's distance; read at each reset
    _reward: ClassVar[str] = "dense"

    def get_reward(self, action: Tensor) -> tuple[Tensor, Tensor]:
        """The reward and the penalty, [B, 1] each, of the move just made. Override this."""
        step = self.env._episode.batch.last
        penalty = step.info["penalty"][:, None]
        return (step.reward[:, None] - penalty).float(), penalty.float().clone()


class SparseReward(DenseReward):
    """The totals of `DenseReward`, on the last step."""

    _reward = "sparse"
