"""The contract that every game keeps under the batch runner."""

import copy
import pickle
import random

import numpy as np
import pytest
import torch

import orzoo
from tests.contract.support import (
    assert_same,
    both_ways,
    every_id,
    family,
    finish,
    make,
    small,
    total,
)

pytestmark = every_id


@both_ways
@pytest.mark.parametrize("policy", ["random", "greedy"])
def test_play_inside_the_masks_is_sound(name, simultaneous, policy):
    batch = make(name, 7, simultaneous=simultaneous)
    steps, _ = finish(batch, policy=policy)
    assert not any(step.info["illegal_action"].any() for step in steps)
    for row in range(7):
        family(name).assert_sound(batch, row)


def test_greedy_beats_random(name):
    returns = [total(finish(make(name, 64), policy=p)[0]).mean() for p in ("random", "greedy")]
    assert returns[0] < returns[1]


@both_ways
def test_a_row_plays_as_it_would_alone(name, simultaneous):
    batch = make(name, simultaneous=simultaneous)
    steps, actions = finish(batch, seed=3)
    lone = make(name, 1, simultaneous=simultaneous)
    assert_same(lone.reset(3), steps[0], other_rows=[0], tolerance=1e-6)
    wider = make(name, 7, simultaneous=simultaneous)
    assert_same(wider.reset(3), steps[0], rows=slice(5), tolerance=1e-6)
    wider.state = wider.state[4]
    for action, step in zip(actions, steps[1:], strict=True):
        assert_same(lone.step(action[:1]), step, other_rows=[0], tolerance=1e-6)
        assert_same(wider.step(action[4:]), step, other_rows=[4], tolerance=1e-6)


def test_no_two_seeds_rows_or_episodes_share_an_instance(name):
    batch, seen = make(name), []
    for seed in (0, None, 1, 5, 5 + 2**32, 2**64 - 1):
        batch.reset(seed)
        state = batch.state
        seen += batch.game.global_state(state.instances, state.rows).tolist()
    # Dispatch draws from a fixed list of tasks, and 30 draws from so short a one reach most.
    fixed = small(name).get("tasks")
    assert len(set(map(tuple, seen))) >= (len(fixed) - 1 if fixed else 30)


def test_global_random_state_is_neither_read_nor_written(name):
    def states():
        return random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()

    plays = []
    for noise in (1, 2):
        random.seed(noise), np.random.seed(noise), torch.manual_seed(noise)
        before = states()
        plays.append(finish(make(name))[0][-1])
        assert states() == before
    assert_same(*plays)


@both_ways
@pytest.mark.parametrize("cap", [None, 2])
def test_dense_and_sparse_rewards_have_one_sum(name, simultaneous, cap):
    options = {"simultaneous": simultaneous, "max_cycles": cap, "shared_reward": False}
    dense, _ = finish(make(name, reward="dense", **options))
    sparse, _ = finish(make(name, reward="sparse", **options))
    torch.testing.assert_close(total(sparse), total(dense), rtol=1e-5, atol=1e-4)
    for step in sparse:
        assert not step.reward[~step.done].any()
    for step in dense:
        torch.testing.assert_close(step.agent_rewards.sum(1), step.reward)


@both_ways
def test_steps_are_pure_masks_never_empty_and_finished_rows_frozen(name, simultaneous):
    batch = make(name, simultaneous=simultaneous)
    step = batch.reset(0)
    for _ in range(batch.max_cycles * len(batch.spec.agents) + 1):
        state, action = batch.state, batch.sample_action()
        kept, kept_step, kept_action = copy.deepcopy((state, step, action))
        before, step = step, batch.step(action)
        torch.testing.assert_close(vars(state.rows), vars(kept.rows), rtol=0, atol=0)
        torch.testing.assert_close(vars(state.table), vars(kept.table), rtol=0, atol=0)
        assert_same(before, kept_step)
        assert torch.equal(action, kept_action)

        idle = ~step.agent if batch.spec.simultaneous else step.done
        assert step.action_mask.any(-1).all()
        assert step.action_mask[idle][:, 0].all()
        assert not step.action_mask[idle][:, 1:].any()
        assert torch.equal(step.terminated | step.truncated, step.done)
        assert not step.agent_rewards[before.done].any()
        for key, value in step.observation.items():
            assert torch.equal(value[before.done], before.observation[key][before.done]), key
        if before.done.all():
            return
    pytest.fail("the step cap did not end the episode")


@both_ways
@pytest.mark.parametrize("masked", [True, False])
def test_observations_stay_inside_their_bounds(name, simultaneous, masked):
    batch = make(name, 64, simultaneous=simultaneous, on_illegal="penalize")
    step, noise = batch.reset(0), torch.Generator().manual_seed(0)
    while not step.done.all():
        action = batch.sample_action()
        wild = torch.randint(batch.spec.num_actions, action.shape, generator=noise)
        step, state = batch.step(action if masked else wild), batch.state
        seen = step.observation | {"": batch.game.global_state(state.instances, state.rows)}
        for key, field in (batch.spec.fields | {"": batch.spec.global_state}).items():
            values = seen[key].numpy()
            assert values.shape[-len(field.shape) or values.ndim :] == field.shape, key
            assert np.all((field.low <= values) & (values <= field.high)), key


def test_a_copy_in_mid_episode_continues_identically(name):
    batch = make(name, render_mode="rgb_array", autoreset=True)
    batch.reset(0)
    for _ in range(3):
        batch.step(batch.sample_action())
    batch.render()
    copies = [copy.deepcopy(batch), pickle.loads(pickle.dumps(batch))]
    for _ in range(25):
        step = batch.step(batch.sample_action())
        for other in copies:
            assert_same(other.step(other.sample_action()), step)


def test_a_frame_shows_the_episode(name):
    batch = make(name, 2, render_mode="rgb_array")
    step = batch.reset(0)
    first = batch.render()
    assert (first.dtype, first.ndim, first.shape[2]) == (np.uint8, 3, 3)
    batch.step(orzoo.make_policy("greedy", batch)(step))
    assert (batch.render() != first).any()
    finish(batch)
    assert batch.render(1).shape == first.shape


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@both_ways
def test_cuda_plays_as_the_cpu_does(name, simultaneous):
    steps, actions = finish(make(name, simultaneous=simultaneous))
    batch = make(name, device="cuda", simultaneous=simultaneous)
    assert_same(batch.reset(0), steps[0], tolerance=1e-4)
    for action, step in zip(actions, steps[1:], strict=True):
        assert_same(batch.step(action), step, tolerance=1e-4)
