import importlib
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import orzoo
from orzoo import InputError, maenvs
from orzoo.maenvs import cvrp, cvrpstw, cvrptw, hcvrp, mdvrptw
from tests.maenvs.support import SMALL, follow, line, make, play
from tests.routing.playing import without_waiting

SELECTORS = {
    "sequential": cvrptw.AgentSelector,
    "smallest_time": cvrptw.SmallestTimeAgentSelector,
    "random": cvrptw.RandomSelector,
    "round_robin": cvrptw.RoundRobin,
}


@pytest.mark.parametrize(("place", "name"), list(enumerate(maenvs.__all__)))
def test_an_episode_is_the_batchs_of_the_same_seed(place, name):
    module = importlib.import_module(f"orzoo.maenvs.{name}")
    selector, sparse = list(SELECTORS)[place % 4], place % 3 == 0
    rew = module.SparseReward() if sparse else module.DenseReward()
    env = make(module, sel=SELECTORS[selector](), rew=rew, seed=7)
    options = {"num_nodes": 9, "num_agents": 2, "force_visit": place % 3 == 1}
    reward, wait = "sparse" if sparse else "dense", without_waiting(name.upper())
    batch = orzoo.make_batch(name, 5, selector=selector, reward=reward, **options, **wait)
    td, step = env.reset(**options), batch.reset(seed=7)
    while not step.done.all():
        td, step = env.step(env.sample_action(td)), batch.step(batch.sample_action())
        assert_close(td["observations"].to_dict(), step.observation)
        assert_close((td["reward"] + td["penalty"])[:, 0], step.reward)
        assert_close(td["penalty"][:, 0], step.info["penalty"])
        assert_close((td["cur_agent_idx"][:, 0], td["done"]), (step.agent, step.done))
    assert_close(env.td_state["cur_agent", "action_mask"], step.action_mask)
    env.check_solution_validity()
    for solution, routes in zip(module.get_solution(env), batch.solution(), strict=True):
        for vehicle, route in enumerate(routes):
            stops = [node for tour in solution["tours"][vehicle] for node in tour[1:]]
            assert stops[:-1] == route


def test_shapes_and_types_are_the_quickstarts():
    def form(td):
        return {key: (tuple(value.shape[1:]), value.dtype) for key, value in td.items(True, True)}

    env = make()
    td = env.reset(batch_size=8, num_agents=4, num_nodes=16)
    seen = {
        "action_mask": ((16,), torch.bool),
        "agents_mask": ((4,), torch.bool),
        "agent_obs": ((6,), torch.float32),
        "global_obs": ((2,), torch.float32),
        "node_dynamic_obs": ((16, 8), torch.float32),
        "other_agents_obs": ((4, 8), torch.float32),
    }
    assert form(env.observe()) == seen
    seen["node_static_obs"] = ((16, 7), torch.float32)
    first = {
        "agent_step": ((1,), torch.int32),
        "done": ((), torch.bool),
        **dict.fromkeys(("cur_agent_idx", "cur_node_idx"), ((1,), torch.int64)),
        **dict.fromkeys(("reward", "penalty"), ((), torch.float32)),
        **{("observations", key): value for key, value in seen.items()},
    }
    assert (td.batch_size, form(td)) == ((8,), first)
    steps = play(env, td)
    assert form(td) == first | {
        "action": ((1,), torch.int64),
        "is_last_step": ((), torch.bool),
        **dict.fromkeys(("reward", "penalty"), ((1,), torch.float32)),
    }
    assert env.env_nsteps == len(steps)
    assert (sum(step["is_last_step"].int() for step in steps) == 1).all()


def test_a_hand_worked_episode_and_its_state():
    env = make(cvrp)
    td = env.reset(instance_dict=line([1, 3, 4], demands=[0, 2, 3, 6], capacity=[10]))
    td = follow(env, td, [1, 2])
    assert (td["reward"], td["agent_step"], td["cur_node_idx"]) == (-2, 2, 2)
    state = env.td_state[0]
    own = {key: state["cur_agent", key].item() for key in ("cur_load", "cur_ttime", "cum_ttime")}
    assert own == {"cur_load": 5, "cur_ttime": 2, "cum_ttime": 3}
    assert state["nodes", "cur_demands"].tolist() == [0, 0, 0, 6]
    assert state["agents", "feasible_nodes"].tolist() == [[1, 0, 0, 0], [1, 0, 0, 1]]
    assert state["agents", "visited_nodes"].tolist() == [[0, 1, 1, 0], [0, 0, 0, 0]]
    td = follow(env, td, [0, 0])
    assert (td["reward"], td["penalty"], td["done"]) == (0, -40, True)
    assert cvrp.get_solution(env, 0) == {
        "depot": 0,
        "depots": [0],
        "tours": {0: [[0, 1, 2, 0]], 1: []},
        "edges": {0: [(0, 1), (1, 2), (2, 0)], 1: []},
        "agent_depot": {0: 0, 1: 0},
        "depot_agents": {0: [0, 1]},
    }
    assert cvrp.get_solution(env, 0, False, False)["tours"] == {0: [[1, 2]], 1: [[]]}


@pytest.mark.parametrize(
    ("instance", "tours", "earned"),
    [
        (line([2], 1, demands=[0, 1], capacity=[1]), {0: [[0, 1, 0]]}, -4),
        (line([0, 0], demands=[0, 1, 1], capacity=[1]), {0: [[0, 2, 0]], 1: [[0, 1, 0]]}, 0),
        (line([2], demands=[0, 3], capacity=[1]), {0: [], 1: []}, -20),
    ],
    ids=["one customer and one vehicle", "equal coordinates", "none servable"],
)
def test_a_degenerate_instance_is_played_to_its_end(instance, tours, earned):
    env = make(cvrp, rew=cvrp.SparseReward())
    td = env.reset(instance_dict=instance)
    while not td["done"].all():
        td = follow(env, td, [td["observations", "action_mask"][0].nonzero().max().item()])
        assert all(value.isfinite().all() for value in td.values(True, True))
    assert (cvrp.get_solution(env, 0)["tours"], td["reward"] + td["penalty"]) == (tours, earned)
    env.check_solution_validity()


def test_each_trip_is_a_tour_and_each_depot_has_its_vehicles():
    env = make(hcvrp)
    follow(
        env, env.reset(instance_dict=line([1, 2], 1, demands=[0, 5, 5], capacity=[5])), [1, 0, 2]
    )
    assert hcvrp.get_solution(env, 0)["tours"] == {0: [[0, 1, 0], [0, 2, 0]]}
    env = make(mdvrptw)
    env.reset(num_depots=2, **SMALL)
    solution = mdvrptw.get_solution(env, 4)
    assert (solution["depot"], solution["depot_agents"]) == (None, {0: [0, 2, 4], 1: [1, 3, 5]})


def test_a_rules_option_and_the_start_time_count():
    instance = line([1], tw_low=[0, 0], tw_high=[20, 2], start_time=1.5)
    env = make(cvrpstw, late_weight=4)
    assert follow(env, env.reset(instance_dict=instance), [1])["penalty"] == -2


def test_the_checker_judges_td_state():
    env = make(cvrp)
    follow(env, env.reset(instance_dict=line([1, 2], demands=[0, 6, 6], capacity=[10])), [1, 0, 0])
    env.check_solution_validity()
    env.td_state["solution"].update({"actions": [[1, 2, 0]], "agents": [[0, 0, 0]]})
    with pytest.raises(AssertionError, match=r"row 0, route 1.*capacity"):
        env.check_solution_validity()


def test_writing_to_what_is_handed_out_changes_no_episode():
    instance = cvrptw.InstanceGenerator(batch_size=3, seed=1).sample_instance(**SMALL)
    env, other = make(), make()
    expected = play(other, other.reset(instance_dict=instance))
    td = env.reset(instance_dict=instance)
    assert "done" not in instance["data"]
    for wanted in expected:
        for handed in (
            env.td_state,
            instance["data"],
            td.exclude(("observations", "node_static_obs")),
        ):
            handed.zero_()
        assert (env.step(env.sample_action(td)) == wanted).all()


def test_seeds_repeat_and_leave_global_generators_alone():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    def draw(env, **options):
        actions = env.sample_action(env.reset(**options))["action"]
        return actions.tolist(), env.td_state["coords"].tolist()

    before, one, _ = states(), make(seed=1), make(seed=2)
    first, second = draw(one), draw(one)
    assert first == draw(make(seed=1)) == draw(one, seed=1)
    assert first[0] != second[0]
    assert first[1] != second[1]
    assert draw(make(seed=None)) != draw(make(seed=None))
    own = make(gen=cvrptw.InstanceGenerator(batch_size=5, seed=1), seed=None)
    assert draw(own)[1] == first[1]
    assert states() == before


def test_a_pickle_continues_identically():
    env = make(sel=cvrptw.RandomSelector())
    td = env.step(env.sample_action(env.reset(**SMALL)))
    copy = pickle.loads(pickle.dumps(env))
    assert (torch.stack(play(copy, td.clone())) == torch.stack(play(env, td))).all()


def test_a_refused_action_leaves_the_episode_as_it_was():
    env = make(cvrp)
    with pytest.raises(RuntimeError, match="reset"):
        env.observe()
    td = env.reset(instance_dict=line([1, 2]))
    with pytest.raises(InputError, match="sample_action"):
        env.step(td)
    follow(env, td, [1])
    for node, message in ((1, "illegal"), (3, "out of range")):
        with pytest.raises(InputError, match=message):
            follow(env, td, [node])
    assert follow(env, td, [2])["reward"] == -1
    assert env.td_state["solution", "actions"].tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_node": 9}, "did you mean 'num_nodes'"),
        ({"service_times": 1}, "unknown CVRP generator option"),
        ({"sample_type": "saved"}, "needs an instance_name"),
        ({"sample_type": "augment", "n_augment": 2}, "does not divide"),
        ({"batch_size": [2, 3]}, "batch_size must be"),
        ({"batch_size": 10**9}, "over the limit of 10,000,000"),
        ({"instance_dict": line([1], num_agents=10**9)}, "vehicles is over the limit"),
        ({"instance_name": "test/servs_100_agents_25/0", "batch_size": 10**7}, "GiB of memory"),
        ({"instance_dict": {"num_agents": 1}}, "an instance is a dict"),
        ({"instance_dict": line([1], demands=[0, 1, 2])}, r"demands has shape \[1, 3\]"),
        ({"instance_dict": line([1], demands=[0, torch.nan])}, "NaN"),
        ({"instance_dict": line([1], depot_idx=[1])}, "first nodes"),
        ({"instance_dict": line([1], end_time=3)}, "horizon, which CVRP would ignore"),
        ({"instance_dict": line([1]) | {"n_digits": 3}}, "unknown n_digits"),
    ],
)
def test_bad_input_is_refused_by_name(options, message, monkeypatch):
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": 2**20}.get)
    with pytest.raises(InputError, match=message):
        make(cvrp).reset(**options)


def test_the_extra_is_needed_only_here():
    code = """
import sys, orzoo
assert not {"tensordict", "matplotlib"} & sys.modules.keys()
sys.modules["tensordict"] = None
try:
    import orzoo.maenvs.cvrptw
except orzoo.MissingExtra as error:
    print(error)
"""
    said = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert said == 'tensordict is not installed; run: pip install "orzoo[maenvs]"\n'
