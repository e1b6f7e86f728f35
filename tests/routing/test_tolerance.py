"""Limits that are met exactly, in float32 or on a clock with a distant origin."""

import json
import pickle

import numpy as np
import pytest
import torch

import orzoo
from orzoo.routing import Instance, Terms, check
from orzoo.routing.replay import replay
from orzoo.routing.solvers import plan
from tests.routing.playing import line, mask_after, outcome, start
from tests.support import DATA, needs_shared

NOW = 1_790_000_000


def full_vehicle(overload=1.0):
    demand = np.array([0] + [3 * overload] * 10, np.float32) / 30
    return line(*range(1, 11), demand=demand, capacity=1)


@pytest.mark.parametrize("saved", [False, True])
def test_float32_shares_fill_a_vehicle(saved):
    fields, route = full_vehicle(), list(range(1, 11))
    if saved:
        fields = json.loads(json.dumps(fields | {"demand": fields["demand"].tolist()}))
    assert check(Instance(**fields), [route]).feasible
    assert replay(start("CVRP", fields), [route]) is None
    assert outcome("CVRP", fields)["unserved"] == 0


def test_a_thousandth_too_much_does_not_fit():
    fields, route = full_vehicle(1.001), list(range(1, 11))
    assert [one.rule for one in check(Instance(**fields), [route]).violations] == ["capacity"]
    assert "forbids node 10" in replay(start("CVRP", fields), [route])
    assert outcome("CVRP", fields)["unserved"] == 1


def test_numbers_as_typed_are_held_to_the_letter():
    assert Instance(**line(1.5, demand=[0, 0.123456], capacity=10**9)).tolerance == 1e-9
    assert Instance(**full_vehicle()).tolerance == 1e-6
    heavy = line(1 / 3, demand=[0, 10**9 + 1], capacity=10**9)
    assert not check(Instance(**heavy), [[1]]).feasible
    assert mask_after("CVRP", heavy) == "10"


@pytest.mark.parametrize("scale", [np.float32(1) / 40, 0.45359237 / 7, 1e7 / 3])
def test_the_expert_plans_alike_in_any_unit_of_load(scale):
    batch = orzoo.make_batch("CVRP", num_nodes=31, capacity=40)
    batch.reset(seed=0)
    whole = batch.instance()
    loads = {k: getattr(whole, k).astype(np.float32) * scale for k in ("demand", "capacity")}
    assert plan(whole.replace(**loads), iterations=50) == plan(whole, iterations=50)


@needs_shared
@pytest.mark.parametrize("count", [50, pytest.param(1000, marks=pytest.mark.exhaustive)])
def test_published_solutions_pass_with_demands_as_float32_shares(count):
    folder = DATA / "research" / "mvmoe"
    drawn, solved = (
        pickle.loads((folder / f"{name}cvrp50_uniform.pkl").read_bytes()) for name in ("", "hgs_")
    )
    instances, tours = [], []
    for (depot, customers, demands, capacity), (_, tour) in zip(
        drawn[:count], solved, strict=False
    ):
        demand = np.array([0, *demands], np.float32) / np.float32(capacity)
        coords = np.vstack([depot, customers]).astype(np.float32)
        instances.append(Instance(coords, demand=demand, capacity=1))
        trips = np.split(tour, np.flatnonzero(np.array(tour) == 0))
        assert check(instances[-1], [trip[trip > 0].tolist() for trip in trips]).feasible
        tours.append(torch.tensor(tour))
    batch = start("CVRP", instances, count, on_illegal="raise", features={})
    for action in torch.nn.utils.rnn.pad_sequence(tours):
        batch.step(action)
    assert len(tours) == count
    assert not batch.state.pending.any()


def day(origin, depot=(0, 28_800), late=0):
    windows = np.array([depot, [600, 1500], [2400, 3300], [2823 - late] * 2]) + origin
    coords = [[0, 0], [303, 0], [303, 404], [0, 404]]
    return Instance(coords, time_window=windows, service_time=120, num_vehicles=1)


@pytest.mark.parametrize("origin", [0, NOW, NOW * 1000])
def test_a_stop_may_be_on_the_dot_but_not_a_second_late(origin):
    assert check(day(origin), [[1, 2, 3]]).feasible
    assert mask_after("CVRPTW", day(origin), 1, 2) == "1001"
    assert outcome("CVRPTW", day(origin))["distance"] == 1414
    (late,) = check(day(origin, late=1), [[1, 2, 3]]).violations
    assert (late.rule, late.node) == ("time_window", 3)
    assert mask_after("CVRPTW", day(origin, late=1), 1, 2) == "1000"


def test_a_depot_with_no_opening_time_beside_unix_times():
    instance = day(NOW, depot=(-NOW, np.inf))
    assert plan(instance, Terms()) == [[1, 2, 3]]


def test_unix_times_through_the_maenvs_api():
    from orzoo.maenvs import cvrptw

    for late, legal in (0, True), (1, False):
        instance = day(NOW, late=late)
        opens, closes = torch.tensor(instance.time_window).T[:, None]
        data = {
            "tw_low": opens,
            "tw_high": closes,
            "coords": torch.tensor(instance.coords)[None].float(),
        }
        data["service_time"] = torch.tensor(instance.service_time)[None].float()
        env = cvrptw.Environment(
            instance_generator_object=cvrptw.InstanceGenerator(),
            obs_builder_object=cvrptw.Observations(),
            agent_selector_object=cvrptw.AgentSelector(),
            reward_evaluator=cvrptw.DenseReward(),
        )
        td = env.reset(instance_dict={"num_agents": 1, "data": data})
        for node in 1, 2:
            td["action"] = torch.tensor([[node]])
            td = env.step(td)
        assert env.td_state["cur_agent", "action_mask"][0, 3] == legal


@pytest.mark.parametrize(("share", "distance"), [(0.16666667, 12), (0.166667, 14)])
def test_the_expert_reads_shares_that_were_written_as_text(share, distance):
    fields = line(*range(1, 7), demand=[0] + [share] * 6, capacity=1, num_vehicles=3)
    assert outcome("CVRP", fields)["distance"] == distance
