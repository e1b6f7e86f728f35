"""The rules that its instance carries, or those of `rules=`; with neither, CVRPTW."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/Routing-v0")

__all__ = ["env", "parallel_env", "raw_env"]
