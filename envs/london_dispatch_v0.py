"""Give a day's requests to a London fleet as they come, through traffic and breakdowns."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/LondonDispatch-v0")

__all__ = ["env", "parallel_env", "raw_env"]
