"""`make_vec` beside Gymnasium's `SyncVectorEnv`, in what goes beyond reset and step."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from orzoo import InputError

ID, SMALL = "orzoo/CVRP-v0", {"num_nodes": 5, "num_agents": 2}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def pair(mode=AutoresetMode.NEXT_STEP, compile=False, **options):
    kwargs = {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": mode}}
    ours = gym.make_vec(ID, 3, autoreset_mode=mode, compile=compile, **SMALL | options)
    return ours, gym.make_vec(ID, 3, **kwargs, **SMALL | options)


def same(both, call):
    ours, theirs = map(call, both)
    for left, right in zip(ours[:-1], theirs[:-1], strict=True):
        np.testing.assert_allclose(left, right, atol=1e-5)
    return ours, theirs


@pytest.mark.parametrize("seed", [9, [4, 5, 6], [None, 5, 6], slow(None)])
@pytest.mark.parametrize("mask", [[True, False, True], slow([True] * 3), None])
def test_a_reset_seeds_just_the_rows_that_it_names(seed, mask):
    both = pair()
    same(both, lambda env: env.reset(seed=0))
    same(both, lambda env: env.step(np.ones(3, int)))
    same(both, lambda env: env.reset(seed=seed, options=mask and {"reset_mask": np.array(mask)}))
    assert both[0].get_attr("np_random_seed") == both[1].get_attr("np_random_seed")
    for _ in range(7):  # into further episodes
        same(both, lambda env: env.step(np.zeros(3, int)))


@pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.name)
@pytest.mark.parametrize(("limit", "compile"), [(3, False), slow(1, False), slow(3, True)])
def test_a_time_limit_truncates_without_a_charge(mode, limit, compile):
    both, cuts = pair(mode, compile, max_episode_steps=limit), 0
    both[0].action_space.seed(0)
    same(both, lambda env: env.reset(seed=0))
    for count in range(24):
        action = both[0].action_space.sample(both[0].action_masks())
        ours, theirs = same(both, lambda env, action=action: env.step(action))
        cuts += (ours[3] & ~ours[2]).sum()
        done = ours[2] | ours[3]
        for row in done.nonzero()[0] if mode is AutoresetMode.SAME_STEP else ():
            np.testing.assert_allclose(*(x[4]["final_obs"][row] for x in (ours, theirs)), atol=1e-5)
        chosen = done * (mode is AutoresetMode.DISABLED) | [count % 5 == 0, False, False]
        if chosen.any():
            same(both, lambda env, chosen=chosen: env.reset(options={"reset_mask": chosen}))
    assert cuts


def test_attributes_are_those_of_single_environments():
    ours, theirs = both = pair(render_mode="rgb_array")
    same(both, lambda env: env.reset(seed=0))
    for env in both:
        env.step(np.array([1, 2, 3]))
        env.set_attr("illegal_penalty", 4.0)
        env.set_attr("label", ["a", "b", "c"])
    names = ("max_cycles", "illegal_penalty", "render_mode", "action_space", "observation_space")
    for name in (*names, "label", "metrics", "solution"):
        assert ours.get_attr(name) == theirs.get_attr(name), name
    for name in ("action_masks", "render"):
        np.testing.assert_equal(ours.call(name), theirs.call(name))
    assert np.array_equal(ours.call("instance")[2].coords, theirs.call("instance")[2].coords)
    assert same(both, lambda env: env.step(np.array([1, 2, 3])))[0][1].tolist() == [-4] * 3
    with pytest.raises(AttributeError, match="colour"):
        ours.get_attr("colour")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda envs: envs.set_attr("max_cycles", [1, 2, 3]), "share max_cycles"),
        (lambda envs: envs.set_attr("label", [1, 2]), "2 values for 3"),
        (lambda envs: envs.reset(seed=[1, 2]), "2 seeds for 3"),
        (lambda envs: envs.reset(options={"reset_mask": [True]}), "has 3 flags"),
        (lambda envs: envs.action_space.sample(np.ones((2, 5))), r"shape \[3, 5\]"),
        (lambda envs: gym.make_vec(ID, 2, max_episode_steps=0), "max_episode_steps"),
    ],
)
def test_what_does_not_fit_the_rows_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call(gym.make_vec(ID, 3, **SMALL))


def test_rows_do_not_replay_one_another_in_a_long_list():
    instances = [{"coords": [[0, 0], [k, 0]], "num_vehicles": 1} for k in range(200)]
    envs, seen = gym.make_vec("orzoo/CVRP-v0", 8, instance=instances), set()
    for episode in range(10):
        envs.reset(seed=None if episode else 1)
        seen |= {one.coords[1, 0] for one in envs.call("instance")}
    assert len(seen) > 70
    assert len({row.np_random.random() for row in envs.get_attr("unwrapped")}) == 8
