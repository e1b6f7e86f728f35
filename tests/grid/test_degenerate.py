"""The smallest and oddest games, with every policy and on every API."""

import gymnasium as gym
import pytest

from orzoo.envs import grid_v0
from orzoo.grid import check
from tests.grid.contract import assert_sound
from tests.grid.playing import solve

RING = [(0, 0), (0, 1), (1, 1), (1, 0)]
# Rows, starts and goals; the least sum of costs, and that of standing still until the cap.
CASES = {
    "one cell": (["0"], [(0, 0)], [(0, 0)], 0, 0),
    "one step": (["00"], [(0, 0)], [(0, 1)], 1, 14 + 1),
    "one is walled in": (["0100"], [(0, 0), (0, 2)], [(0, 0), (0, 3)], 1, 24 + 1),
    "no free cell": (["00", "00"], RING, RING[1:] + RING[:1], 4, 4 * (24 + 1)),
    "no way past": (["0", "0"], [(0, 0), (1, 0)], [(1, 0), (0, 0)], None, 2 * (16 + 1)),
}
every_case = pytest.mark.parametrize("case", CASES)


def options(case):
    return dict(zip(("obstacle_map", "starts_xy", "goals_xy"), CASES[case][:3], strict=True))


@every_case
@pytest.mark.parametrize("on_goal", ["finish", "stay", "freeze"])
@pytest.mark.parametrize("simultaneous", [False, True])
def test_every_policy(case, on_goal, simultaneous):
    least, idle = CASES[case][3:]
    for policy in ("random", "greedy", "expert"):
        batch = solve(policy, on_goal=on_goal, simultaneous=simultaneous, **options(case))
        assert_sound(batch, 0)
        if policy != "random":
            assert batch.results()[0]["sum_of_costs"] == (idle if least is None else least)
            assert check(batch.instance(), batch.solution(0)).feasible == (least is not None)
    assert batch.render().std() > 0


@pytest.mark.exhaustive
@every_case
def test_compiled(case):
    eager, compiled = (solve("greedy", compile=way, **options(case)) for way in (False, True))
    assert compiled.compiled
    assert (compiled.results(), compiled.solution()) == (eager.results(), eager.solution())


@every_case
def test_standing_still_costs_the_same_on_every_api(case):
    agents, idle = len(CASES[case][1]), CASES[case][4]
    single, several = (make("orzoo/Grid-v0", **options(case)) for make in (gym.make, gym.make_vec))
    paid = []
    for env, action in ((single, [0] * agents), (several, [[0] * agents])):
        env.reset(seed=0)
        total, over = 0, False
        while not over:
            _, reward, terminated, truncated, _ = env.step(action)
            total, over = total + reward, terminated | truncated
        paid.append(total)
    parallel, aec = grid_v0.parallel_env(**options(case)), grid_v0.env(**options(case))
    parallel.reset(seed=0)
    aec.reset(seed=0)
    paid += [0, 0]
    while parallel.agents:
        paid[2] += sum(parallel.step(dict.fromkeys(parallel.agents, 0))[1].values())
    for _ in aec.agent_iter():
        _, reward, terminated, truncated, _ = aec.last()
        paid[3] += reward
        aec.step(None if terminated or truncated else 0)
    assert paid == [-idle] * 4


def test_a_lifelong_agent_with_two_cells_reaches_a_goal_at_every_step():
    batch = solve("greedy", on_goal="lifelong", **options("one step"))
    assert batch.results()[0]["throughput"] == 1
    assert_sound(batch, 0)
