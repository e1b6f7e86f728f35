"""Building, caching and loading compiled steps, on a step small enough to build quickly."""

import os
import subprocess
import sys
from dataclasses import dataclass

import pytest
import torch

import orzoo
from orzoo.core.compiling import compile_step
from orzoo.core.tensors import Instances, Tensors
from orzoo.routing import Rule
from tests.contract.support import assert_same
from tests.support import ROOT


@dataclass(frozen=True)
class Scaled:
    factor: float

    def __call__(self, instances, state, given):
        return state.replace(total=state.total + instances.size * self.factor), Tensors()


def scaled_sum(factor, rows=3):
    """None where the step could not be built."""
    table = Tensors(size=torch.arange(4.0).view(2, 2))
    state = Tensors(instance=torch.ones(rows, dtype=torch.int64), total=torch.zeros(rows, 2))
    step = compile_step(Scaled(factor), (), table, state, Tensors())
    return step and step(Instances(table, state.instance), state, Tensors())[0].total.sum().item()


def test_processes_share_one_build_that_serves_only_its_own_code(tmp_path, monkeypatch):
    monkeypatch.setenv("ORZOO_CACHE", str(tmp_path))
    code = f"from {__name__} import *; torch.set_num_threads(1); print(scaled_sum(2.0))"
    racers = [
        subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, stdout=subprocess.PIPE)
        for _ in range(2)
    ]
    assert [float(racer.communicate()[0]) for racer in racers] == [30, 30]
    (package,) = (path for path in (tmp_path / "compiled").iterdir() if path.suffix != ".lock")

    monkeypatch.setenv("CXX", "no-such-compiler")
    assert scaled_sum(2.0, rows=1) == 10
    with pytest.warns(UserWarning, match=r"needs a C\+\+ compiler"):
        assert scaled_sum(3.0) is None
    os.truncate(package, 1000)
    with pytest.warns(UserWarning, match=r"needs a C\+\+ compiler"):
        assert scaled_sum(2.0) is None  # a damaged build is not loaded, but made again


def test_without_a_compiler_a_batch_warns_and_runs_eager(tmp_path, monkeypatch):
    monkeypatch.setenv("ORZOO_CACHE", str(tmp_path))
    monkeypatch.setenv("CXX", "no-such-compiler")
    batch = orzoo.make_batch("CVRP", compile=True)
    with pytest.warns(UserWarning, match="running eager") as caught:
        steps = [batch.reset(0), batch.step([1]), batch.reset(0)]
    assert len(caught) == 1
    assert not batch.compiled
    assert steps[1].reward < 0


@pytest.mark.exhaustive
def test_a_users_rule_compiles_on_a_given_instance():
    class FewStops(Rule):
        def allows(self, move):
            return move.vehicle.stops < 2

    options = {"instance": "test/servs_25_agents_10", "extra_rules": [FewStops()]}
    eager, built = (orzoo.make_batch("CVRP", 4, compile=on, **options) for on in (False, True))
    step = eager.reset(0)
    built.reset(0)
    while not step.done.all():
        action = eager.sample_action()
        step = eager.step(action)
        assert_same(built.step(action), step, tolerance=1e-6)
    assert built.compiled
    assert max(len(route) for routes in built.solution() for route in routes) == 2
