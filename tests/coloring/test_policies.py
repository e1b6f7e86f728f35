"""First fit, DSATUR and the expert, against known means, NetworkX and brute force."""

from itertools import count

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import orzoo
from orzoo.coloring import check
from tests.coloring.support import finish, first_fit, graphs, make, orders, seeds
from tests.support import BENCHMARKS, expected_rows, needs_shared


@pytest.mark.parametrize(
    ("policy", "options", "mean"),
    [
        ("random", {}, 16.84),
        (first_fit, {}, 10.7),
        (first_fit, {"simultaneous": True}, 10.7),
        (first_fit, {"order": "degree"}, 9.87),
        (first_fit, {"order": "saturation"}, 9.56),
        ("greedy", {}, 9.56),
    ],
)
def test_mean_colours_on_default_graphs(policy, options, mean):
    batch = make(4000, **options)  # so that 0.1 is five standard errors
    finish(batch, policy)
    assert batch.metrics()["valid"].all()
    assert batch.metrics()["num_colors"].mean().item() == pytest.approx(mean, abs=0.1)


@given(graphs(20), orders, st.booleans())
def test_greedy_is_dsatur_whatever_the_order(graph, order, simultaneous):
    planned = make(instance=graph, order=order, simultaneous=simultaneous)
    played = make(instance=graph, order="saturation")
    finish(planned, "greedy")
    finish(played, first_fit)
    theirs = nx.greedy_color(nx.from_numpy_array(graph.adj_matrix), "DSATUR")
    assert planned.solution(0) == played.solution(0) == [theirs[node] for node in sorted(theirs)]


def fewest(graph, colors):
    """The fewest colours that complete a partial colouring, by backtracking."""

    def fits(colors, palette):
        if -1 not in colors:
            return True
        node = colors.index(-1)
        taken = {color for color, near in zip(colors, graph.adj_matrix[node], strict=True) if near}
        options = ([*colors[:node], color, *colors[node + 1 :]] for color in palette - taken)
        return any(fits(option, palette) for option in options)

    used = set(colors) - {-1}
    return len(used) + next(n for n in count() if fits(colors, used | set(range(100, 100 + n))))


@given(graphs(8), seeds, st.integers(0, 4))
def test_the_expert_finishes_small_colourings_optimally(graph, seed, moves):
    batch = make(instance=graph)
    batch.reset(seed)
    for _ in range(moves):
        batch.step(batch.sample_action())
    best = fewest(graph, batch.solution(0))
    finish(batch, "expert", seed=None)
    assert batch.results() == [{"num_colors": best, "valid": True, "uncolored": 0}]


@pytest.mark.parametrize("autoreset", ["same_step", "next_step"])
@pytest.mark.parametrize("simultaneous", [False, True])
@pytest.mark.parametrize("policy", ["greedy", "expert"])
def test_a_policy_recovers_from_other_moves_and_resets(policy, simultaneous, autoreset):
    batch = make(4, num_nodes=15, simultaneous=simultaneous, autoreset=autoreset)
    act = orzoo.make_policy(policy, batch, **({"iterations": 50} if policy == "expert" else {}))
    step, whole = batch.reset(0), 0
    for turn in range(32):
        if turn == 20:
            batch.state = batch.state[[1, 1, 0, 3]]
        step = batch.step(act(batch.last) if turn % 3 else batch.sample_action())
        assert not step.info["illegal_action"].any()
        whole += step.info["valid"].sum()
    assert whole >= 4


def test_the_expert_is_repeatable_and_never_worse_than_dsatur():
    batch, found = make(4, num_nodes=40, edge_probability=0.5), []
    for policy, effort in [("greedy", {}), ("expert", {"seconds": 0})] + 2 * [
        ("expert", {"iterations": 300})
    ]:
        finish(batch, policy, **effort)
        found.append(batch.solution())
    assert (found[0], found[2]) == (found[1], found[3])
    gains = [len(set(a)) - len(set(b)) for a, b in zip(found[0], found[2], strict=True)]
    assert min(gains) >= 0 < max(gains)


@needs_shared
@pytest.mark.parametrize("row", expected_rows("dimacs"), ids=lambda row: row["instance"])
def test_the_expert_reaches_the_chromatic_number(row):
    batch = make(instance=BENCHMARKS / row["instance"], simultaneous=True)
    hard = row["instance"].endswith(("DSJC125.1.col", "le450_5a.col"))
    finish(batch, "expert", iterations=40_000 if hard else 5000)
    report = check(batch.instance(), batch.solution(0))
    assert (report.feasible, report.num_colors) == (True, int(row["published"]))


@pytest.mark.exhaustive
def test_the_largest_graph_is_played():
    batch = make(num_nodes=10_000, edge_probability=0.001)
    finish(batch, "greedy")
    assert check(batch.instance(), batch.solution(0)).feasible
    assert batch.results()[0]["num_colors"] <= 7
