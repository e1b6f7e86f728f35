"""The rules, on cases worked out by hand and as properties."""

from itertools import product

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from orzoo import InputError
from orzoo.coloring import Graph, check
from orzoo.envs import graph_coloring_v0
from tests.coloring.support import PATH, TRIANGLE, finish, first_fit, graphs, make, orders, seeds
from tests.contract.support import assert_same, total


def test_the_default_game_shows_jumanjis_observation():
    env = gym.make("orzoo/GraphColoring-v0", observation="dict")
    seen, info = env.reset(seed=0)
    assert {name: (value.shape, value.dtype.name) for name, value in seen.items()} == {
        "adj_matrix": ((20, 20), "int8"),
        "colors": ((20,), "int32"),
        "action_mask": ((20,), "int8"),
        "current_node_index": ((), "int64"),  # a Discrete
    }
    assert env.action_space == gym.spaces.Discrete(20)
    assert seen["colors"].tolist() == [-1] * 20
    for node in range(20):
        assert seen["current_node_index"] == info["agent"] == node
        seen, reward, terminated, _, info = env.step(node)
        assert (reward, terminated) == ((-20, True) if node == 19 else (0, False))
        assert (info["num_colors"], info["valid"]) == (node + 1, terminated)
    assert (seen["current_node_index"], seen["colors"].tolist()) == (0, list(range(20)))


def test_distinct_colours_count_and_not_the_highest():
    batch = make(instance=PATH, reward="dense", shared_reward=False)
    batch.reset(0)
    shares = [batch.step([color]).agent_rewards[0].tolist() for color in (3, 1, 3, 1)]
    assert shares == [[-1, 0, 0, 0], [0, -1, 0, 0], [0] * 4, [0] * 4]
    assert batch.results() == [{"num_colors": 2, "valid": True, "uncolored": 0}]


@given(graphs(), orders, st.booleans(), seeds)
def test_masks_are_exact_and_play_inside_them_is_proper(graph, order, simultaneous, seed):
    batch = make(3, instance=graph, order=order, simultaneous=simultaneous, view="global")
    steps, size = finish(batch, seed=seed), graph.num_nodes
    assert len(steps) <= size + 1
    for step in steps:
        for row, node in zip(*np.nonzero(acting(step, size)), strict=True):
            at = (row, node) if simultaneous else row
            taken = set(step.observation["colors"][at].numpy()[graph.adj_matrix[node]])
            assert step.action_mask[at].tolist() == [c not in taken for c in range(size)]
    for row, colors in enumerate(batch.solution()):
        report = check(graph, colors)
        assert report.feasible
        assert total(steps)[row] == -report.num_colors


def acting(step, size):
    if step.agent.ndim == 2:
        return step.agent.numpy()
    return np.eye(size, dtype=bool)[step.agent.numpy()] & ~step.done.numpy()[:, None]


@given(graphs(4), orders, st.booleans())
def test_exactly_the_proper_colourings_can_be_played(graph, order, simultaneous):
    every = torch.tensor(list(product(range(graph.num_nodes), repeat=graph.num_nodes)))
    batch = make(len(every), instance=graph, order=order, simultaneous=simultaneous)
    finish(batch, lambda step: every if simultaneous else every.gather(1, step.agent[:, None]))
    proper = [check(graph, colors).feasible for colors in every]
    assert batch.last.info["valid"].tolist() == proper
    assert torch.tensor(batch.solution())[proper].equal(every[proper])


def first(graph, order, colors, nodes):
    def rank(node):
        around = np.flatnonzero(graph.adj_matrix[node])
        saturation = len({colors[other] for other in around} - {-1})
        keys = {"index": (), "degree": (len(around),), "saturation": (saturation, len(around))}
        return *keys[order], -node

    return max(nodes, key=rank)


@example(
    Graph(~np.eye(70, dtype=bool) & (np.add.outer(*[np.arange(70)] * 2) % 7 > 1)), "saturation", 0
)
@given(graphs(), orders, seeds)
def test_nodes_come_in_the_stated_order(graph, order, seed):
    for step in finish(make(instance=graph, order=order), seed=seed)[:-1]:
        colors = step.observation["colors"][0].tolist()
        pending = [node for node, color in enumerate(colors) if color < 0]
        assert step.agent == first(graph, order, colors, pending)


def test_a_tie_is_lost_to_any_lower_neighbour_and_is_not_illegal():
    batch = make(instance=PATH, simultaneous=True, reward="dense", shared_reward=False)
    batch.reset(0)
    step = batch.step([[0, 0, 0, 1]])
    assert batch.solution(0) == [0, -1, -1, 1]  # node 2 loses to node 1, which loses too
    assert step.info["conflict"].tolist() == step.agent.tolist() == [[False, True, True, False]]
    assert not step.info["illegal_action"].any()
    assert step.agent_rewards.tolist() == [[-1, 0, 0, -1]]
    step = batch.step([[3, 1, 0, 3]])  # nodes 0 and 3 are not asked
    assert (batch.solution(0), step.reward, step.terminated) == ([0, 1, 0, 1], 0, True)


@given(graphs(), orders, seeds)
def test_the_order_decides_who_wins_a_tie(graph, order, seed):
    batch, rng = make(instance=graph, order=order, simultaneous=True), np.random.default_rng(seed)
    step = batch.reset(0)
    while not step.done:
        colors = batch.solution(0)
        pending = [node for node, color in enumerate(colors) if color < 0]
        offer = [rng.choice(np.flatnonzero(mask)[:2]) for mask in step.action_mask[0].numpy()]
        step = batch.step([offer])
        for node in pending:
            rivals = [v for v in pending if graph.adj_matrix[node, v] and offer[v] == offer[node]]
            wins = first(graph, order, colors, [node, *rivals]) == node
            assert batch.solution(0)[node] == (offer[node] if wins else -1)


@given(graphs(), orders, seeds)
def test_agents_by_turns_play_the_single_agent_game(graph, order, seed):
    single = gym.make("orzoo/GraphColoring-v0", instance=graph, order=order, observation="dict")
    team = graph_coloring_v0.env(instance=graph, order=order, observation="dict", view="global")
    (seen, info), rng = single.reset(seed=0), np.random.default_rng(seed)
    team.reset(seed=0)
    for _ in range(graph.num_nodes):
        assert team.agent_selection == f"node_{info['agent']}"
        np.testing.assert_equal(team.last()[0], seen)
        action = rng.choice(np.flatnonzero(seen["action_mask"]))
        team.step(action)
        seen, reward, _, _, info = single.step(action)
    assert team.unwrapped.solution() == single.unwrapped.solution()
    assert team.rewards == dict.fromkeys(team.possible_agents, reward)
    assert all(one["valid"] and one["num_colors"] == -reward for one in team.infos.values())


def test_an_agent_sees_only_its_neighbourhood_by_default():
    turns = graph_coloring_v0.env(instance=PATH, observation="dict")
    turns.reset(seed=0)
    turns.step(3)
    turns.step(1)
    together = graph_coloring_v0.parallel_env(instance=PATH, observation="dict")
    together.reset(seed=0)
    seen = together.step({"node_0": 3, "node_1": 1, "node_2": 1, "node_3": 1})[0]
    expected = {
        "action_mask": [1, 0, 1, 1],
        "node_index": 2,
        "neighbors": [0, 1, 0, 1],
        "neighbor_colors": [-1, 1, -1, -1],
        "colors_in_use": [0, 1, 0, 1],
    }
    for view in (turns.observe("node_2"), seen["node_2"]):
        assert {name: value.tolist() for name, value in view.items()} == expected
    assert turns.observe("node_1")["neighbor_colors"].tolist() == [3, -1, -1, -1]
    assert turns.state().tolist() == [*PATH.adj_matrix.ravel(), 3, 1, -1, -1, 0, 0, 1, 0]


@pytest.mark.parametrize("reward", ["dense", "sparse"])
def test_several_illegal_actions_at_once_still_cost_n(reward):
    batch = make(instance=TRIANGLE, simultaneous=True, reward=reward)
    batch.reset(0)
    steps = [batch.step([[0, 0, 0]]) for _ in range(2)]
    assert steps[1].info["illegal_action"].tolist() == [[False, True, True]]
    assert (total(steps), steps[1].terminated) == (-3, True)


@pytest.mark.parametrize("simultaneous", [False, True])
def test_a_penalised_node_tries_again_until_the_cap(simultaneous):
    batch = make(instance=TRIANGLE, simultaneous=simultaneous, on_illegal="penalize")
    steps = finish(batch, lambda step: torch.zeros_like(step.agent, dtype=torch.int64))
    illegal = sum(int(step.info["illegal_action"].sum()) for step in steps)
    assert illegal == (4 if simultaneous else 3)
    assert (total(steps), steps[-1].truncated) == (-3 - illegal, True)
    assert batch.results() == [{"num_colors": 1, "valid": False, "uncolored": 2}]


def test_the_default_cap_lets_the_slowest_legal_play_finish():
    steps = finish(make(num_nodes=9, edge_probability=1, simultaneous=True), first_fit)
    assert (len(steps), steps[-1].terminated, steps[-1].reward) == (10, True, -9)


def test_an_illegal_action_can_raise():
    batch = make(instance=TRIANGLE, on_illegal="raise")
    batch.reset(0)
    batch.step([0])
    with pytest.raises(InputError, match="action 0 is illegal for node_1"):
        batch.step([0])


@given(st.lists(graphs(8), min_size=2, max_size=4), orders, st.booleans())
def test_graphs_of_different_sizes_share_a_batch(several, order, simultaneous):
    options = {"order": order, "simultaneous": simultaneous}
    batch = make(len(several), instance=several, **options)
    earned = total(finish(batch, first_fit))
    for row, graph in enumerate(several):
        alone = make(instance=graph, **options)
        assert total(finish(alone, first_fit)) == earned[row]
        assert (alone.solution(0), alone.results()[0]) == (
            batch.solution(row),
            batch.results()[row],
        )
    batch.reset()
    assert batch.instance(0) is several[1]


def test_a_small_graph_in_a_large_batch_forfeits_its_own_size():
    batch = make(2, instance=[TRIANGLE, PATH])
    batch.reset(0)
    batch.step([0, 0])
    assert batch.step([0, 0]).reward.tolist() == [-3, -4]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "options",
    [
        {"order": "saturation", "num_nodes": 70, "view": "local"},
        {"order": "degree", "instance": [TRIANGLE, PATH], "reward": "dense"},
        {"order": "saturation", "simultaneous": True, "view": "global"},
    ],
    ids=["saturation", "degree", "together"],
)
def test_other_orders_and_views_compile(options):
    eager, built = (make(6, autoreset=True, compile=on, **options) for on in (False, True))
    assert_same(built.reset(0), eager.reset(0))
    for _ in range(100):
        action = eager.sample_action()
        assert_same(built.step(action), eager.step(action))
    assert built.compiled
