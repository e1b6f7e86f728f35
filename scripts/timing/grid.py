"""Grid on 32x32 cells, 30% of them walls, with 16 agents and radius 5, beside POGEMA 1.4.0.

Agents stay on their goals and play random actions. Each side hands out its windows in its own
type: ours are bytes, and POGEMA's float32. Neither resets, since that takes POGEMA as long as fifty
steps. It has no batch, so its environments are looped over; it runs with `priority` collisions, its
fastest. Grid is never compiled: use `--paths eager`.
"""

from collections.abc import Callable

IMPORTS = {"ours": ["orzoo"], "peer": ["pogema"]}
SIZE, DENSITY, AGENTS, RADIUS, STEPS, NEVER = 32, 0.3, 16, 5, 4, 10**7


def ours(size: int, compile: bool) -> Callable[[], int]:
    import orzoo

    options = {"size": SIZE, "density": DENSITY, "num_agents": AGENTS, "obs_radius": RADIUS}
    batch = orzoo.make_batch(
        "Grid", size, "cpu", on_goal="stay", max_cycles=NEVER, compile=compile, **options
    )
    batch.reset(seed=0)

    def play() -> int:
        for _ in range(STEPS):
            batch.step(batch.sample_action())
        return STEPS * size

    return play


def peer(size: int) -> Callable[[], int]:
    import numpy as np
    from pogema import GridConfig, pogema_v0

    options = {"size": SIZE, "density": DENSITY, "num_agents": AGENTS, "obs_radius": RADIUS}
    rules = {"on_target": "nothing", "collision_system": "priority", "max_episode_steps": NEVER}
    envs = [pogema_v0(GridConfig(seed=seed, **options, **rules)) for seed in range(size)]
    for env in envs:
        env.reset()
    random = np.random.default_rng(0)

    def play() -> int:
        for actions in random.integers(5, size=(STEPS, size, AGENTS)).tolist():
            for env, action in zip(envs, actions, strict=True):
                env.step(action)
        return STEPS * size

    return play
