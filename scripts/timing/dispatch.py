"""Decisions of LondonDispatch on the test split, with default options and auto-reset.

The peer is another version of orzoo: `--peer` is the `src` folder of its checkout. `gym` plays
random legal actions through `gym.make` at batch 1, and else through `gym.make_vec`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from _sides import Play, Side

BATCHES, STEPS = (1, 64), 100


def batch(policy: str, size: int) -> Play:
    import orzoo

    days = orzoo.make_batch("LondonDispatch", size, split="test", autoreset=True)
    step, act = days.reset(0), orzoo.make_policy(policy, days)

    def play() -> int:
        nonlocal step
        for _ in range(STEPS):
            step = days.step(act(step))
        return size * STEPS

    return play


def gym(size: int) -> Play:
    import gymnasium
    import numpy as np

    make: Any = gymnasium.make if size == 1 else partial(gymnasium.make_vec, num_envs=size)
    env, random = make("orzoo/LondonDispatch-v0", split="test"), np.random.default_rng(0)
    _, info = env.reset(seed=0)

    def play() -> int:
        nonlocal info
        for _ in range(STEPS):
            mask = info["action_mask"]
            *_, terminated, truncated, info = env.step(
                (random.random(mask.shape) * mask).argmax(-1)
            )
            if size == 1 and (terminated or truncated):
                _, info = env.reset()
        return size * STEPS

    return play


_WAYS: dict[str, Callable[[int], Play]] = {
    "random": partial(batch, "random"),
    "greedy": partial(batch, "greedy"),
    "gym": gym,
}
SIDES: dict[str, Side] = {}
for name, build in _WAYS.items():
    SIDES |= {f"peer {name}": Side(build), name: Side(build, f"peer {name}")}
