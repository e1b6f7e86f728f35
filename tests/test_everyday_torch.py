"""What a user may write in a rule or a game: compiled as eager, as the manual lists it."""

import functools
import math
import re
from fractions import Fraction

import gymnasium as gym
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import orzoo
from orzoo import registry
from orzoo.compiler.errors import Unsupported
from orzoo.routing import Feature, Rule
from tests.contract.support import assert_same
from tests.everyday import CLOSE, EXACT, alike, differing, evaluated, in_one_build, lines, tensors
from tests.rowwise import rowwise
from tests.support import ROOT

KINDS = {**EXACT, **CLOSE}
COMMONEST = lines("""
    x.mean(1); x**2; n.square(); n.max(1); m.norm(dim=2); x.hypot(x + 1); torch.cdist(m, m, 1)
    F.one_hot(i, N); n.sort(); n.topk(min(N, 2)); x @ W; x.round(); x.roll(1, 1); x.flip(1)
    F.pad(x, (1, 0)); n.cummax(1); x.sigmoid(); n.count_nonzero(1); x % 0.3; x.repeat(1, 2)
    x.prod(1); put(x, f, 0); x[torch.arange(B), i]; put(x, (torch.arange(B), i), 0)
""")

pytestmark = pytest.mark.filterwarnings("ignore:torch.searchsorted")


def slow(*values, **more):
    return pytest.param(*values, marks=pytest.mark.exhaustive, **more)


@pytest.mark.parametrize("width", [4, *map(slow, (1, 2, 16, 21, 77))])
@pytest.mark.parametrize("kind", KINDS)
def test_an_expression_gives_what_torch_gives(kind, width):
    assert differing(KINDS[kind], width, tolerance=1e-4 * (kind in CLOSE)) == []


def against_the_median_of_three(length):
    """Each pivot is among the least, so that a quicksort gives up and takes a heap."""
    places, keys = list(range(length)), [length] * length
    for first in range(0, length - 4, 2):
        middle = first + (length - first) // 2
        keys[places[first + 1]], keys[places[middle]] = first, first + 1
        places[first], places[middle] = places[middle], places[first]
        places[first], places[first + 1] = places[first + 1], places[first]
    return keys


def test_long_rows_sort_as_in_torch_whatever_their_order():
    def sorted_(n):
        few = [n.topk(k, largest=k % 2 == 0).indices for k in (5, 31, 32, 1001, 1999)]
        return [n.argsort(), n.argsort(descending=True), n.argsort(stable=True), *few]

    rising, noise = torch.arange(2000), torch.Generator().manual_seed(0)
    rows = [rising, -rising, rising * 0, rising % 7, rising.minimum(2000 - rising)]
    rows += [torch.randint(99, (2000,), generator=noise)]
    rows += [torch.tensor(against_the_median_of_three(2000)) // 2]
    assert all(alike(*pair) for pair in in_one_build(sorted_, torch.stack(rows)))


def test_hypot_of_doubles_is_correctly_rounded():
    noise = torch.Generator().manual_seed(0)
    scales = torch.tensor([1, 1e-300, 1e300, 1e-130, 1e130], dtype=torch.float64)[:, None]
    a, b = torch.randn(2, 5, 400, dtype=torch.float64, generator=noise) * scales
    made = rowwise(torch.hypot, a, b)(a, b)
    for across, up, root in zip(*(one.flatten().tolist() for one in (a, b, made)), strict=True):
        low, high = ((Fraction(root) + Fraction(math.nextafter(root, to))) / 2 for to in (0, 1e308))
        assert low**2 <= Fraction(across) ** 2 + Fraction(up) ** 2 <= high**2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_remainder_is_exact_beside_a_multiple_and_far_from_the_divisor(dtype):
    noise = torch.Generator().manual_seed(0)
    b, size = torch.randn(2, 3, 800, dtype=dtype, generator=noise)
    a = b * (size * 10.0 ** (torch.arange(800) % 25)).round()
    a = torch.stack([a[0], a[1].nextafter(a[1] * 0), a[2].nextafter(a[2] * 2)])
    pairs = in_one_build(lambda a, b: [a.fmod(b), a % b, a // b], a, b)
    assert all(alike(*pair) for pair in pairs)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_small_network_and_a_table_made_at_first_use(mode):
    layers = torch.nn.Linear(3, 4), torch.nn.ReLU(), torch.nn.Linear(4, 2)
    network, table = torch.nn.Sequential(*layers), functools.cache(lambda: torch.arange(2.0) / 3)
    m = tensors(5, 6)["m"]
    with mode():
        made = rowwise(lambda m: network(m) + table(), m)(m)
        torch.testing.assert_close(made, network(m) + table())


EXPRESSIONS = [one for kind in EXACT.values() for one in kind]
LAYOUTS = [
    lambda v: v,
    lambda v: v.movedim(0, -1).contiguous().movedim(-1, 0),
    lambda v: torch.stack([v, v], 2)[:, :, 1],
    lambda v: v[:, :1].expand_as(v),
]
FLOATS = [torch.float32, torch.float64]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8]
PROGRAMS = st.lists(
    st.tuples(st.sampled_from(EXPRESSIONS), st.sampled_from(LAYOUTS), st.integers(0, 9)),
    min_size=12,
    max_size=25,
)


def run(step, known):
    """An expression's results. Those that fit become what later ones read."""
    expression, layout, number = step
    results = evaluated(expression, known)
    for value in results:
        if value.is_floating_point():
            # Which zero is the greater depends, in torch, on where a vector ends.
            name, value = "x", value.nan_to_num().clamp(-99, 99).to(FLOATS[number % 2]) + 0.0
        else:
            name = "f" if value.dtype == torch.bool else "n"
            value = value if name == "f" else value.clamp(max=99).to(INTEGERS[number % 5])
        for one in (name, "m") if name == "x" else name:
            if value.shape == known[one].shape:
                known[one] = layout(value)
    return [value + 0.0 if value.is_floating_point() else value for value in results]


def assert_program_as_torch(steps, width):
    given, valid = tensors(11, width), []
    constant = {"W": given["m"][0] * 2}
    known = given | constant
    for step in steps:
        try:
            run(step, known)
            valid.append(step)
        except RuntimeError:  # torch refuses these types together
            continue

    def program(*values):
        known = dict(zip(given, values, strict=True)) | constant
        return [values[0], *(value for step in valid for value in run(step, known))]

    pairs = in_one_build(program, *given.values())
    assert [k for k, pair in enumerate(pairs) if not alike(*pair)] == []


@settings(max_examples=2)
@given(PROGRAMS, st.integers(2, 40))
def test_a_random_program_gives_what_torch_gives(steps, width):
    assert_program_as_torch(steps, width)


@pytest.mark.exhaustive
@settings(max_examples=100)
@given(PROGRAMS, st.integers(1, 80))
def test_many_random_programs_give_what_torch_gives(steps, width):
    assert_program_as_torch(steps, width)


def assert_refused(expression, cause=None):
    given = tensors(4, 6)
    constants = {"W": given["m"][0], "T": torch.rand(9, 6)}
    evaluated(expression, given | constants)

    def function(*values):
        return evaluated(expression, dict(zip(given, values, strict=True)) | constants)[0]

    with pytest.raises(Unsupported, match=cause):
        rowwise(function, *given.values())


@pytest.mark.parametrize(
    "expression",
    lines("""
        x - x.mean(); x - x.mean(0); x / x.std(); x / x.norm(); x * x.prod(0); x + x.max(0).values
        x * x.count_nonzero(); x.sort(0); i.argsort(); x + x.topk(1, 0).values; x - x.median()
        x.roll(1); x.roll(6, 0); i.roll(1); i.flip(0); x.cummax(0); x.cumprod(0); x.softmax(0)
        x @ x.T; x @ (x.T @ x); x + x[:, 0] @ x; torch.cdist(x, x); torch.einsum("bi,ci->bi", x, x)
        n + x.argmax(); i + i.argmin()
        x.tril(); i.diag(); x.repeat(2, 1); F.pad(x, (0, 0, 1, -1)); x.diff(dim=0); torch.eye(B)
        torch.isin(n, i); torch.bucketize(i, i); F.one_hot(i); F.one_hot(i % 2, B); x[:, i]
        x[i % 2]; x[torch.arange(B).flip(0), i]; x[torch.arange(B) * 0, i]
        x[torch.arange(-1, B - 1), i]; x[torch.arange(B), torch.arange(B)]; T[torch.arange(B), i]
        T[:B]; x + T[B]; x[:, B]; torch.arange(B); x + torch.tensor([B, 1])[0]
        x + torch.tensor(range(B))[:, None]; put(x, (slice(None), i), 0); put(x, i % 2, 0)
        put(x, 0, 0); x + put(W[:, 0], i, 0); T.gather(1, p); x.scatter(1, p, T)
        x.index_fill(1, i, 0); x + x[f].sum(); x * len(x[f]); put(x, f, x[f].flip(0))
        put(x, f, x[f.flip(1)]); put(x, f, x[f] - x[f].mean())
    """),
)
def test_what_mixes_rows_is_refused(expression):
    assert_refused(expression)


def test_a_product_too_large_to_record_is_refused():
    with pytest.raises(Unsupported, match="ten million terms"):
        rowwise(lambda x: x @ x, torch.ones(1, 400, 400))


@pytest.mark.parametrize("expression", ["F.one_hot(i, N)", "put(x, (torch.arange(B), i), 0)"])
def test_an_index_out_of_range_raises(expression):
    x, i = torch.ones(2, 5), torch.tensor([0, 5])
    with pytest.raises(IndexError, match="out of range"):
        rowwise(lambda x, i: evaluated(expression, {"x": x, "i": i})[0], x, i)(x, i)


def listed(start):
    section = (ROOT / "docs" / "extending.md").read_text("utf-8").partition("### What compiles")[2]
    rows = re.findall(rf"^\| {start}.*", section.partition("\n#")[0], re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(rows)))


def test_the_manual_lists_the_functions_that_are_tested():
    every = " ".join(one for kind in KINDS.values() for one in kind)
    called = {name.rstrip("_") for name in re.findall(r"\.(\w+)\(", every)}
    assert listed("(?!Not)") == called


def test_what_the_manual_lists_as_not_compiling_is_refused():
    refused = {
        "nonzero": "x + f.nonzero().sum()",
        "unique": "x + n.unique().sum()",
        "masked_select": "x + x.masked_select(f).sum()",
        "bincount": "x + p[:, 0].bincount().sum()",
        "kthvalue": "x.kthvalue(2)",
        "mode": "n.mode()",
        "lgamma": "x.lgamma()",
        "conv1d": "F.conv1d(m, T[..., None])",
        "rand_like": "torch.rand_like(x)",
    }
    assert listed("Not") == set(refused)
    for expression in refused.values():
        assert_refused(expression)


def features(expressions, x):
    """[B, F]: the expressions, on tensors that are made from `x`, [B, N]."""
    n, width = (x * 37).long() % 19 - 9, x.shape[1]
    known = {"x": x, "o": (n / 2).where(n != 3, math.inf), "n": n, "f": n > 0, "p": n % width}
    known |= {"i": n[:, 0] % width, "m": torch.stack([x, x * x, n / 4], 2)}
    known["W"] = torch.arange(width * 3.0).view(width, 3) / 8 - 1
    made = [value for one in expressions for value in evaluated(one, known)]
    return torch.cat([v.reshape(len(x), -1).float() for v in made], 1).nan_to_num().clamp(-9, 9)


class Weighing(Rule):
    def __init__(self, expressions):
        self.expressions = expressions

    def start(self, vehicle):
        return {"weighed": vehicle.length}

    def allows(self, move):
        return (move.leg**2).round(decimals=1) % 0.3 < 0.25

    def advance(self, move):
        x = torch.stack([one.amax(1) for one in (move.leg, move.node.x, move.node.y)], 1)
        made = features(self.expressions, x)
        return {"weighed": (made @ torch.linspace(0, 1, made.shape[1]))[:, None]}


class Values(orzoo.InstanceTable):
    x: torch.Tensor = orzoo.required("I N")


class Shifted(orzoo.GameState):
    x: torch.Tensor = orzoo.required("B N")


def game_of(expressions):
    class Shifting(orzoo.Game[Values, Shifted]):
        """Each action takes a value away."""

        def __init__(self):
            field = orzoo.Field((features(expressions, torch.ones(2, 7)).shape[1],), low=-9, high=9)
            self.spec = orzoo.Spec(num_actions=7, max_cycles=9, fields={"all": field})

        def generate(self, stream):
            return Values(x=stream.uniform("x", 7).float())

        def reset(self, instances, stream):
            return Shifted(x=instances.x)

        def action_mask(self, instances, state):
            return state.x**2 > 0.01

        def observe(self, instances, state, agent=None):
            return {"all": features(expressions, state.x)}

        def step(self, instances, state, turn):
            x, at = state.x.clone(), (torch.arange(len(state.x)), turn.actions[:, 0])
            x[at] = 0
            x[x > 0.8] -= 0.25
            return state.replace(x=x.roll(1, 1)), state.x[at]

    return Shifting


def assert_compiles_and_plays_as_eager(name, **options):
    eager, built = (orzoo.make_batch(name, 5, compile=on, **options) for on in (False, True))
    step = eager.reset(0)
    built.reset(0)
    while not step.done.all():
        action = eager.sample_action()
        step = eager.step(action)
        assert_same(built.step(action), step, tolerance=1e-3)
    assert built.compiled


IN_USE = pytest.mark.parametrize(
    "expressions",
    [pytest.param(COMMONEST, id="commonest"), *(slow(v, id=k) for k, v in KINDS.items())],
)


@IN_USE
def test_in_a_rule(expressions):
    weighed = Feature("weighed", lambda context: context.vehicle.weighed, bounds=(-1e6, 1e6))
    options = {"extra_rules": [Weighing(expressions)], "features": {"agent": [weighed]}}
    assert_compiles_and_plays_as_eager("CVRP", num_nodes=9, **options)


@IN_USE
def test_in_a_game(expressions):
    name = "mine/Shifting-v0"
    orzoo.register(name, game_of(expressions))
    try:
        assert_compiles_and_plays_as_eager(name)
    finally:
        del registry.FAMILY_OF[name], gym.registry[name]
