import pytest
import torch
from torch.testing import assert_close

import orzoo
from orzoo import InputError
from orzoo.maenvs import cvrp, cvrptw, dvrptw
from orzoo.routing import Rule
from tests.maenvs.support import SMALL, follow, line, make, play
from tests.routing.playing import without_waiting


class Anyone(cvrptw.AgentSelector):
    def __init__(self):
        self.random, self.chosen = torch.Generator().manual_seed(0), None

    def _next_agent(self):
        active = self.env.td_state["agents", "active_agents_mask"]
        self.chosen = (torch.rand(active.shape, generator=self.random) + active).argmax(1, True)
        return self.chosen


@pytest.mark.parametrize("module", [cvrptw, dvrptw])
def test_a_selectors_choice_gets_the_turn_with_its_mask_and_view(module):
    env = make(module, sel=Anyone())
    td = env.reset(force_visit=True, **SMALL)
    options = SMALL | without_waiting(env.problem)
    batch = orzoo.make_batch(env.env_name, 5, selector="policy", force_visit=True, **options)
    step, rows = batch.reset(seed=0), torch.arange(5)
    while not td["done"].all():
        agent, live = td["cur_agent_idx"], ~td["done"]
        assert_close(agent[live], env.agent_selector.chosen[live])
        assert_close(env.td_state["cur_agent_idx"], agent)
        masks = step.action_mask.view(5, 3, 13)
        assert_close(td["observations", "action_mask"], masks[rows, agent[:, 0]])
        turn = batch.state.rows.replace(current_vehicle=agent)
        view = batch.game.observer.observe(batch.state.instances, turn, agent)
        for key in ("node_dynamic_obs", "agent_obs", "other_agents_obs"):
            assert_close(td["observations", key], view[key])
        td = env.step(env.sample_action(td))
        step = batch.step(agent * 13 + td["action"])
        assert_close((td["reward"] + td["penalty"])[:, 0], step.reward)
    env.check_solution_validity()


def test_a_selector_may_not_choose_a_retired_vehicle():
    class Stuck(cvrp.AgentSelector):
        def _next_agent(self):
            return super()._next_agent() * 0

    env = make(cvrp, sel=Stuck())
    with pytest.raises(InputError, match="chose 0 in row 0"):
        follow(env, env.reset(instance_dict=line([1])), [0])


def test_a_reward_sees_the_vehicle_that_moved():
    class Late(cvrp.DenseReward):
        def get_reward(self, action):
            reward, penalty = super().get_reward(action)
            return reward, penalty - self.env.td_state["cur_agent", "cur_time"] * action

    env = make(cvrp, sel=cvrp.RoundRobin(), rew=Late())
    td = follow(env, env.reset(instance_dict=line([1, 3])), [2])
    assert (td["reward"], td["penalty"], td["cur_agent_idx"]) == (-3, -6, 1)
    assert env.td_state["cur_agent", "cur_time"] == 0


def test_pending_penalty_prices_the_unserved():
    env = make(cvrp, rew=cvrp.SparseReward())
    assert env.reward_evaluator.pending_penalty == -10
    env.reward_evaluator.pending_penalty = -2
    td = follow(env, env.reset(instance_dict=line([1, 3])), [1, 0, 0])
    assert (td["reward"], td["penalty"]) == (-2, -6)


def test_features_are_added_and_replaced_by_methods():
    class Mine(cvrptw.Observations):
        def __init__(self):
            super().__init__()
            self.feature_list["nodes_static"]["xy"] = {"feat": "xy", "norm": "min_max", "dim": 2}
            self.feature_list["nodes_dynamic"].insert(0, "wait")
            self.feature_list["other_agents"].append("one")
            self.feature_list["global"].append("served")

        def get_feat_xy(self):
            return self.env.td_state["coords"]

        def get_feat_wait(self):
            return self.get_feat_time2open_after_step_div_end_time().relu()

        def get_feat_agent_x_coordinate(self):
            return -super().get_feat_agent_x_coordinate()

        def get_feat_agents_one(self):
            return torch.ones(5, self.env.num_agents)

        def get_feat_global_served(self):
            return (~self.env.td_state["nodes", "active_nodes_mask"]).sum(1)

    env, usual = make(obs=Mine()), make()
    builder = env.obs_builder
    assert (builder.get_nodes_feat_dim(), builder.get_other_agents_feat_dim()) == (9 + 9, 9)
    assert (builder.get_agent_feat_dim(), builder.get_global_feat_dim()) == (6, 3)
    served = 0
    for mine, ours in zip(*(play(e, e.reset(**SMALL)) for e in (env, usual)), strict=True):
        served += mine["action"] > 0
        mine, ours = mine["observations"], ours["observations"]
        dynamic = ours["node_dynamic_obs"]
        assert_close(mine["node_dynamic_obs"], torch.cat([dynamic[..., 3:4].relu(), dynamic], 2))
        assert_close(mine["agent_obs"], ours["agent_obs"] * torch.tensor([-1, 1, 1, 1, 1, 1]))
        assert_close(mine["other_agents_obs"][..., -1], ours["agents_mask"].float())
        assert_close(mine["global_obs"][:, -1:], served.float())
    coords = env.td_state["coords"] - env.td_state["coords"].amin(1, True)
    assert_close(mine["node_static_obs"][..., -2:], coords / coords.amax(1, True))


def test_a_whole_group_and_the_whole_observation_can_be_overridden():
    class Mine(cvrptw.Observations):
        def compute_global_features(self):
            return super().compute_global_features() + 1

        def get_observations(self, is_reset=False):
            return super().get_observations(is_reset).set("rows", torch.arange(5))

    seen = make(obs=Mine({"global": ["frac_demands"]})).reset(**SMALL)["observations"]
    assert set(seen.keys()) == {"global_obs", "rows", "action_mask", "agents_mask"}
    assert seen["global_obs"].tolist() == [[2.0]] * 5


@pytest.mark.parametrize(
    ("group", "listed"),
    [("agent", "POSSIBLE_SELF_FEATURES"), ("other_agents", "POSSIBLE_AGENTS_FEATURES")],
)
def test_the_lists_that_the_quickstart_names_can_be_asked_for(group, listed):
    names = getattr(cvrptw.Observations, listed)
    seen = make(obs=cvrptw.Observations({group: names})).reset(**SMALL)["observations"]
    assert seen[f"{group}_obs"].shape[-1] == len(names) > 5


def test_a_wrong_feature_is_refused_by_name():
    class Mine(cvrptw.Observations):
        def get_feat_short(self):
            return torch.ones(5, 2)

    with pytest.raises(InputError, match="did you mean 'tw_low'"):
        make(obs=Mine({"nodes_static": ["tw_lo"]}))
    with pytest.raises(InputError, match=r"get_feat_short gave shape \[5, 2\], not \[5, 13\]"):
        make(obs=Mine({"nodes_dynamic": ["short"]})).reset(**SMALL)


@pytest.mark.parametrize("hook", ["sample_instance", "random_generate_instance"])
def test_a_generators_instances_are_the_ones_played(hook):
    def heavy(self, **options):
        instance = getattr(cvrp.InstanceGenerator, hook)(self, **options)
        instance["data"]["demands"][:, 1] = self.weight
        return instance | {"num_agents": 2, "data": instance["data"].set("mine", torch.ones(5))}

    gen = type("Heavy", (cvrp.InstanceGenerator,), {hook: heavy, "weight": 99})(batch_size=5)
    env = make(cvrp, gen=gen)
    seen = env.reset(**SMALL)["observations"]
    assert seen["action_mask"][:, :3].tolist() == [[True, False, True]] * 5
    assert (env.num_agents, env.td_state["mine"].sum()) == (2, 5)
    gen.weight = torch.tensor([1, 1, 1, -1, 1])
    with pytest.raises(InputError, match="row 3: node 1 has a negative demand"):
        env.reset(**SMALL)


def test_an_override_that_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match="extra_rules"):
        type("Mine", (cvrp.Environment,), {"_update_feasibility": print})
    with pytest.raises(TypeError, match="override sample_instance"):
        type("Mine", (cvrp.InstanceGenerator,), {"get_time_windows": print})


def test_an_extra_rule_joins_the_mask():
    class Near(Rule):
        def allows(self, move):
            return move.leg < 2

    td = make(cvrp, extra_rules=[Near()]).reset(instance_dict=line([1, 3]))
    assert td["observations", "action_mask"].tolist() == [[True, True, False]]
