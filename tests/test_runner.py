"""The batch runner, on cases worked by hand."""

import numpy as np
import pytest
import torch

import orzoo
from orzoo import InputError
from orzoo.core.actions import Sampler, _pick_counted, _pick_listed, pick
from orzoo.core.random import Stream
from tests.contract.support import LEADS, NAMES, assert_same, finish, make, total

# The depot, then customers at distances 5 and 1. One vehicle cannot carry both.
TWO = {"coords": [[0, 0], [3, 4], [0, 1]], "demand": [0, 6, 5], "capacity": 10, "num_vehicles": 2}


def started(size=1, **options):
    batch = orzoo.make_batch("CVRP", size, instance=TWO, **options)
    batch.reset(seed=0)
    return batch


def test_an_illegal_action_costs_a_penalty_and_changes_nothing():
    batch = started(illegal_penalty=7)
    before = batch.step([1])
    step = batch.step([2])
    assert (step.reward, step.info["penalty"], step.info["illegal_action"]) == (-7, -7, True)
    assert not step.done
    torch.testing.assert_close(step.observation, before.observation)
    assert batch.solution(0) == [[1], []]


def test_an_illegal_action_may_end_the_episode_at_its_full_cost():
    batch = started(on_illegal="terminate", illegal_penalty=7)
    batch.step([1])
    step = batch.step([2])
    assert (step.terminated, step.truncated) == (True, False)
    assert step.reward == -7 - 5 - 10 * 1
    assert batch.results() == [
        {"objective": 10, "distance": 10, "longest_route": 10, "vehicles": 1, "unserved": 1}
    ]
    assert batch.step([2]).reward == 0


def test_an_illegal_action_may_raise_and_leaves_the_batch_usable():
    batch = started(2, on_illegal="raise")
    batch.step([2, 1])
    with pytest.raises(InputError, match="action 2 is illegal for vehicle_0 in row 1"):
        batch.step([0, 2])
    assert batch.step([0, 0]).reward.tolist() == [-1, -5]


@pytest.mark.parametrize("on_illegal", ["penalize", "terminate", "raise"])
@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ([3], "action 3 is out of range: actions are 0 to 2"),
        ([-1], "action -1 is out of range"),
        ([1.5], "an integer"),
        ([True], "an integer"),
        (None, "an integer"),
        ([1, 1], r"shape \[1\], not \[2\]"),
    ],
)
def test_what_is_no_action_is_always_refused(on_illegal, action, cause):
    with pytest.raises(InputError, match=cause):
        started(on_illegal=on_illegal).step(action)


def test_stalling_is_truncated_and_costs_more_than_giving_up():
    batch = started(max_cycles=2, illegal_penalty=1)
    steps = [batch.step([action]) for action in (1, 1, 1, 1)]
    assert [bool(step.truncated) for step in steps] == [False, False, False, True]
    assert total(steps) == -5 - 3 - 5 - 10


def test_a_fork_plays_each_branch_and_an_old_state_returns():
    batch = started()
    root = batch.state
    batch.state = root[[0, 0, 0]]
    assert batch.step([0, 1, 2]).reward.tolist() == [0, -5, -1]
    assert batch.last.action_mask.gather(1, batch.sample_action()[:, None]).all()
    batch.state = batch.state[torch.tensor([False, True, True])]
    assert batch.solution() == [[[1], []], [[2], []]]
    batch.state = root
    assert batch.last.action_mask.tolist() == [[True, True, True]]
    assert len(batch.state.table) == 1


def test_a_state_of_another_game_is_refused():
    other = make("CVRPTW")
    other.reset(0)
    with pytest.raises(InputError, match="same options"):
        started().state = other.state


@pytest.mark.parametrize("name", LEADS)
@pytest.mark.parametrize("mode", ["same_step", "next_step"])
def test_auto_reset_plays_the_episodes_that_resets_would(name, mode):
    auto, plain = make(name, autoreset=mode), make(name)
    firsts = [plain.reset(seed=2), plain.reset(), plain.reset()]
    step, begun = auto.reset(seed=2), [0] * 5
    while min(begun) < 2:
        was_done, step = step.done, auto.step(auto.sample_action())
        for row in (step.done if mode == "same_step" else was_done).nonzero()[:, 0].tolist():
            begun[row] += 1
            for key, value in firsts[begun[row]].observation.items() if begun[row] < 3 else ():
                torch.testing.assert_close(step.observation[key][row], value[row])


def test_same_step_auto_reset_keeps_the_end_of_the_episode():
    auto, plain = started(autoreset=True), started()
    for action in (1, 0, 2, 0):
        step, last = auto.step([action]), plain.step([action])
    assert (step.terminated, step.reward, step.final.rows.tolist()) == (True, -1, [0])
    torch.testing.assert_close(step.final.observation, last.observation)
    assert auto.metrics(step.final.state)["distance"] == 12
    assert auto.solution(0) == [[], []]


def test_auto_reset_lets_go_of_old_instances():
    batch = make("CVRP", 8, autoreset=True)
    batch.reset(0)
    for _ in range(200):
        batch.step(batch.sample_action())
    assert len(batch.state.table) <= 3 * 8


def test_sampling_is_uniform_over_the_mask():
    rows = torch.arange(6000)
    sample = Sampler(Stream.of(torch.zeros_like(rows), rows, rows * 0), ())
    mask = torch.tensor([False, True, False, True, True, False]).repeat(6000, 1)
    steps = sample.advance(), sample.advance()
    first, second = (pick(mask, sample.block[step]) for step in steps)
    assert first.bincount(minlength=6).tolist() == pytest.approx(
        [0, 2000, 0, 2000, 2000, 0], rel=0.06
    )
    assert (first == second).float().mean() == pytest.approx(1 / 3, abs=0.02)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("options", [{}, {"simultaneous": True, "reward": "sparse"}], ids=str)
def test_a_tape_gives_the_bits_of_the_plain_step(name, options):
    taped, plain = make(name, **options), make(name, **options)
    if not taped.spec.tapes:
        pytest.skip("this game is not taped")
    plain.spec.__dict__["tapes"] = False
    for seed in range(5):
        steps, actions = finish(taped, seed)
        plain.reset(seed)
        for action, step in zip(actions, steps[1:], strict=True):
            assert_same(plain.step(action), step)
    assert not any(isinstance(tape, int) for tape in taped._runner._taped._tapes.values())


def test_a_policy_can_learn_from_what_a_step_shows():
    steps, _ = finish(make("CVRPTW"))
    layer = torch.nn.Linear(8, 1)
    layer(steps[-2].observation["node_dynamic_obs"]).sum().backward()
    assert layer.weight.grad.any()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_cycle": 3}, "unknown CVRP option 'max_cycle'; did you mean 'max_cycles'"),
        ({"batch_size": 0}, "batch_size must be an integer"),
        ({"max_cycles": 0}, "max_cycles must be an integer"),
        ({"reward": "Dense "}, "unknown reward"),
        ({"compile": "false"}, "compile must be .auto., True or False"),
        ({"illegal_penalty": float("nan")}, "illegal_penalty must be a finite number"),
        ({"render_mode": "ansi"}, "unknown render_mode"),
        ({"device": "gpu"}, "cannot use the device 'gpu'"),
    ],
)
def test_a_bad_option_is_refused_by_name(options, cause):
    with pytest.raises(InputError, match=cause):
        orzoo.make_batch("CVRP", **options)


def test_reset_comes_first():
    with pytest.raises(RuntimeError, match=r"call reset\(\) first"):
        orzoo.make_batch("CVRP").step([0])


def test_a_new_penalty_and_cap_reach_a_step_that_is_already_taped():
    batch = started(illegal_penalty=7, max_cycles=99)
    for _ in range(20):
        step = batch.step([1])
    assert step.reward == -7
    batch.illegal_penalty = 3
    assert batch.step([1]).reward == -3
    batch.max_cycles = 22
    assert batch.step([1]).agent == 1


@pytest.mark.parametrize("flag", [1, np.True_])
def test_any_true_flag_turns_auto_reset_on(flag):
    batch = started(autoreset=flag)
    batch.step([0])
    assert batch.step([0]).final.rows.tolist() == [0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("actions", [np.array([2, 1])[::-1], np.broadcast_to([1, 2], 2)])
def test_actions_may_be_any_view_of_an_array(actions):
    assert started(2).step(actions).reward.tolist() == [-5, -1]


@pytest.mark.parametrize("seeds", [np.arange(2), torch.arange(2), range(2)])
def test_seeds_may_be_any_sequence(seeds):
    batch = make("CVRP", 2)
    assert_same(batch.reset(seeds), batch.reset([0, 1]))


@pytest.mark.parametrize("rows", [[2], (2, 2), -1, np.array([False, False, True])])
def test_reset_rows_takes_any_index_and_counts_a_row_once(rows):
    batch, plain = make("CVRP", 3), make("CVRP", 3)
    first = batch.reset(0).observation["node_static_obs"]
    plain.reset(0)
    assert batch.reset_rows([]) is batch.last
    for _ in range(2):
        seen = batch.reset_rows(rows).observation["node_static_obs"]
        assert torch.equal(seen[:2], first[:2])
        assert torch.equal(seen[2], plain.reset().observation["node_static_obs"][2])


def test_a_fork_of_another_size_has_no_next_episodes():
    batch = started(2)
    batch.state = batch.state[0, 0, 1]
    with pytest.raises(InputError, match="a state of 2 rows"):
        batch.reset_rows([2])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"batch_size": 10**15}, "a batch of 1,000,000,000,000,000 needs at least"),
        ({"num_nodes": 10**15}, "1,000,000,000,000,000 nodes is over the limit of 100,000"),
        ({"num_agents": 10**15}, "vehicles is over the limit of 1,000,000"),
        ({"num_agents": 10**15, "instance": TWO}, "over the limit"),
        ({"device": "meta"}, "cannot use the device"),
        ({"features": {"agnet": []}}, "unknown feature group 'agnet'"),
        ({"instance": "~no such user.vrp"}, "No such file"),
    ],
)
def test_what_cannot_be_built_is_refused_at_once(options, cause):
    with pytest.raises(InputError, match=cause):
        orzoo.make_batch("CVRP", **options)


def test_a_cpu_samples_what_a_gpu_would():
    noise = torch.Generator().manual_seed(0)
    mask = torch.rand(500, 3, 101, generator=noise) < torch.rand(500, 3, 1, generator=noise)
    mask[..., 7] = True
    fraction = torch.rand(500, 3, 1, generator=noise)
    fraction[0], fraction[1] = 0, 1 - 2**-24
    assert torch.equal(_pick_listed(mask, fraction), _pick_counted(mask, fraction))
