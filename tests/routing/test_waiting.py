"""In a dynamic problem a vehicle waits for the next call by choosing the node it stands on."""

import pytest
import torch

import orzoo
from orzoo.routing import Instance, Terms, check, write_instance
from orzoo.routing.move import Move
from orzoo.routing.solvers import plan
from tests.contract.support import finish
from tests.routing.contract import assert_sound
from tests.routing.playing import bits, line, mask_after, play, random_steps, start

MODES = [{}, {"simultaneous": True}, *({"selector": s} for s in ("sequential", "random", "policy"))]


def calls(second=20, **fields):
    return line(1, 2, release_time=[0, 10, second], **fields)


def test_at_its_depot_it_waits_and_retires_only_once_no_call_is_left():
    batch = start("DVRPTW", calls(), on_illegal="raise", force_visit=False)
    seen = []
    for step in [batch.last, *(batch.step([0]) for _ in range(2))]:
        seen.append((bits(step.action_mask), step.reward.item(), step.done.item()))
    assert seen == [("100", 0, False), ("110", 0, False), ("111", 0, False)]
    assert batch.state.clock.item() == 20
    assert batch.step([0]).terminated


def test_it_waits_at_a_customer():
    batch = start("DVRPTW", calls(), on_illegal="raise")
    steps = play(batch, 0, 1, 1, 2, 0)
    assert [bits(step.action_mask) for step in steps[1:4]] == ["110", "101", "100"]
    assert (batch.solution(0), batch.results()[0]["distance"]) == ([[1, 2]], 4)
    assert batch.state.clock.item() == 23
    assert_sound(batch, 0)


@pytest.mark.parametrize("second", [12, 14.5, 99])
def test_whether_it_may_wait_does_not_tell_when_the_call_comes(second):
    batch = start("DVRPTW", calls(second, horizon=15), on_illegal="raise")
    assert bits(play(batch, 0, 1, 1)[1].action_mask) == "110"
    assert batch.state.clock.item() == min(second, 14)  # it can still get home


def test_force_visit_lets_it_wait_but_not_retire():
    assert [mask_after("DVRPTW", calls(), *[0] * n, force_visit=True) for n in (1, 2)] == [
        "110",
        "011",
    ]


def test_without_waiting_it_retires():
    assert start("DVRPTW", calls(), wait=False).step([0]).terminated


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_waiting_for_every_call_stays_under_the_step_cap(mode):
    batch = orzoo.make_batch("DVRPTW", 2, num_nodes=9, num_agents=2, dod=1.0, **mode)
    step = batch.reset(0)
    while not step.done.all():
        step = batch.step(step.action_mask.byte().argmax(-1))
        assert not step.truncated.any()
    assert batch.state.clock.min() == batch.state.instances.release_time.amax(1).min()


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("name", ["DVRPTW", "DSVRPTW"])
def test_play_is_sound_in_any_order_and_the_counts_leave_out_who_waits(name, mode):
    batch = orzoo.make_batch(name, 4, num_nodes=15, num_agents=3, dod=0.8, **mode)
    waited = False
    for step in random_steps(batch):
        state, going = batch.state, ~step.done
        legal = batch.game.engine.legal(Move.table(state.instances, state.rows))
        legal = legal * (1 - state.waiting[:, :, None])
        assert torch.equal(state.num_feasible_vehicles[going], legal.sum(1)[going])
        assert torch.equal(state.num_feasible_nodes[going], legal.sum(2)[going])
        waited |= bool(state.waiting.any())
    assert waited
    for row in range(4):
        assert_sound(batch, row)


@pytest.mark.parametrize("name", ["DVRPTW", "DSVRPTW"])
@pytest.mark.parametrize(
    ("policy", "rows", "most"),
    [("greedy", 8, 15), pytest.param("expert", 2, 5, marks=pytest.mark.exhaustive)],
)
def test_the_policies_serve_a_day_on_which_everyone_calls(name, policy, rows, most):
    batch = orzoo.make_batch(name, rows, dod=1.0, features={}, on_illegal="raise")
    finish(batch, policy=policy)
    assert batch.metrics()["unserved"].float().mean() < most


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("policy", ["greedy", "expert"])
def test_the_policies_wait_in_any_order(policy, mode):
    fields = line(1, 2, 3, release_time=[0, 10, 20, 30], num_vehicles=2, horizon=50)
    batch = orzoo.make_batch("DVRPTW", 1, instance=fields, on_illegal="raise", **mode)
    finish(batch, policy=policy)
    assert batch.results()[0]["unserved"] == 0


def test_a_plan_and_a_saved_solution_may_wait(command):
    instance = Instance(**calls(time_window=[[0, 30], [0, 12], [0, 30]]))
    assert plan(instance, iterations=20) == [[1, 2]]
    assert plan(instance, Terms(wait=False), iterations=20) == [[]]
    assert not check(instance, [[2, 1]]).feasible
    write_instance("calls.json", instance)
    command("run DVRPTW --instance calls.json --policy greedy --save calls.sol")
    assert "feasible; replayed" in command("check calls.json calls.sol").out
