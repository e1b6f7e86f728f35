"""Dispatch a London fleet for a day, through new requests, traffic and breakdowns."""

from orzoo.adapters.entry import factories

env, raw_env, parallel_env = factories("orzoo/LondonDispatch-v0")

__all__ = ["env", "parallel_env", "raw_env"]
