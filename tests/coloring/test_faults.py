"""Faults found in Jumanji's GraphColoring, or reported against it."""

import subprocess
import sys
from itertools import permutations

import gymnasium as gym
import numpy as np
import pytest

from orzoo import InputError
from orzoo.coloring import check
from tests.coloring.support import TRIANGLE, finish, first_fit, make

ID = "orzoo/GraphColoring-v0"


def triangle(**options):
    env = gym.make(ID, instance=TRIANGLE, **options)
    env.reset(seed=0)
    return env


def test_the_mask_knows_the_move_just_made():
    assert triangle().step(0)[4]["action_mask"].tolist() == [0, 1, 1]
    batch = make(200, instance=TRIANGLE)
    finish(batch)
    assert set(map(tuple, batch.solution())) == set(permutations(range(3)))


def test_the_lowest_allowed_colour_is_always_proper():
    batch = make(1000)
    finish(batch, first_fit)
    assert all(check(batch.instance(row), batch.solution(row)).feasible for row in range(1000))


@pytest.mark.parametrize("action", [99, 3, -1])
def test_an_action_outside_the_space_is_refused(action):
    env = triangle()
    with pytest.raises(InputError, match=f"action {action} is out of range"):
        env.step(action)
    assert env.unwrapped.solution() == [-1, -1, -1]


def test_info_tells_an_illegal_move_from_the_worst_colouring():
    ends = []
    for actions in ([0, 1, 2], [0, 1, 1], [0, 0]):
        env = triangle()
        _, reward, terminated, _, info = [env.step(action) for action in actions][-1]
        assert (reward, terminated) == (-3, True)
        ends.append((info["valid"], info["illegal_action"], env.unwrapped.solution()))
    assert ends == [(True, False, [0, 1, 2]), (False, True, [0, 1, -1]), (False, True, [0, -1, -1])]


@pytest.mark.parametrize("actions", [[0, 1, 2], [0, 0]])
def test_a_finished_episode_pays_nothing_more(actions):
    env = triangle()
    last = [env.step(action) for action in actions][-1]
    for action in range(3):
        seen, reward, terminated, _, _ = env.step(action)
        assert (reward, terminated) == (0, True)
        assert np.array_equal(seen, last[0])


def test_the_harder_setting_leaves_room_above_dsatur():
    means = {}
    for policy, effort in (("greedy", {}), ("expert", {"iterations": 2000})):
        batch = make(3, num_nodes=125, edge_probability=0.5)
        finish(batch, policy, **effort)
        means[policy] = batch.metrics()["num_colors"].mean()
    assert means["expert"] <= means["greedy"] - 2


def test_terminated_is_set_at_the_last_node_only():
    env = triangle()
    ends = [env.step(action)[2:4] for action in range(3)]
    assert ends == [(False, False), (False, False), (True, False)]


@pytest.mark.parametrize(
    ("options", "actions", "valid"),
    [
        ({"instance": [[0, 1], [1, 0]]}, [0, 1], True),
        ({"instance": TRIANGLE, "simultaneous": True}, [[0, 0, 0], [0, 1, 1]], False),
    ],
    ids=["ended", "cut short"],
)
def test_autoreset_keeps_the_last_observation(options, actions, valid):
    single = gym.make(ID, max_cycles=2, **options)
    several = gym.make_vec(ID, 2, autoreset_mode="SameStep", max_cycles=2, **options)
    single.reset(seed=0)
    first, _ = several.reset(seed=0)
    for action in actions:
        last = single.step(action)[0]
        seen, _, terminated, truncated, info = several.step([action, action])
    assert (terminated.tolist(), truncated.tolist()) == ([True] * 2, [not valid] * 2)
    assert np.array_equal(info["final_obs"][0], last)
    assert np.array_equal(seen, first)
    assert info["final_info"]["num_colors"].tolist() == [2, 2]
    assert info["final_info"]["valid"].tolist() == [valid] * 2
    assert info["num_colors"].tolist() == [0, 0]


def test_playing_loads_neither_pygame_nor_networkx():
    code = (
        f"import sys, gymnasium, orzoo; env = gymnasium.make('{ID}'); env.reset(); env.step(0); "
        "print({'pygame', 'networkx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
