"""Each API beside the compiled batch of one that it wraps.

All replay the same legal actions, so that only steps and resets are timed. A step of the AEC API
is `last` and `step`; in Grid, for each of the 16 agents.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import pettingzoo
from _sides import Ours, Play, Side, coloring, grid, routing

BATCHES, SHARE_A_PROCESS = (1,), True


def replay(env: Any, step: Callable[[Any], Any], ours: Ours, form: Callable[[Any], Any]) -> Play:
    """`form` turns a batch's action into the API's."""
    batch = ours.batch(1)
    episodes: list[list[Any]] = []
    while sum(map(len, episodes)) < 5000:
        episodes.append([])
        while len(episodes[-1]) < ours.steps and not batch.last.done:
            batch.step(action := batch.sample_action())
            episodes[-1].append(form(action))
        batch.reset()

    def play() -> int:
        for number, actions in enumerate(episodes):
            env.reset(seed=None if number else 0)
            for action in actions:
                step(action)
        return sum(map(len, episodes))

    return play


def plain(ours: Ours, size: int) -> Play:
    batch = ours.batch(1)
    return replay(batch, batch.step, ours, lambda action: action)


def gym(ours: Ours, size: int) -> Play:
    env = gymnasium.make(f"orzoo/{ours.name}-v0", **ours.options)
    return replay(env, env.step, ours, lambda action: action.numpy()[0])


def aec(ours: Ours, size: int) -> Play:
    env = pettingzoo.make("aec", f"orzoo/{ours.name}-v0", **ours.options)

    def step(actions: list[int]) -> None:
        for action in actions:
            env.last()
            env.step(action)

    return replay(env, step, ours, lambda action: action.view(-1).tolist())


def parallel(ours: Ours, size: int) -> Play:
    env = pettingzoo.make("parallel", f"orzoo/{ours.name}-v0", **ours.options)
    agents = env.possible_agents
    return replay(env, env.step, ours, lambda one: dict(zip(agents, one[0].tolist(), strict=True)))


SIDES = {}
for ours in (routing("CVRPTW"), coloring(20), grid(256)):
    name, together = ours.name, ours.given(simultaneous=True)
    SIDES[f"{name} batch"] = Side(partial(plain, ours))
    SIDES[f"{name} gym"] = Side(partial(gym, ours), f"{name} batch")
    SIDES[f"{name} aec"] = Side(partial(aec, ours), f"{name} batch")
    SIDES[f"{name} together"] = Side(partial(plain, together))
    SIDES[f"{name} parallel"] = Side(partial(parallel, together), f"{name} together")
