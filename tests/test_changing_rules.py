"""A user's code may change between episodes, as in a curriculum. Compiled steps follow it."""

import functools
import os
import random
import types
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import orzoo
from orzoo.coloring.generators import ErdosRenyi
from orzoo.compiler import stepper
from orzoo.compiler.watch import Watch
from orzoo.routing import Feature, Rule
from tests.contract.support import assert_same

SMALL = {"num_nodes": 6, "num_agents": 1, "capacity": 100, "features": {}}
LIMIT = 1
slow = functools.partial(pytest.param, marks=pytest.mark.exhaustive)


class Stops(Rule):
    """Its limit is read at every step."""

    def __init__(self, limit):
        self.limit = limit

    def allows(self, move):
        return move.vehicle.stops < self.limit()


class Tickets(Stops):
    """Its limit is read at the start of an episode."""

    def start(self, vehicle):
        return {"tickets": vehicle.stops + self.limit()}

    def allows(self, move):
        return move.vehicle.stops < move.vehicle.tickets


def longest(batch, step):
    """How many stops the rule lets the vehicle make, in the episode that has just begun."""
    stops = 0
    while step.action_mask[0, 1:].any():
        stops += 1
        step = batch.step([stops] * batch.batch_size)
    return stops


@dataclass(slots=True)
class Slotted:
    value: int


class Settings:
    value = 1
    unrelated = os

    @property
    def twice(self):
        return 2 * self.value


def holders(monkeypatch):
    """Ways to keep a number: what reads it, and what sets it."""
    plain, slotted, own = types.SimpleNamespace(value=1), Slotted(1), Settings()
    module, named, listed = types.ModuleType("config"), {"value": 1}, [[1]]
    module.value, array, tensor, layer = 1, np.ones(1), torch.ones(()), torch.nn.Linear(1, 1)
    bound = types.SimpleNamespace(tensor=torch.ones(()))
    kept = 1

    def keep(value):
        nonlocal kept
        kept = value

    return {
        "attribute": (lambda: plain.value, functools.partial(setattr, plain, "value")),
        "slot": (lambda: slotted.value, functools.partial(setattr, slotted, "value")),
        "class": (lambda: own.twice // 2, lambda n: monkeypatch.setattr(Settings, "value", n)),
        "module": (lambda: module.value, functools.partial(setattr, module, "value")),
        "global": (lambda: LIMIT, lambda n: monkeypatch.setitem(globals(), "LIMIT", n)),
        "closure": (lambda: kept, keep),
        "dict": (functools.partial(named.get, "value"), lambda n: named.update(value=n)),
        "list": (lambda: listed[0][0], functools.partial(listed[0].__setitem__, 0)),
        "array": (lambda: array[0], array.fill),
        "tensor": (lambda: tensor, tensor.data.fill_),
        "new tensor": (lambda: bound.tensor, lambda n: setattr(bound, "tensor", torch.tensor(n))),
        "network": (lambda: layer(torch.zeros(1)), layer.bias.data.fill_),
    }


@pytest.mark.parametrize("kind", holders(None))
def test_a_change_is_seen_wherever_the_number_is_kept(kind, monkeypatch):
    read, write = holders(monkeypatch)[kind]
    watch = Watch([Stops(read)])
    assert not watch.changed()
    write(3)
    assert (watch.changed(), watch.changed()) == (True, False)


def test_a_rule_that_reads_only_its_move_and_itself_is_seen_whole():
    @dataclass
    class Light(Rule):
        most: float = 5.0

        def allows(self, move):
            return torch.minimum(move.vehicle.load, move.leg * np.pi) < self.most

    assert not Watch([Light()]).changed()


@pytest.mark.parametrize(
    "read",
    [
        lambda: int(os.environ["LIMIT"]),
        lambda: np.random.randint(3),
        lambda: torch.load("limit.pt"),
        lambda: getattr(Settings, "".join(["val", "ue"])),
        np.random.default_rng(0).random,
        functools.partial(next, iter(range(9))),
    ],
)
def test_what_cannot_be_looked_into_has_always_changed(read):
    assert Watch([Stops(read)]).changed()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rule", [Stops, Tickets])
@pytest.mark.parametrize("begin", ["reset", "same_step", *map(slow, ("reset_rows", "next_step"))])
@pytest.mark.parametrize("compile", [False, True])
def test_a_change_takes_effect_by_the_next_episode(rule, begin, compile):
    held, autoreset = types.SimpleNamespace(value=1), begin.endswith("step") and begin
    options = SMALL | {"extra_rules": [rule(lambda: held.value)], "autoreset": autoreset}
    batch = orzoo.make_batch("CVRP", 2, compile=compile, **options)
    step = batch.reset(0)
    for following in (1, 1, 1, 3, 3, 1, 1):
        assert longest(batch, step) == held.value
        held.value = following
        step = batch.step([0, 0])
        if begin != "same_step":
            calls = {"reset": batch.reset, "reset_rows": lambda: batch.reset_rows([0, 1])}
            step = calls.get(begin, lambda: batch.step([0, 0]))()
    assert batch.compiled == compile


def test_episodes_stay_those_of_the_seed_while_a_rule_changes():
    held = types.SimpleNamespace(value=1)
    options = {"num_nodes": 6, "num_agents": 1, "autoreset": True}
    steady = orzoo.make_batch("CVRP", 3, **options, extra_rules=[Tickets(lambda: 9)])
    rules = [Tickets(lambda: 9 + 0 * held.value)]
    changing = orzoo.make_batch("CVRP", 3, **options, extra_rules=rules)
    steady.reset(0), changing.reset(0)
    for count in range(40):
        held.value = count // 7
        assert_same(changing.step(action := steady.sample_action()), steady.step(action))


def test_a_changed_feature_is_shown():
    scale = [1.0]
    features = {"agent": [Feature("scaled", lambda sight: sight.vehicle.stops + scale[0])]}
    batch = orzoo.make_batch("CVRP", compile=True, **SMALL | {"features": features})
    assert batch.reset(0).observation["agent_obs"] == 1
    scale[0] = 2.0
    assert batch.reset().observation["agent_obs"] == 2
    assert batch.compiled


def test_a_changed_generator_makes_the_next_graph():
    generator = ErdosRenyi(3, 0.0)
    batch = orzoo.make_batch("GraphColoring", compile=True, generator=generator)
    assert not any(batch.reset().observation["adj_matrix"].any() for _ in range(5))
    generator.edge_probability = 1.0
    assert batch.reset().observation["adj_matrix"].sum() == 6


@pytest.mark.parametrize(
    "draw",
    [
        lambda: 1 + 2 * np.random.rand(),
        lambda: 1 + (np.random.rand() < 2),
        lambda: 1 + (random.random() < 2),
        lambda rng=np.random.default_rng(0): 1 + (rng.random() < 2),  # noqa: B008
        lambda: 1 + torch.rand(()),
    ],
)
def test_a_step_that_draws_random_numbers_runs_eager(draw):
    batch = orzoo.make_batch("CVRP", compile=True, extra_rules=[Stops(draw)], **SMALL)
    with pytest.warns(UserWarning, match="running eager"):
        batch.reset(0)
    assert not batch.compiled


def test_a_number_drawn_at_the_start_is_drawn_for_each_episode():
    rng = np.random.default_rng(0)
    rules = [Tickets(lambda: int(rng.integers(1, 5)))]
    batch = orzoo.make_batch("CVRP", compile=True, extra_rules=rules, **SMALL)
    played = [longest(batch, batch.reset()) for _ in range(8)]
    assert played == np.random.default_rng(0).integers(1, 5, 8).tolist()
    assert batch.compiled


def test_a_rule_that_changes_too_often_runs_eager(monkeypatch):
    monkeypatch.setattr(stepper, "_ALLOWANCE", 4000)
    held = types.SimpleNamespace(value=1)
    rules = [Stops(lambda: held.value)]
    batch = orzoo.make_batch("CVRP", compile=True, extra_rules=rules, **SMALL)
    batch.reset(0)
    held.value = 2
    with pytest.warns(UserWarning, match="changes too often"):
        assert longest(batch, batch.reset()) == 2
