import numpy as np
from hypothesis import strategies as st

import orzoo
from orzoo.coloring import Graph

TRIANGLE = Graph.from_edges(3, [(0, 1), (1, 2), (0, 2)])
PATH = Graph.from_edges(4, [(0, 1), (1, 2), (2, 3)])

orders = st.sampled_from(["index", "degree", "saturation"])
seeds = st.integers(0, 2**32)


@st.composite
def graphs(draw, most=12):
    size, chance = draw(st.integers(1, most)), draw(st.sampled_from([0.5, 0.2, 0.8, 0, 1]))
    upper = np.triu(np.random.default_rng(draw(seeds)).random((size, size)) < chance, 1)
    return Graph(upper | upper.T)


def make(size=1, **options):
    return orzoo.make_batch("GraphColoring", size, **options)


def first_fit(step):
    return step.action_mask.byte().argmax(-1)


def finish(batch, policy="random", seed=0, **effort):
    """Every step of an episode. With `seed=None` it goes on from where the batch stands."""
    act = policy if callable(policy) else orzoo.make_policy(policy, batch, **effort)
    steps = [batch.last if seed is None else batch.reset(seed)]
    while not steps[-1].done.all():
        steps.append(batch.step(act(steps[-1])))
    return steps
