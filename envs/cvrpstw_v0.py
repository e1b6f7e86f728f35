"""CVRP with soft time windows: arriving early or late is charged."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/CVRPSTW-v0")

__all__ = ["env", "parallel_env", "raw_env"]
