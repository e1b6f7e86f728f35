"""TorchRL's PettingZoo wrapper, with a masked actor and its PPO loss."""

import pytest
import torch

from tests.trainers.support import assert_all_moved, make, weights

pytest.importorskip("torchrl")

from tensordict.nn import TensorDictModule
from torchrl.envs import PettingZooWrapper, check_env_specs
from torchrl.modules import MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss


def wrapped(name, face):
    env = make(name, face, on_illegal="raise")
    groups = {"agents": env.possible_agents}
    return PettingZooWrapper(env, group_map=groups, categorical_actions=True, use_mask=True, seed=0)


@pytest.mark.parametrize("face", ["aec", "parallel"])
@pytest.mark.parametrize("name", ["CVRP", "Grid", "GraphColoring"])
def test_the_specs_hold_and_random_play_is_legal(name, face):
    check_env_specs(wrapped(name, face))


@pytest.mark.parametrize("face", ["aec", "parallel"])
def test_ppo_updates_a_masked_policy(face):
    torch.manual_seed(0)
    env, seen = wrapped("CVRP", face), ("agents", "observation")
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
