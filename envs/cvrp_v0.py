"""Serve every customer within the vehicles' capacity, over the least distance."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/CVRP-v0")

__all__ = ["env", "parallel_env", "raw_env"]
