"""Compiled equals eager. `make test` builds one id of each family, and `make test-all` all."""

import pickle

import pytest
import torch

import orzoo
from orzoo.core.compiling import CompiledStep
from tests.contract.support import LEADS, NAMES, assert_same, family, small

CASES = [
    pytest.param(name, {}, id=name, marks=[] if name in LEADS else [pytest.mark.exhaustive])
    for name in NAMES
] + [
    pytest.param(name, {"simultaneous": True}, id=f"{name}-together", marks=pytest.mark.exhaustive)
    for name in LEADS
]


@pytest.fixture(autouse=True)
def checked_inputs(monkeypatch):
    """Built code trusts its inputs. Torch's own check refuses any axis of length 1."""
    call = CompiledStep.__call__

    def checked(self, instances, state, given):
        groups = (vars(instances.table), vars(state), vars(given))
        assert [name for at, name in self._inputs if not groups[at][name].is_contiguous()] == []
        after, shown = call(self, instances, state, given)
        assert all(vars(after)[name].dtype == old.dtype for name, old in vars(state).items())
        return after, shown

    monkeypatch.setattr(CompiledStep, "__call__", checked)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(("name", "options"), CASES)
def test_compiled_equals_eager(name, options, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    noise = torch.Generator().manual_seed(0)
    runs = [
        (5, small(name, autoreset=True)),
        (1, small(name, max_cycles=3, autoreset="next_step")),
        (33, family(name).other_size(name)),
    ]
    for size, sized in runs:
        eager = orzoo.make_batch(name, size, device, **sized | options)
        built = orzoo.make_batch(name, size, device, compile=True, **sized | options)
        assert_same(built.reset(size), eager.reset(size), tolerance=1e-4)
        for count in range(60):
            action = eager.sample_action()
            assert torch.equal(built.sample_action(), action)
            if count % 7 == 6:
                action = torch.randint(eager.spec.num_actions, action.shape, generator=noise)
            if count == 20:
                built = pickle.loads(pickle.dumps(built))
            assert_same(built.step(action), eager.step(action), tolerance=1e-4)
        assert built.compiled == built.spec.compiles == (name not in ("Grid", "LondonDispatch"))
        torch.testing.assert_close(built.metrics(), eager.metrics(), rtol=1e-4, atol=1e-4)
        assert built.solution() == eager.solution()
