"""See `ready`: with an empty cache, and with a build in the cache."""

import os
import tempfile
from dataclasses import replace
from functools import partial

from _sides import Ours, Play, Side, coloring, grid, routing

BATCHES = (64,)


def cold(ours: Ours, size: int) -> Play:
    with tempfile.TemporaryDirectory() as os.environ["ORZOO_CACHE"]:
        return ours(size)


SIDES = {}
for ours in (routing("CVRPTW"), coloring(100), grid(1)):
    SIDES[f"{ours.name} cold"] = Side(partial(cold, replace(ours, steps=1)))
    SIDES[f"{ours.name} first"] = Side(ours)  # fills the cache, if it has to
    SIDES[f"{ours.name} cached"] = Side(ours)
