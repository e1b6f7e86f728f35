"""Building, caching and loading compiled steps, and what runs eager instead."""

import os
import shutil
import subprocess
import sys

import pytest
import torch

import orzoo
from orzoo.routing import Rule
from tests.contract.support import assert_same

TINY = {"num_nodes": 3, "edge_probability": 1.0}


def compiled_in(cache, monkeypatch, compiler=None):
    """Whether a small game compiles. It must play either way."""
    monkeypatch.setenv("ORZOO_CACHE", str(cache))
    if compiler is not None:
        monkeypatch.setenv("CXX", compiler)
    batch = orzoo.make_batch("GraphColoring", compile=True, **TINY)
    for _ in range(2):
        batch.reset(0)
        assert sum(batch.step([color]).reward for color in range(3)) == -3
    return batch.compiled


def test_one_build_serves_every_batch_size_and_a_damaged_one_is_made_again(tmp_path, monkeypatch):
    def play(size):
        code = f"""import orzoo
batch = orzoo.make_batch("CVRP", {size}, compile=True)
batch.reset(0)
print(batch.step([1] * {size}).reward[0].item(), batch.compiled)"""
        return subprocess.check_output([sys.executable, "-c", code], text=True).split()

    monkeypatch.setenv("ORZOO_CACHE", str(tmp_path))
    first = play(1)
    (library,) = (tmp_path / "compiled").glob("*.so")
    os.truncate(library, 1000)
    assert play(2) == first
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert play(3000) == first
    assert first[1] == "True"


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [
        ("no-such-compiler", r"missing C\+\+ compiler: install no-such-compiler, or unset CXX"),
        ("'g++", r"missing C\+\+ compiler"),
        ("false", r"failure of the C\+\+ compiler \(false\)"),
        ("true", r"failure of the C\+\+ compiler \(true\)"),
        ("g++ --no-such-flag", "no-such-flag"),
    ],
)
def test_without_a_working_compiler_a_batch_warns_once(tmp_path, monkeypatch, compiler, cause):
    with pytest.warns(UserWarning, match=f"running eager.*{cause}") as caught:
        assert not compiled_in(tmp_path, monkeypatch, compiler)
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_the_compiler_may_have_flags_a_launcher_and_spaces(tmp_path, monkeypatch):
    (spaced := tmp_path / "my g++").symlink_to(shutil.which("g++"))
    assert compiled_in(tmp_path, monkeypatch, f"env '{spaced}' -O2")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("obstacle", ["mode", "file"])
def test_a_cache_that_cannot_be_written_gets_a_temporary_build(tmp_path, monkeypatch, obstacle):
    cache = tmp_path / "cache"
    cache.mkdir(0o500) if obstacle == "mode" else cache.touch()
    assert compiled_in(cache, monkeypatch)


def test_training_goes_on_without_a_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("ORZOO_CACHE", str(tmp_path))
    monkeypatch.setenv("CXX", "false")
    settings = {"iterations": 1, "instances": 2, "validation_size": 2, "width": 16, "layers": 1}
    options = {"num_nodes": 5, "compile": True, "device": "cpu"}
    with pytest.warns(UserWarning, match="running eager") as caught:
        record = orzoo.learn.train("CVRP", tmp_path / "out.safetensors", options, **settings)
    assert (record.iteration, sum("eager" in str(one.message) for one in caught)) == (1, 1)


class Allowing(Rule):
    def __init__(self, test):
        self.test = test

    def allows(self, move):
        return self.test(move.vehicle.stops)


def assert_two_stops_a_route(test):
    options = {"instance": "test/servs_25_agents_10", "extra_rules": [Allowing(test)]}
    eager, built = (orzoo.make_batch("CVRP", 4, compile=on, **options) for on in (False, True))
    step = eager.reset(0)
    built.reset(0)
    while not step.done.all():
        action = eager.sample_action()
        step = eager.step(action)
        assert_same(built.step(action), step, tolerance=1e-6)
    assert max(len(route) for routes in built.solution() for route in routes) == 2
    return built


def test_a_users_rule_compiles_on_a_given_instance():
    assert assert_two_stops_a_route(lambda stops: stops < 2).compiled


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        (lambda stops: (stops + 1).lgamma() < 0.5, "the operation lgamma"),
        (lambda stops: stops < 2 + 0 * stops.max().item(), "item"),
        (lambda stops: torch.from_numpy(stops.numpy() < 2), "the operation numpy"),
        (lambda stops: stops < torch.full((4, 1), 2), "a batch of another size"),
    ],
)
def test_what_cannot_compile_runs_eager_and_is_named(test, cause):
    with pytest.warns(UserWarning, match=f"running eager.*{cause}"):
        assert not assert_two_stops_a_route(test).compiled


def test_a_rule_that_reads_past_its_table_raises():
    table = torch.ones(2)
    rule = Allowing(lambda stops: table[stops.long()] > 0)
    batch = orzoo.make_batch("CVRP", compile=True, extra_rules=[rule], num_nodes=5)
    batch.reset(0), batch.step([1])
    with pytest.raises(IndexError, match="out of range"):
        batch.step([2])


class Shuffling(orzoo.Game):
    """Its fields take one another's places, which a step in place must not mix up."""

    def __init__(self):
        self.spec = orzoo.Spec(num_actions=37, max_cycles=9, fields={"seen": orzoo.Field((37,))})

    def reset(self, instances, stream):
        return orzoo.core.tensors.Tensors(**{k: stream.uniform(k, 37).float() for k in "abcdefgh"})

    def observe(self, instances, state, agent=None):
        return {"seen": sum(getattr(state, name) * (k + 1) for k, name in enumerate("abcdefgh"))}

    def step(self, instances, state, turn):
        a, b, c, d, e, f, g, h = (getattr(state, name) for name in "abcdefgh")
        changed = {"a": b, "b": a, "c": c.roll(1, 1), "d": d + d.amax(1, keepdim=True) - c}
        changed |= {"e": e.scatter(1, turn.actions, 2.0), "f": e.flip(1), "g": g.cumsum(1) / 9}
        changed["h"] = torch.cat([h[:, 5:], f[:, :5]], 1)
        return state.replace(**changed), e.gather(1, turn.actions)[:, 0] + h.sum(1)


@pytest.mark.parametrize("guarded", [True, False])
def test_a_step_in_place_reads_each_field_before_it_is_replaced(guarded):
    class Own(Shuffling):
        def step(self, instances, state, turn):
            state, reward = super().step(instances, state, turn)
            return orzoo.Outcome(state, reward[:, None])

    Own.guarded = guarded
    built, eager = (orzoo.Batch(Own(), 3, compile=on) for on in (True, False))
    built.reset(0), eager.reset(0)
    for _ in range(8):
        action = eager.sample_action()
        assert_same(built.step(action), eager.step(action), tolerance=1e-4)
    assert built.compiled


@pytest.mark.parametrize("simultaneous", [False, True])
def test_a_rule_sees_the_same_axes_compiled_as_eager(simultaneous):
    class Summing(Rule):
        def charge(self, move):
            return move.back.sum(-1, keepdim=True).expand_as(move.leg)

    options = {"extra_rules": [Summing()], "num_nodes": 7, "num_agents": 3}
    built, eager = (
        orzoo.make_batch("CVRP", 4, compile=on, simultaneous=simultaneous, **options)
        for on in (True, False)
    )
    built.reset(0), eager.reset(0)
    for _ in range(9):
        action = eager.sample_action()
        assert_same(built.step(action), eager.step(action), tolerance=1e-5)
    assert built.compiled
