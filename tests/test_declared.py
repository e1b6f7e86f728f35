"""States and instance tables that declare their fields."""

import copy
import pickle
import re
import subprocess
import sys

import pytest
import torch
from torch import Tensor

import orzoo
from orzoo import optional, required
from orzoo.compiler import rewrites
from orzoo.core.tensors import as_traced
from orzoo.routing import Rule
from orzoo.routing.state import RoutingState, RoutingTable
from tests.support import ROOT

ONE = torch.ones(2, 3)


class Prices(orzoo.InstanceTable):
    price: Tensor = required("I N")

    @property
    def dearest(self):
        return self.price.amax(1)


class Basket(orzoo.GameState):
    held: Tensor = required("B N")
    coupon: Tensor = optional("B (N) 1")

    @property
    def count(self):
        return self.held.sum(1)

    @property
    def misread(self):
        return self.hled


class Shop(orzoo.Game):
    def __init__(self):
        fields = {"held": orzoo.Field((3,), high=9)}
        self.spec = orzoo.Spec(num_actions=3, max_cycles=9, fields=fields)

    def generate(self, stream):
        return Prices(price=stream.uniform("price", 3).float())

    def reset(self, instances, stream):
        return Basket(held=torch.zeros_like(instances.price))

    def observe(self, instances, state, agent=None):
        return {"held": state.held}

    def step(self, instances, state, turn):
        after = state.replace(held=state.held + (torch.arange(3) == turn.actions))
        return after, after.count * instances.dearest


def misspellings(state):
    yield lambda: state.hled
    yield lambda: state.misread
    yield lambda: state.replace(hled=state.held)
    yield lambda: state.take(torch.tensor([0])).replace(hled=state.held)
    yield lambda: Basket(hled=state.held)


@pytest.mark.parametrize("compile", [False, True])
def test_a_state_keeps_its_class_and_refuses_other_names(compile):
    batch = orzoo.Batch(Shop(), 2, compile=compile, autoreset=True)
    batch.reset(seed=0)
    for _ in range(11):
        step = batch.step(torch.tensor([0, 2]))
    assert batch.compiled == compile
    assert torch.equal(step.reward, 2 * batch.state.instances.price.amax(1))
    rows = batch.state.rows
    for state in (rows, pickle.loads(pickle.dumps(rows)), copy.deepcopy(rows)):
        assert isinstance(state, Basket)
        assert state.count.tolist() == [2, 2]
        assert "coupon" not in state
        assert not hasattr(state, "coupon")
        assert "coupon" in state.replace(coupon=ONE[:, :1])
        for misspelt in misspellings(state):
            with pytest.raises(TypeError, match="Basket has no field 'hled'; did you mean 'held'"):
                misspelt()
    with pytest.raises(TypeError, match="Prices has no field 'prise'"):
        _ = batch.state.instances.prise


def test_a_view_of_a_table_can_be_narrowed():
    view = Prices(price=torch.arange(3.0)[:, None]).select(torch.tensor([2, 2, 0]))
    assert (len(view), view.select(torch.tensor([2, 1])).dearest.tolist()) == (3, [0, 2])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"held": ONE[:, :2]}, r"Basket.held is declared as \[B N\], but is \[2, 2\]"),
        ({"held": ONE[0]}, "Basket.held is declared"),
        ({"coupon": ONE}, "Basket.coupon is declared"),
        ({"coupon": torch.ones(2, 2, 1)}, "Basket.coupon is declared"),
        (None, "Basket.held is required"),
    ],
)
def test_shapes_are_checked_against_their_declarations(changes, cause):
    batch = orzoo.Batch(Shop(), 2)
    batch.reset(seed=0)
    table, rows = batch.state.table, batch.state.rows
    for coupon in (ONE[:, :1], ONE[..., None]):
        orzoo.State(table, rows.replace(coupon=coupon)).check()
    bare = Basket(**{name: value for name, value in vars(rows).items() if name != "held"})
    with pytest.raises(TypeError, match=cause):
        orzoo.State(table, rows.replace(**changes) if changes else bare).check()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"done": required("B")}, "cannot declare 'done'"),
        ({"replace": required("B")}, "cannot declare 'replace'"),
        ({"__annotations__": {"clock": Tensor}}, "clock needs its shape"),
    ],
)
def test_a_wrong_declaration_is_refused(body, cause):
    with pytest.raises(TypeError, match=cause):
        type("Mine", (orzoo.GameState,), body)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GraphColoring", {"order": "saturation"}),
        ("GraphColoring", {"simultaneous": True}),
        ("Grid", {"simultaneous": False}),
        ("DSVRPTW", {"selector": "random", "reward": "sparse"}),
        ("DVRPTW", {"simultaneous": True}),
    ],
)
def test_optional_fields_have_their_shapes_on_every_path(name, options):
    batch = orzoo.make_batch(name, 2, **options)
    batch.reset(seed=0)
    kind = type(batch.state.rows)
    for _ in range(15):  # by then the step is taped
        batch.step(batch.sample_action())
        batch.state.check()
    assert type(batch.state.rows) is kind


class Counts(Rule):
    def __init__(self, kept, advanced):
        self.kept, self.advanced = kept, advanced

    def start(self, vehicle):
        return {self.kept: vehicle.length}

    def advance(self, move):
        return {self.advanced: getattr(move.vehicle, self.kept) + 1}


def test_a_users_rule_adds_fields_of_its_own_but_none_of_the_engines():
    batch = orzoo.make_batch("CVRP", extra_rules=[Counts("visits", "visits")])
    batch.reset(seed=0)
    batch.step(batch.sample_action())
    assert batch.state.rows.visits.sum() == 1
    with pytest.raises(TypeError, match="no field 'vists'"):
        orzoo.make_batch("CVRP", extra_rules=[Counts("visits", "vists")]).reset(seed=0)
    for name in ("charged", "waiting", "lost", "legal"):  # absent from CVRP, or added later
        with pytest.raises(orzoo.InputError, match=f"cannot name its field '{name}'"):
            orzoo.make_batch("CVRP", extra_rules=[Counts(name, name)]).reset(seed=0)


def test_routing_asks_only_for_declared_fields():
    holders = "state|after|before|instances|table|sample|node|vehicle|fleet|instance|rows"
    asking = re.compile(rf'"(\w+)" (?:not )?in (?:\w+\.)*(?:{holders})\b(?![.\[])')
    files = "engine game move objective policies roads rules spares table waiting observations/*"
    folder = ROOT / "src" / "orzoo" / "routing"
    paths = [path for name in files.split() for path in folder.glob(f"{name}.py")]
    asked = {name for path in paths for name in asking.findall(path.read_text("utf-8"))}
    assert len(asked) > 30
    assert asked - RoutingState.declared.keys() - RoutingTable.declared.keys() == set()


def test_rewrites_give_the_same_bits():
    random = torch.Generator().manual_seed(0)
    a, b = torch.rand(2, 64, 9, generator=random)
    index, flags = torch.randint(7, (64, 1), generator=random), (a > 0.5).float()
    calls = [
        lambda: rewrites.add_at(a, index, b[:, :1]),
        lambda: rewrites.windows(a, index % 4, 2, 4),
        lambda: rewrites.around(a, index + 1, (0, -1, 1)),
        lambda: rewrites.argmin(flags),
        lambda: rewrites.chosen((torch.arange(9) == index).float()),
        lambda: rewrites.as_bool(flags).bool(),
        lambda: rewrites.where_all([a > 0.2, b[:, :1] > 0.3], flags),
        lambda: rewrites.stack_last([a, b[:, :1]], flags),
        lambda: rewrites.stack_at([a, b[:, :1]], flags, index),
    ]
    eager = [call() for call in calls]
    with as_traced():
        assert all(torch.equal(call(), one) for call, one in zip(calls, eager, strict=True))


@pytest.mark.exhaustive
def test_mypy_finds_a_misspelt_field(tmp_path):
    wrong = ["s.clokc", "s.replace(clokc=s.clock)", "RoutingState(clokc=s.clock)", "t.demnad"]
    lines = [
        "from orzoo.routing.state import RoutingState, RoutingTable",
        "def use(s: RoutingState, t: RoutingTable) -> None:",
        "    s.replace(clock=t.select(s.instance).leaves, done=s.done).clock",
        *(f"    {line}" for line in wrong),
    ]
    (path := tmp_path / "use.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "src", path]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r"use.py:(\d+): error", report) == ["4", "5", "6", "7"]
