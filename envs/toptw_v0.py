"""TOP with time windows."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/TOPTW-v0")

__all__ = ["env", "parallel_env", "raw_env"]
