"""Which of the moves that agents want are made."""

import torch
from torch import Tensor


def movers(cell: Tensor, target: Tensor, size: int, rule: str) -> Tensor:
    """bool [B, A]: who gets from its `cell` to another `target`, on boards of `size` cells.

    Only agents that stay may share a cell. The time is linear in the agents: of each board's plane,
    just the cells that they touch are ever written or read.
    """
    corner = torch.arange(len(cell), device=cell.device)[:, None] * size
    here, there = (cell + corner).ravel(), (target + corner).ravel()
    agent = torch.arange(len(here), device=cell.device)
    plane = here.new_empty(len(cell) * size)
    # Who stands on an agent's target; itself if nobody does.
    ahead = plane.index_fill_(0, there, -1).index_copy_(0, here, agent).index_select(0, there)
    ahead = ahead.where(ahead >= 0, agent)
    if rule == "mapf":
        claims = plane.index_fill_(0, there, 0).index_add_(0, there, torch.ones_like(there))
        swaps = there.index_select(0, ahead) == here
        stuck = swaps | (claims.index_select(0, there) > 1)
    else:  # one at a time: a cell goes to the first who asks after its occupant's turn
        claim = agent.where(ahead <= agent, len(agent))
        first = plane.index_fill_(0, there, len(agent)).scatter_reduce_(0, there, claim, "amin")
        stuck = first.index_select(0, there) != agent
    stuck |= here == there
    # Whoever follows a stuck agent is stuck too. Each pass looks twice as far up the queue.
    while not torch.equal(more := stuck | stuck.index_select(0, ahead), stuck):
        stuck, ahead = more, ahead.index_select(0, ahead)
    return ~stuck.view_as(cell)
