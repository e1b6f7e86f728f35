import sys

import pytest

from orzoo import InputError, MissingExtra
from orzoo.maenvs import cvrp, mdvrptw, mtvrp
from tests.maenvs.support import SMALL, follow, line, make, play


@pytest.fixture
def shown(monkeypatch):
    """The figures that would have appeared."""
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    figures = []
    monkeypatch.setattr(pyplot, "show", lambda: figures.append(pyplot.gcf()))
    yield figures
    pyplot.close("all")


def arrows(ax):
    return [(text.xyann[0], text.xy[0]) for text in ax.texts if text.arrow_patch]


def test_an_instance_shows_its_customers_and_depot(shown):
    cvrp.plot_instance_coords(line([1, 3]))
    (ax,) = shown[0].axes
    assert [dots.get_offsets()[:, 0].tolist() for dots in ax.collections] == [[1, 3], [0]]
    assert [text.get_text() for text in ax.texts] == ["0", "1", "2"]
    with pytest.raises(InputError, match="rows 0 to 0"):
        cvrp.plot_instance_coords(line([1]), batch_idx=1)


def test_different_rows_are_drawn_side_by_side(shown):
    env = make(cvrp)
    env.reset(**SMALL)
    _, panels, rows = cvrp.plot_env_random_batch_instances(env, 3, show=False, return_objects=True)
    assert (len(set(rows)), shown) == (3, [])
    for ax, row in zip(panels, rows, strict=True):
        assert ax.collections[0].get_offsets().tolist() == env.td_state["coords"][row, 1:].tolist()


def test_only_legs_that_were_driven_are_drawn(shown):
    env = make(mtvrp)
    for is_open in (0, 1):
        follow(env, env.reset(instance_dict=line([1, 3, 4], open_routes=[is_open])), [1, 2, 0, 3])
        mtvrp.plot_solution(env, 0)
    closed, opened = (arrows(figure.axes[0]) for figure in shown)
    assert closed == [(0, 1), (1, 3), (3, 0), (0, 4)]
    assert opened == [(0, 1), (1, 3), (0, 4)]


def test_each_depot_can_have_its_own_panel(shown):
    env = make(mdvrptw)
    play(env, env.reset(num_depots=2, **SMALL))
    mdvrptw.plot_solution(env, 1, per_depot_subplots=True)
    shown[0].canvas.draw()
    edges = mdvrptw.get_solution(env, 1)["edges"]
    wanted = [sum(len(edges[k]) for k in range(depot, 6, 2)) for depot in (0, 1)]
    assert [len(arrows(ax)) for ax in shown[0].axes] == wanted


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(MissingExtra, match="maenvs"):
        cvrp.plot_instance_coords(line([1]))
