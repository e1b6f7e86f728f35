"""TorchRL's wrappers, with a masked actor and its PPO loss."""

import copy
import pickle

import gymnasium as gym
import pytest
import torch

from tests.contract.support import slowly, small
from tests.trainers.support import assert_all_moved, make, weights

pytest.importorskip("torchrl")

from tensordict.nn import TensorDictModule
from torchrl.envs import GymWrapper, PettingZooWrapper, check_env_specs
from torchrl.modules import MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss


def wrapped(name, api, **options):
    env = make(name, api, on_illegal="raise", **options)
    groups = {"agents": env.possible_agents}
    return PettingZooWrapper(env, group_map=groups, categorical_actions=True, use_mask=True, seed=0)


@pytest.mark.parametrize("api", ["aec", "parallel"])
@pytest.mark.parametrize("name", ["CVRP", "Grid", "GraphColoring"])
@pytest.mark.parametrize("observation", ["flat", "dict"])
def test_the_specs_hold_and_random_play_is_legal(name, api, observation):
    check_env_specs(wrapped(name, api, observation=observation))


def test_beside_a_dict_the_info_and_its_copies_keep_the_mask():
    info = make("CVRP", "parallel", observation="dict").reset(seed=0)[1]["vehicle_0"]
    copied = copy.deepcopy(info)
    for one in (dict(info.items()), copied, {**copied}, pickle.loads(pickle.dumps(copied))):
        assert one["action_mask"].tolist() == [1] * 13


@slowly(["CVRP", "Grid", "GraphColoring"], quick=["CVRP"])
@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
@pytest.mark.parametrize("observation", ["flat", "dict"])
def test_it_rolls_out_a_vector_environment(name, mode, observation):
    options = small(name, max_cycles=1, observation=observation, on_illegal="penalize")
    envs = gym.make_vec(f"orzoo/{name}-v0", 2, autoreset_mode=mode, **options)
    data = GymWrapper(envs, categorical_action_encoding=True).rollout(12, break_when_any_done=False)
    assert tuple(data.batch_size) == (2, 12)
    assert data["next", "done"].any()


@pytest.mark.parametrize("api", ["aec", "parallel"])
def test_ppo_updates_a_masked_policy(api):
    torch.manual_seed(0)
    env, seen = wrapped("CVRP", api), ("agents", "observation")
    size = env.observation_spec[seen].shape[-1]
    actor = ProbabilisticActor(
        TensorDictModule(torch.nn.Linear(size, 13), [seen], [("agents", "logits")]),
        in_keys={"logits": ("agents", "logits"), "mask": ("agents", "action_mask")},
        out_keys=[env.action_key],
        distribution_class=MaskedCategorical,
        return_log_prob=True,
    )
    critic = TensorDictModule(torch.nn.Linear(size, 1), [seen], [("agents", "value")])
    loss = ClipPPOLoss(actor, critic)
    ends = {name: ("agents", name) for name in ("done", "terminated", "value")}
    loss.set_keys(reward=env.reward_key, action=env.action_key, **ends)
    before, optimizer = weights(actor), torch.optim.Adam(loss.parameters())
    with torch.no_grad():
        data = env.rollout(40, actor, break_when_any_done=False)
    terms = loss(data)
    (terms["loss_objective"] + terms["loss_critic"]).backward()
    optimizer.step()
    assert data["next", "done"].any()
    assert not data["agents", "action_mask"].all()
    assert not data["next", "agents", "info", "illegal_action"].any()
    assert_all_moved(before, weights(actor))
