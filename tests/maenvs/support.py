import torch

from orzoo.maenvs import cvrptw

SMALL = {"num_nodes": 13, "num_agents": 3}


def make(module=cvrptw, gen=None, obs=None, sel=None, rew=None, seed=0, **options):
    """An environment of 5 rows, with the usual parts wherever none is given."""
    return module.Environment(
        gen or module.InstanceGenerator(batch_size=5),
        obs or module.Observations(),
        sel or module.AgentSelector(),
        rew or module.DenseReward(),
        seed=seed,
        **options,
    )


def play(env, td):
    """A copy of `td` after each random step."""
    steps = []
    while not td["done"].all():
        td = env.step(env.sample_action(td))
        steps.append(td.clone())
    return steps


def follow(env, td, nodes):
    for node in nodes:
        td = env.step(td.set("action", torch.tensor([[node]])))
    return td


def line(places, num_agents=2, **data):
    """One instance with its nodes on a line, the depot at 0."""
    coords = torch.tensor([[[place, 0.0] for place in (0.0, *places)]])
    data = {key: torch.tensor([value], dtype=torch.float32) for key, value in data.items()}
    return {"name": "line", "num_agents": num_agents, "data": {"coords": coords, **data}}
