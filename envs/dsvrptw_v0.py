"""DVRPTW with random travel times, in which lateness is charged."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/DSVRPTW-v0")

__all__ = ["env", "parallel_env", "raw_env"]
