import torch

import orzoo
from orzoo import learn
from orzoo.learn.checkpoint import load

TINY = {"instances": 5, "starts": 3, "width": 16, "layers": 1, "validation_size": 4}
TINY_FLAGS = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in TINY.items())
SMALL = {"num_nodes": 9, "num_agents": 4}


def trained(path, name="CVRP", options=SMALL, iterations=2, **more):
    learn.train(name, path, options, iterations=iterations, **TINY | more)
    return path


def weights(path):
    return load(path).part("model")


def same(left, right):
    return left.keys() == right.keys() and all(torch.equal(left[k], right[k]) for k in left)


def played(batch, policy, seed=0, **decoding):
    """The returns of one episode in each row, none of whose actions may be illegal."""
    act, step = orzoo.make_policy(policy, batch, **decoding), batch.reset(seed)
    returns = torch.zeros_like(step.reward)
    while not step.done.all():
        step = batch.step(act(step))
        assert not step.info["illegal_action"].any()
        returns += step.reward
    return returns
