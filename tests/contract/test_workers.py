"""A compiled batch survives being sent to a worker, which moves its tensors' memory."""

import multiprocessing
from multiprocessing.reduction import ForkingPickler

import gymnasium as gym
import pytest
import torch

import orzoo
from orzoo.routing import Rule
from tests.contract.support import assert_same, each_family, make, slowly, small


def share(*tensors):
    """Move them, as sending does, and spoil the memory that they leave."""
    spoilt = []
    for tensor in tensors:
        size = tensor.untyped_storage().nbytes()
        tensor.share_memory_()
        spoilt += [torch.full((size,), 255, dtype=torch.uint8) for _ in range(8)]
    return spoilt


def played_on(batch):
    return [batch.step(batch.sample_action()) for _ in range(3)][-1].reward.tolist()


@slowly()
def test_a_step_finds_its_tensors_wherever_they_have_moved(name):
    eager, built = (make(name, compile=on, autoreset=True) for on in (False, True))
    eager.reset(0), built.reset(0)
    for count in range(12):
        if count % 4 == 1:
            state = built.state
            parts = state.table, state.rows, built._settings
            held = [tensor for part in parts for tensor in vars(part).values()]
            _spoilt = share(*held, *built.last.observation.values())
        action = eager.sample_action()
        assert torch.equal(built.sample_action(), action)
        assert_same(built.step(action), eager.step(action), tolerance=1e-4)


@each_family
def test_a_worker_and_the_original_both_play_on(name):
    eager, built = (make(name, compile=on, autoreset=True) for on in (False, True))
    eager.reset(0), built.reset(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(len, (built.state[0],)) == 1
        assert pool.apply(len, (built.last.observation,)) == len(eager.last.observation)
        theirs = pool.apply(played_on, (built,))
    expected = pytest.approx(played_on(eager), abs=1e-4)
    assert (theirs, played_on(built)) == (expected, expected)
    assert_same(built.last, eager.last, tolerance=1e-4)


@each_family
@pytest.mark.parametrize("compile", [False, True])
def test_sending_an_api_leaves_the_arrays_that_it_gave_out(name, compile):
    envs = gym.make_vec(f"orzoo/{name}-v0", 3, compile=compile, **small(name))
    envs.reset(seed=0)
    seen = envs.step(envs.batch.sample_action().numpy())[0]
    ForkingPickler.loads(ForkingPickler.dumps(envs))
    assert seen.ctypes.data == envs.batch.arrays["flat"].ctypes.data


def test_a_rules_tensor_may_be_shared_and_then_changed():
    class Closed(Rule):
        opened = torch.ones(4096)

        def allows(self, move):
            return self.opened[move.node.id] > 0

    batch = orzoo.make_batch("CVRP", compile=True, extra_rules=[Closed()], num_nodes=5)
    batch.reset(0)
    _spoilt = share(Closed.opened)
    Closed.opened[3] = 0
    assert batch.step([1]).action_mask.tolist() == [[True, False, True, False, True]]
    assert batch.compiled
