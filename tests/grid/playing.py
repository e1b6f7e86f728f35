"""Small games for hand-worked cases."""

import torch

import orzoo

STAY, UP, DOWN, LEFT, RIGHT = range(5)
EXAMPLE = {
    "obstacle_map": "8x8",
    "starts_xy": [(0, 0), (0, 5), (1, 3)],
    "goals_xy": [(4, 0), (4, 7), (1, 7)],
}


def begin(rows, starts, goals, **options):
    batch = orzoo.make_batch("Grid", obstacle_map=rows, starts_xy=starts, goals_xy=goals, **options)
    batch.reset(0)
    return batch


def play(batch, *rounds):
    return [batch.step(torch.tensor([actions])) for actions in rounds]


def places(batch, row=0):
    return [path[-1] for path in batch.solution(row)]


def solve(policy="expert", size=1, effort=None, **options):
    """A batch whose episodes a policy has played to their end."""
    batch = orzoo.make_batch("Grid", size, **options)
    step, act = batch.reset(0), orzoo.make_policy(policy, batch, **effort or {})
    while not step.done.all():
        step = batch.step(act(step))
    return batch
