"""CVRPTW with 100 customers, 25 vehicles and the default observations, beside MAEnvs4VRP 0.2.0.

Both sides play random legal actions, and draw new instances every 100 steps.
"""

from collections.abc import Callable
from importlib import import_module

_PEER = "maenvs4vrp.environments.cvrptw"
IMPORTS = {"ours": ["orzoo"], "peer": [f"{_PEER}.env"]}
NODES, VEHICLES, STEPS = 101, 25, 100


def ours(size: int, compile: bool) -> Callable[[], int]:
    import orzoo

    batch = orzoo.make_batch("CVRPTW", size, num_nodes=NODES, num_agents=VEHICLES, compile=compile)
    batch.reset(seed=0)
    assert batch.compiled == compile

    def play() -> int:
        batch.reset()
        for _ in range(STEPS):
            batch.step(batch.sample_action())
        return STEPS * size

    return play


def peer(size: int) -> Callable[[], int]:
    env = import_module(f"{_PEER}.env").Environment(
        import_module(f"{_PEER}.instances_generator").InstanceGenerator(batch_size=size),
        import_module(f"{_PEER}.observations").Observations(),
        import_module(f"{_PEER}.env_agent_selector").AgentSelector(),
        import_module(f"{_PEER}.env_agent_reward").DenseReward(),
        seed=0,
    )

    def play() -> int:
        shown = env.reset(batch_size=size, num_agents=VEHICLES, num_nodes=NODES)
        for _ in range(STEPS):
            shown = env.step(env.sample_action(shown))
        return STEPS * size

    return play
