"""CVRPTW in which customers call in during the day."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/DVRPTW-v0")

__all__ = ["env", "parallel_env", "raw_env"]
