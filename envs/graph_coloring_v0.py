"""Give neighbouring nodes different colours, with as few colours as possible."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/GraphColoring-v0")

__all__ = ["env", "parallel_env", "raw_env"]
