"""`gym.make_vec` beside `make_batch`, with auto-reset and the same sampler."""

from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
from _sides import Ours, Play, Side, coloring, grid, routing

BATCHES, SHARE_A_PROCESS = (1024,), True


def plain(ours: Ours, size: int) -> Play:
    return replace(ours.given(autoreset=True), resets=False)(size)


def vector(ours: Ours, size: int) -> Play:
    envs: Any = gymnasium.make_vec(f"orzoo/{ours.name}-v0", size, **ours.options)
    envs.reset(seed=0)

    def play() -> int:
        for _ in range(ours.steps):
            envs.step(envs.batch.sample_action().numpy())
        return ours.steps * size

    return play


_GAMES = {
    "CVRPTW": routing("CVRPTW"),
    "coloring20": coloring(20),
    "coloring100": coloring(100),
    "Grid": grid(256, max_cycles=256),
}
SIDES = {}
for name, ours in _GAMES.items():
    SIDES[f"{name} batch"] = Side(partial(plain, ours))
    SIDES[f"{name} vector"] = Side(partial(vector, ours), f"{name} batch")
