"""CVRPTW in which several vehicles may share a delivery."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/SDVRPTW-v0")

__all__ = ["env", "parallel_env", "raw_env"]
