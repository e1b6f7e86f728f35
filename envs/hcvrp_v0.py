"""Vehicles of different sizes and speeds reload at will; least total travel time."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/HCVRP-v0")

__all__ = ["env", "parallel_env", "raw_env"]
