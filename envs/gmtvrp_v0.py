"""MTVRP in which vehicles leave with a fixed load."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/GMTVRP-v0")

__all__ = ["env", "parallel_env", "raw_env"]
