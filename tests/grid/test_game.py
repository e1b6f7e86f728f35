"""Goals, rewards, metrics and the record of an episode."""

import copy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch

import orzoo
from orzoo.grid.instance import COLLISIONS, ON_GOAL
from tests.contract.support import finish, total
from tests.grid.contract import assert_sound
from tests.grid.playing import DOWN, EXAMPLE, LEFT, RIGHT, STAY, UP, begin, places, play, solve

CROWDED = {"size": (4, 5), "density": 0.15, "num_agents": 6, "obs_radius": 1, "max_cycles": 45}


def rewards(steps):
    return [step.agent_rewards[0].tolist() for step in steps]


def test_mages_example():
    results = solve("greedy", **EXAMPLE).results()[0]
    assert results == {
        "sum_of_costs": 14,
        "makespan": 6,
        "success": 1,
        "unfinished": 0,
        "lower_bound": 14,
        "throughput": 0.5,
        "blocked_moves": 0,
    }


def test_the_five_actions():
    batch = begin(["000"] * 3, [(1, 1)], [(2, 2)])
    play(batch, [UP], [LEFT], [STAY], [DOWN], [RIGHT])
    assert batch.solution(0) == [[(1, 1), (0, 1), (0, 0), (0, 0), (1, 0), (1, 1)]]


def test_a_move_into_a_wall_or_the_border_is_a_plain_wait():
    batch = begin(["01", "00"], [(0, 0)], [(1, 1)])
    assert batch.last.action_mask[0, 0].tolist() == [True, False, True, False, False]
    assert rewards(play(batch, [RIGHT], [UP])) == [[-1], [-1]]
    assert batch.solution(0) == [[(0, 0)] * 3]


def test_ending_on_an_illegal_move_costs_more_than_any_finish():
    batch = begin(["000"], [(0, 0)], [(0, 2)], on_illegal="terminate")
    (step,) = play(batch, [UP])
    assert step.terminated
    assert step.reward < -batch.max_cycles


@pytest.mark.parametrize(
    ("options", "second"),
    [
        ({}, (0, 3)),
        ({"disappear_on_goal": True}, (0, 3)),
        ({"disappear_on_goal": False}, (0, 3)),
        ({"on_goal": "freeze"}, (0, 1)),
    ],
)
def test_an_agent_that_has_arrived_leaves_makes_way_or_blocks(options, second):
    batch = begin(["0000", "1101"], [(0, 1), (0, 0)], [(0, 2), (0, 3)], **options)
    arrived, *_ = play(batch, [RIGHT, RIGHT], [DOWN, RIGHT], [UP, RIGHT])
    on_goal = batch.spec.about["on_goal"]
    assert places(batch) == [(0, 2), second]
    assert bool(arrived.agent[0, 0]) == (on_goal == "stay")
    assert arrived.observation["view"][0, 1, 1].sum() == (1 if on_goal == "finish" else 2)
    assert len(batch.solution(0)[0]) == (2 if on_goal == "finish" else 4)
    assert bool(batch.last.terminated) == (on_goal != "freeze")


def test_under_stay_the_cost_is_the_last_arrival_and_waits_on_the_goal_are_free():
    batch = begin(["000", "000"], [(0, 0), (1, 0)], [(0, 1), (1, 1)], on_goal="stay")
    steps = play(batch, [RIGHT, STAY], [STAY, STAY], [RIGHT, RIGHT], [LEFT, STAY])
    assert rewards(steps) == [[-1, -1], [0, -1], [-1, -1], [-1, 0]]
    assert batch.results()[0]["sum_of_costs"] == 4 + 3


@pytest.mark.parametrize(
    ("on_goal", "paid"),
    [("finish", [[1, 0], [0, 1]]), ("freeze", [[1, 0], [0, 1]]), ("stay", [[0, 0], [1, 1]])],
)
def test_the_reward_for_goals(on_goal, paid):
    tasks = ["00", "00"], [(0, 0), (1, 0)], [(0, 1), (1, 1)]
    batch = begin(*tasks, on_goal=on_goal, reward="goals")
    assert rewards(play(batch, [RIGHT, STAY], [STAY, RIGHT], [STAY, STAY])) == [*paid, [0, 0]]


@pytest.mark.parametrize("on_goal", ["finish", "stay", "freeze"])
def test_an_agent_that_never_leaves_its_goal_costs_nothing(on_goal):
    batch = begin(["000"], [(0, 0), (0, 1)], [(0, 0), (0, 2)], on_goal=on_goal)
    assert rewards(play(batch, [STAY, RIGHT])) == [[0, -1]]
    assert batch.results()[0]["sum_of_costs"] == 1
    assert begin(["00"], [(0, 0)], [(0, 0)], on_goal=on_goal).last.terminated


def test_a_truncated_agent_is_charged_the_way_that_is_left():
    batch = begin(["010", "010", "000"], [(0, 0)], [(0, 2)], max_cycles=2)
    steps = play(batch, [DOWN], [STAY])
    assert (rewards(steps), bool(steps[-1].truncated)) == ([[-1], [-6]], True)
    results = batch.results()[0]
    assert (results["sum_of_costs"], results["lower_bound"], results["success"]) == (7, 6, 0)


def test_lifelong_goals_are_new_and_within_reach():
    tasks = {"starts_xy": [(0, 0), (0, 3)], "goals_xy": [(0, 1), (0, 5)]}
    batch = solve("greedy", obstacle_map=["001000"], on_goal="lifelong", max_cycles=30, **tasks)
    near, far = batch.instance().later_goals
    assert near == ((0, 0), (0, 1)) * 15
    assert set(far) == {(0, 3), (0, 4), (0, 5)}
    assert batch.results()[0]["throughput"] == (30 + len(far)) / 30
    assert batch.last.truncated


@pytest.mark.parametrize("collisions", COLLISIONS)
@pytest.mark.parametrize("on_goal", ON_GOAL)
def test_crowded_play_is_sound_and_earns_its_metric(on_goal, collisions):
    batch = orzoo.make_batch("Grid", 12, on_goal=on_goal, collisions=collisions, **CROWDED)
    earned, metrics = total(finish(batch, policy="greedy")[0]).float(), batch.metrics()
    for row in range(12):
        assert_sound(batch, row)
    assert metrics["blocked_moves"].sum() > 50
    if on_goal == "lifelong":
        torch.testing.assert_close(earned, metrics["throughput"] * 45)
    elif on_goal == "stay":
        assert (earned >= -metrics["sum_of_costs"]).all()
    else:
        assert torch.equal(earned, -metrics["sum_of_costs"])


@pytest.mark.parametrize("on_goal", ON_GOAL)
def test_by_turns_is_the_same_game(on_goal):
    options = CROWDED | {"on_goal": on_goal, "max_cycles": 9}
    together = orzoo.make_batch("Grid", **options)
    steps, actions = finish(together, policy="greedy")
    turns = orzoo.make_batch("Grid", simultaneous=False, **options)
    step, earned = turns.reset(0), 0
    for shown, joint in zip(steps, actions, strict=False):
        for agent in shown.agent[0].nonzero()[:, 0]:
            assert step.agent == agent
            assert torch.equal(step.observation["view"], shown.observation["view"][:, agent])
            step = turns.step(joint[:, agent])
            earned += step.reward
    assert (earned, step.done) == (total(steps), True)
    assert turns.solution() == together.solution()


def test_a_reset_returns_to_the_starts_and_nothing_handed_out_changes():
    given = copy.deepcopy(EXAMPLE)
    env = gym.make("orzoo/Grid-v0", **given)
    first, _ = env.reset()
    kept = first.copy()
    assert not np.array_equal(env.step([DOWN, RIGHT, RIGHT])[0], kept)
    assert np.array_equal(first, kept)
    assert np.array_equal(env.reset()[0], kept)
    assert given == EXAMPLE


def test_the_record_outgrows_the_cap_that_it_began_with():
    batch = orzoo.make_batch("Grid", 3, obstacle_map="4x4", on_goal="lifelong", autoreset=True)
    batch.reset(0)
    start, batch.max_cycles, trail = batch.state, 1000, [places(batch, 1)]
    for count in range(70):
        batch.step(batch.sample_action())
        trail.append(
            list(
                zip(
                    *map(torch.Tensor.tolist, batch.game.board.place(batch.state.cell[1])),
                    strict=True,
                )
            )
        )
        if count in (10, 44):
            batch.reset_rows(torch.tensor([0]))
    assert batch.solution(1) == [list(path) for path in zip(*trail, strict=True)]
    assert len(batch.solution(0)[0]) == 26
    assert_sound(batch, 0)
    batch.state = start
    assert len(batch.solution(1)[0]) == 1


def test_the_default_cap_grows_with_the_longest_way():
    gaps = ["1" * 30 + "0", "0" + "1" * 30]
    snake = [row for k in range(16) for row in ("0" * 31, gaps[k % 2])][:-1]
    batch = begin(snake, [(0, 0)], [(30, 0)])
    assert batch.results()[0]["lower_bound"] == 510
    assert batch.max_cycles > 2 * 510 > begin(["0" * 31] * 31, [(0, 0)], [(30, 0)]).max_cycles


def test_a_map_of_a_million_cells():
    batch = begin(["0" * 1024] * 1024, [(0, 0)], [(1023, 1023)])
    play(batch, [DOWN])
    assert (places(batch), batch.results()[0]["lower_bound"]) == ([(1, 0)], 2046)


@pytest.mark.exhaustive
@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's count of memory")
def test_two_thousand_agents_fit_in_a_gigabyte():
    code = """
import orzoo
batch = orzoo.make_batch("Grid", size=256, num_agents=2000, max_cycles=50)
step, act = batch.reset(0), orzoo.make_policy("greedy", batch)
while not step.done.all():
    step = batch.step(act(step))
assert len(batch.solution(0)) == 2000 and batch.metrics()["lower_bound"] > 0
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert int(run.stdout) < 10**6


def test_compiled_episodes_with_default_options_end_without_leaving_native_code(monkeypatch):
    batch = orzoo.make_batch("Grid", 2, compile=True, autoreset=True)
    batch.reset(0)
    for name in ("finalize", "tidy"):
        monkeypatch.setattr(batch.game, name, None)
    steps = [batch.step(batch.sample_action()) for _ in range(batch.max_cycles)]
    assert steps[-1].truncated.all()
    assert (steps[-1].reward < steps[-2].reward).all()
