"""Prize-collecting CVRP: a customer's prize is weighed against the distance."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/PCVRP-v0")

__all__ = ["env", "parallel_env", "raw_env"]
