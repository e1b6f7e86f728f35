"""What users of the ecosystem rely on, beyond the contract."""

import subprocess
import sys
import warnings
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import supersuit

from orzoo import InputError
from orzoo.envs import cvrp_v0, cvrptw_v0
from tests.test_runner import TWO

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # about PettingZoo's own example environments
    from pettingzoo.test import max_cycles_test


def test_playing_loads_no_renderer_solver_or_compiler():
    code = """
import sys, gymnasium
env = gymnasium.make("orzoo:orzoo/CVRPTW-v0")
env.reset(seed=0), env.step(1)
print(sorted({"pygame", "pyvrp", "ortools", "tensordict", "torch._inductor"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_each_vehicle_is_paid_for_its_own_route():
    env, actions = cvrp_v0.env(instance=TWO), iter([1, 0, 2, 0])
    env.reset()
    earned = dict.fromkeys(env.agents, 0)
    for agent in env.agent_iter():
        _, reward, terminated, _, _ = env.last()
        earned[agent] += reward
        env.step(None if terminated else next(actions))
    assert earned == {"vehicle_0": -10, "vehicle_1": -2}


def test_a_shared_reward_pays_every_agent_the_teams():
    env = cvrp_v0.parallel_env(instance=TWO, shared_reward=True)
    env.reset()
    assert env.step({"vehicle_0": 1, "vehicle_1": 2})[1] == {"vehicle_0": -6, "vehicle_1": -6}


def test_a_conflict_is_flagged_and_never_raised():
    env = cvrp_v0.parallel_env(instance=TWO, on_illegal="raise")
    env.reset()
    _, rewards, _, _, infos = env.step({"vehicle_0": 1, "vehicle_1": 1})
    assert rewards == {"vehicle_0": -5, "vehicle_1": 0}
    assert [(info["conflict"], info["illegal_action"]) for info in infos.values()] == [
        (False, False),
        (True, False),
    ]


@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        ({"vehicle_0": 1}, "vehicle_1 is to act, but has no action"),
        ({"vehicle_0": 1, "vehicle_1": 3}, "action 3 of vehicle_1 is out of range"),
        ({"vehicle_0": 1, "vehicle_1": 0.5}, "vehicle_1 gave 0.5"),
        ({"vehicle_0": 1, "vehicle_1": 0, "vehicle_2": 0}, "unknown agent 'vehicle_2'"),
    ],
)
def test_bad_joint_actions_are_refused(actions, cause):
    env = cvrp_v0.parallel_env(instance=TWO)
    env.reset()
    with pytest.raises(InputError, match=cause):
        env.step(actions)


def test_max_cycles_counts_decisions_per_agent():
    def seeded(make):
        def factory(**options):
            env = make(num_nodes=201, num_agents=3, capacity=500, **options)
            for number, agent in enumerate(env.possible_agents):
                env.action_space(agent).seed(number)
            return env

        return factory

    max_cycles_test(
        SimpleNamespace(env=seeded(cvrp_v0.env), parallel_env=seeded(cvrp_v0.parallel_env))
    )


def test_a_flat_observation_splits_into_the_named_one():
    flat, named = (gym.make("orzoo/CVRPTW-v0", observation=kind) for kind in ("flat", "dict"))
    fields = flat.unwrapped.unflatten(flat.reset(seed=3)[0])
    np.testing.assert_equal(fields, named.reset(seed=3)[0])
    assert (flat.observation_space.low < flat.observation_space.high).all()
    assert flat.observation_space.is_bounded()


def test_writing_to_what_an_api_returns_changes_nothing():
    for kind in ("flat", "dict"):
        env = gym.make("orzoo/CVRP-v0", instance=TWO, observation=kind)
        observation, info = env.reset(seed=0)
        expected = gym.make("orzoo/CVRP-v0", instance=TWO, observation=kind).reset(seed=0)
        for array in (
            info["action_mask"],
            *(observation.values() if kind == "dict" else [observation]),
        ):
            array.fill(0)
        assert not env.step(1)[4]["illegal_action"]
        np.testing.assert_equal(env.reset(seed=0), expected)


def test_supersuit_keeps_the_mask_and_ends_all_rows_together():
    options = {"num_nodes": 41, "num_agents": 3, "max_cycles": 4}
    bare = cvrp_v0.parallel_env(**options, capacity=500)
    wrapped = cvrp_v0.parallel_env(**options, capacity=500)
    for wrap in (
        supersuit.pad_observations_v0,
        supersuit.normalize_obs_v0,
        supersuit.frame_stack_v2,
    ):
        wrapped = wrap(wrapped)
    bare.reset(seed=0), wrapped.reset(seed=0)
    for turn in range(4):
        actions = {agent: 1 + 3 * turn + k for k, agent in enumerate(bare.agents)}
        np.testing.assert_equal(wrapped.step(actions)[4], bare.step(actions)[4])

    rows = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(bare), 2)
    rows.reset(seed=0)
    truncated = [rows.step(1 + 3 * turn + np.arange(6) % 3)[3].tolist() for turn in range(4)]
    assert truncated == [[0] * 6] * 3 + [[1] * 6]


def test_supersuits_copies_of_a_seeded_environment_play_different_instances():
    env = cvrp_v0.parallel_env(num_nodes=6, num_agents=1)
    env.reset(seed=0)
    rows = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(env), 8)
    assert len(np.unique(rows.reset()[0], axis=0)) == 8


def test_gymnasiums_vector_wrappers_see_whole_episodes():
    envs = gym.make_vec("orzoo/CVRP-v0", 2, instance=TWO)
    envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    envs.reset(seed=0)
    for action in (1, 0, 2, 0, 2, 1, 0, 2, 0):  # the fifth is ignored: that step resets
        info = envs.step(np.full(2, action))[4]
    assert (info["episode"]["r"].tolist(), info["episode"]["l"].tolist()) == ([-12, -12], [4, 4])


def test_the_aec_api_wants_a_reset_first():
    with pytest.raises(AssertionError, match=r"reset\(\) needs to be called"):
        cvrptw_v0.env().step(0)
    with pytest.raises(RuntimeError, match=r"call reset\(\) first"):
        cvrptw_v0.raw_env().step(0)


def test_an_illegal_action_in_a_round_is_raised_to_the_agent_that_chose_it():
    env = cvrp_v0.env(instance=TWO, simultaneous=True, on_illegal="raise")
    env.reset(seed=0)
    env.step(1), env.step(2)
    with pytest.raises(InputError, match="action 2 is illegal for vehicle_0"):
        env.step(2)
    env.step(0), env.step(0)
    assert env.unwrapped.solution() == [[1], [2]]


def test_the_penalty_can_be_changed_on_an_api():
    env = gym.make("orzoo/CVRP-v0", instance=TWO)
    env.reset(seed=0), env.step(1)
    env.unwrapped.illegal_penalty = 3
    assert env.step(1)[1] == -3


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
@pytest.mark.parametrize("option", [{"autoreset": True}, {"batch_size": 4}])
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_an_api_refuses_what_only_a_batch_takes(make, option):
    with pytest.raises(InputError, match=r"is for orzoo\.make_batch"):
        make("orzoo/CVRP-v0", **option)


def test_a_vector_takes_an_array_of_seeds():
    envs = gym.make_vec("orzoo/CVRP-v0", 2)
    assert np.array_equal(envs.reset(seed=np.array([4, 5]))[0], envs.reset(seed=4)[0])


def test_parallel_actions_must_be_named():
    env = cvrp_v0.parallel_env(instance=TWO)
    env.reset(seed=0)
    with pytest.raises(InputError, match="dict from agents to actions"):
        env.step([1, 2])
