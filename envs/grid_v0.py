"""Lead every agent to its goal on a grid with walls, without collisions."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/Grid-v0")

__all__ = ["env", "parallel_env", "raw_env"]
