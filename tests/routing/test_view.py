import dataclasses

import numpy as np
import pytest

from orzoo.render.canvas import ALERT, INK, WHITE, Canvas, agent_color
from orzoo.routing import viewer
from orzoo.routing.instance import Instance
from orzoo.routing.viewer import HEIGHT, WIDTH, Scene, draw

COORDS = [[0, 0], [10, 0], [10, 10], [0, 10], [-10, 5]]
INSTANCE = Instance(coords=COORDS, demand=[0, 3, 4, 2, 1], capacity=8, num_vehicles=2, horizon=90)
MIDWAY = Scene(
    instance=INSTANCE,
    title="midway",
    paths=[[0, 1, 2, 0], [0, 3]],
    served=[False, True, True, True, False],
    hidden=[False] * 5,
    active=[False, True],
    acting=[1],
    clock=[34.1, 10],
    load=[7, 2],
    distance=44.1,
)


def midway(**changes):
    return dataclasses.replace(MIDWAY, **changes)


def at_node(scene, node):
    x, y = viewer._pixels(scene.instance)[node]
    return tuple(draw(scene)[int(y), int(x)])


def count(pixels, color):
    return (pixels == color).all(-1).sum()


def map_of(scene):
    left, top, width, height = viewer._MAP
    return draw(scene)[top : top + height, left : left + width]


def panel_of(scene):
    return draw(scene)[viewer._TOP : viewer._BOTTOM, viewer._LEFT :]


@pytest.fixture
def words(monkeypatch):
    """What a scene's picture says."""

    def words(scene):
        written = []
        monkeypatch.setattr(Canvas, "text", lambda _, at, text, *a, **k: written.append(text) or 0)
        draw(scene)
        return written

    return words


def test_a_picture_is_a_new_array_and_always_the_same():
    first = draw(MIDWAY)
    assert (first.shape, first.dtype) == ((HEIGHT, WIDTH, 3), np.uint8)
    kept = first.copy()
    first[:] = 0
    assert np.array_equal(draw(MIDWAY), kept)


def test_a_served_customer_has_its_vehicles_colour_and_an_unserved_one_is_hollow():
    assert [at_node(MIDWAY, node) for node in (0, 1, 4)] == [INK, agent_color(0), WHITE]


def test_the_map_has_one_scale_and_y_points_up():
    depot, east, north_east, *_ = np.array(viewer._pixels(INSTANCE))
    step = east[0] - depot[0]
    assert step > 100
    assert north_east - depot == pytest.approx([step, -step], abs=1)


def test_a_hidden_customer_is_not_drawn():
    hidden = midway(hidden=[False] * 4 + [True])
    x, y = map(int, viewer._pixels(INSTANCE)[4])
    around = np.s_[y - 10 : y + 10, x - 10 : x + 10]
    assert (draw(hidden)[around] == 255).all()
    assert (draw(MIDWAY)[around] != 255).any()


def test_an_open_route_has_no_leg_home():
    opened = midway(instance=INSTANCE.replace(open_routes=True))
    assert np.array_equal(map_of(opened), map_of(midway(paths=[[0, 1, 2], [0, 3]])))
    assert not np.array_equal(map_of(opened), map_of(MIDWAY))


def test_the_totals_and_the_clock_of_the_acting_vehicle_are_written(words):
    assert {"midway", "3 / 4", "44.1", "10 / 90", "2 / 2", "Load / 8"} <= set(words(MIDWAY))
    assert {"finished", "34.1 / 90"} <= set(words(midway(acting=[])))


def test_the_customers_of_a_small_instance_are_numbered(words):
    def numbered(size):
        instance = Instance(coords=[[k, k % 7] for k in range(size)], num_vehicles=2)
        hidden = [node == 24 for node in range(size)]
        scene = midway(instance=instance, served=[False] * size, hidden=hidden)
        return {"23", "24", "25"} & set(words(scene))

    assert (numbered(40), numbered(41)) == ({"23", "25"}, set())


def test_a_bar_is_as_long_as_its_load():
    def bar(load):
        return count(panel_of(midway(load=[load, 0], clock=[0, 0])), agent_color(0))

    assert bar(0) == 0
    assert bar(8) == 2 * bar(4) > 0


def test_a_late_vehicle_is_marked(monkeypatch):
    colors = []
    monkeypatch.setattr(Canvas, "text", lambda _, *args, **k: colors.extend(args[3:]) or 0)
    draw(MIDWAY)
    assert ALERT not in colors
    draw(midway(clock=[91, 10]))
    assert colors.count(ALERT) == 1


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"prize": [0, 1, 2, 4, 8]}, "7 / 15"),
        ({"end_depot": 4, "demand": None}, "end depot"),
        ({"demand": [0, 3, -3, 1, -1], "pickup_of": [-1, -1, 1, -1, 3]}, "pickup"),
        ({"demand": None, "backhaul": [0, 1, 0, 0, 0], "backhaul_mode": "mixed"}, "backhaul"),
        ({"capacity": [8, 9]}, "Load / limit"),
        ({"open_routes": True}, "open routes: no return"),
    ],
)
def test_only_what_an_instance_has_is_explained(words, fields, word):
    assert word in words(midway(instance=INSTANCE.replace(**fields)))
    assert word not in words(MIDWAY)


def test_without_coordinates_the_matrix_places_the_nodes():
    def distances(points):
        return np.linalg.norm(np.array(points)[:, None] - points, axis=-1)

    matrix = distances(COORDS)
    drawn = distances(viewer._pixels(Instance(distance=matrix)))
    assert drawn / drawn.max() == pytest.approx(matrix / matrix.max(), abs=0.01)


@pytest.mark.parametrize(
    "place", [{"coords": [[5, 5]] * 5}, {"coords": None, "distance": np.zeros((5, 5))}]
)
def test_nodes_that_all_coincide_are_drawn_in_the_middle(place):
    scene = midway(instance=INSTANCE.replace(**place, capacity=0), title="\0\n" + "long " * 99)
    left, top, width, height = viewer._MAP
    assert set(viewer._pixels(scene.instance)) == {(left + width / 2, top + height / 2)}
    assert count(map_of(scene), agent_color(1)) > 0


@pytest.mark.parametrize(
    ("unlimited", "used", "note"),
    [(False, 40, ["559 more unused"]), (True, 40, []), (True, 599, ["130 more not shown"])],
)
def test_a_large_fleet_says_what_it_leaves_out(words, unlimited, used, note):
    coords = np.random.default_rng(0).random((601, 2))
    scene = Scene(
        instance=Instance(coords=coords, num_vehicles=600, unlimited_fleet=unlimited),
        title="",
        paths=[[0, k + 1, 0] if k < used else [0] for k in range(600)],
        served=[0 < node <= used for node in range(601)],
        hidden=[False] * 601,
        active=[k >= used for k in range(600)],
        acting=[used],
        clock=[1.0] * 600,
        load=None,
        distance=1,
    )
    assert [word for word in words(scene) if "more" in word] == note


def test_every_vehicle_has_a_colour_of_its_own_that_shows_on_white():
    colors = [agent_color(k) for k in range(250)]
    assert len(set(colors)) == 250
    assert max(map(min, colors)) < 140
