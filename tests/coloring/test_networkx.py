"""Which node a colour belongs to, and the graphs that the checker takes."""

import networkx as nx
import numpy as np
import pytest

from orzoo import InputError
from orzoo.coloring import check, write_instance, write_solution
from tests.coloring.support import PATH, finish, make

EDGES = [(3, 1), (1, 0), (0, 2), (2, 4)]


def colors_of(graph):
    batch = make(instance=graph)
    finish(batch, "greedy")
    return batch.solution(0)


@pytest.mark.parametrize("edges", [EDGES, np.array(EDGES).tolist()[::-1], list(np.array(EDGES))])
def test_a_label_from_0_is_its_nodes_number(edges):
    colors = colors_of(graph := nx.Graph([tuple(edge) for edge in edges]))
    assert all(colors[u] != colors[v] for u, v in edges)
    assert check(graph, colors).num_colors == 2
    assert check(graph, [0, 1, 1, 1, 0]).conflicts == [(1, 3)]


@pytest.mark.parametrize("label", [str, lambda node: node + 1, lambda node: (node, "x")])
def test_other_labels_keep_the_graphs_order(label):
    graph = nx.Graph([(label(u), label(v)) for u, v in EDGES])
    by_label = dict(zip(graph.nodes, colors_of(graph), strict=True))
    assert all(by_label[u] != by_label[v] for u, v in graph.edges)
    assert check(graph, dict(sorted(by_label.items()))).feasible


def test_the_checker_takes_what_instance_takes(tmp_path):
    write_instance(file := tmp_path / "a.col", PATH)
    mapping = {"num_nodes": 4, "edges": list(PATH.edges())}
    for graph in (file, str(file), mapping, PATH.adj_matrix.tolist(), [PATH], nx.path_graph(4)):
        assert check(graph, [0, 1, 1, 0]).conflicts == [(1, 2)]
    with pytest.raises(InputError, match="one graph, not for a list of 2"):
        check([PATH, PATH], [0, 1, 0, 1])


def test_a_dicts_keys_are_not_taken_for_colours(tmp_path):
    report = check(PATH, {0: 0, 1: 0, 3: 0})
    assert (report.conflicts, report.uncolored) == ([(0, 1)], [2])
    with pytest.raises(InputError, match="4 has a colour, but is not a node"):
        check(PATH, {4: 0})
    with pytest.raises(InputError, match="as a list"):
        write_solution(tmp_path / "a.colours", {0: 1})
