"""Team orienteering: collect the most prizes before the horizon."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/TOP-v0")

__all__ = ["env", "parallel_env", "raw_env"]
