"""The smallest and oddest graphs, with every policy and on every API."""

import gymnasium as gym
import pytest

from orzoo.envs import graph_coloring_v0
from tests.coloring.contract import assert_sound
from tests.coloring.support import finish, make

# Options, and the fewest colours.
CASES = {
    "one node": ({"num_nodes": 1}, 1),
    "one loop": ({"instance": [[1]]}, 1),
    "one edge": ({"instance": [[0, 1], [1, 0]]}, 2),
    "no edge": ({"num_nodes": 4, "edge_probability": 0}, 1),
    "every edge": ({"num_nodes": 4, "edge_probability": 1}, 4),
}
every_case = pytest.mark.parametrize(("options", "fewest"), CASES.values(), ids=CASES)


@every_case
@pytest.mark.parametrize("order", ["index", "degree", "saturation"])
@pytest.mark.parametrize("simultaneous", [False, True])
def test_every_policy(options, fewest, order, simultaneous):
    batch = make(order=order, simultaneous=simultaneous, **options)
    for policy in ("random", "greedy", "expert"):
        steps = finish(batch, policy)
        assert_sound(batch, 0)
        assert policy == "random" or steps[-1].reward == -fewest
    assert batch.render().std() > 0


@pytest.mark.exhaustive
@every_case
def test_compiled(options, fewest):
    batch = make(compile=True, **options)
    assert finish(batch, "greedy")[-1].reward == -fewest
    assert batch.compiled


@every_case
def test_first_fit_earns_the_same_on_every_api(options, fewest):
    paid = []
    for build in (gym.make, gym.make_vec):
        env, over = build("orzoo/GraphColoring-v0", **options), False
        _, info = env.reset(seed=0)
        while not over:
            _, reward, over, _, info = env.step(info["action_mask"].argmax(-1))
        paid.append(reward)
    parallel, aec = graph_coloring_v0.parallel_env(**options), graph_coloring_v0.env(**options)
    _, infos = parallel.reset(seed=0)
    while parallel.agents:
        lowest = {agent: info["action_mask"].argmax() for agent, info in infos.items()}
        _, rewards, _, _, infos = parallel.step(lowest)
    aec.reset(seed=0)
    while not aec.terminations["node_0"]:
        aec.step(aec.last()[4]["action_mask"].argmax())
    assert [*paid, rewards["node_0"], aec.last()[1]] == [-fewest] * 4
