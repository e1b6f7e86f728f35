"""Multi-task: open routes, backhauls, length limits and windows vary by instance."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/MTVRP-v0")

__all__ = ["env", "parallel_env", "raw_env"]
