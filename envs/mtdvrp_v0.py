"""MTVRP with several depots."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/MTDVRP-v0")

__all__ = ["env", "parallel_env", "raw_env"]
