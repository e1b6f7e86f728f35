"""Closed roads, one-way streets, and coordinates that are degrees."""

import math
import warnings

import gymnasium as gym
import numpy as np
import pytest

from orzoo import InputError
from orzoo.routing import Instance, check, read_instance, write_instance, write_solution
from orzoo.routing.instance import euclidean
from tests.routing.playing import bits, earned, mask_after, outcome, play, start

CLOSED = [999_999_999, 2**31 - 1, 1e30, math.inf]


def town(closed, **fields):
    """Thirty customers, with a tenth of the roads closed, some of them to the depot."""
    rng = np.random.default_rng(0)
    distance = euclidean(rng.uniform(0, 30, (31, 2))).round(1)
    distance[(rng.random((31, 31)) < 0.1) & (distance > 0)] = closed
    return Instance(distance=distance, demand=[0] + [1] * 30, capacity=10, **fields)


@pytest.mark.parametrize("closed", CLOSED)
@pytest.mark.parametrize("fields", [{}, {"horizon": 150}], ids=["untimed", "timed"])
def test_the_expert_does_as_well_as_if_a_closed_road_were_long(closed, fields):
    long, shut = (outcome("Routing", town(length, **fields)) for length in (200, closed))
    assert shut["unserved"] == long["unserved"] == 0
    assert shut["distance"] <= 1.01 * long["distance"]


def test_a_customer_who_is_merely_far_away_is_served():
    distance = euclidean([[0, 0], [1, 0], [0, 1], [1, 1], [1e6, 0]])
    assert outcome("CVRP", Instance(distance=distance))["unserved"] == 0


def test_nobody_drives_an_infinite_leg():
    instance = Instance(distance=[[0, 1, None], [1, 0, 1], [1, 1, math.inf]], num_vehicles=1)
    assert [mask_after("CVRP", instance, *moves) for moves in ([], [1])] == ["110", "101"]
    (fault,) = check(instance, [[2, 1]]).violations
    assert (
        str(fault)
        == "route 1, stop 1, customer 2: closed_road: there is no road from node 0 to node 2"
    )


def test_closed_roads_are_saved_observed_and_drawn(tmp_path):
    write_instance(tmp_path / "town.json", town(math.inf))
    assert "Infinity" not in (tmp_path / "town.json").read_text()
    assert np.array_equal(read_instance(tmp_path / "town.json").distance, town(math.inf).distance)
    env = gym.make("orzoo/CVRP-v0", instance=town(math.inf), num_nodes=9, render_mode="rgb_array")
    assert env.observation_space.contains(env.reset(seed=0)[0])
    assert np.array_equal(env.unwrapped.batch.instance().distance, town(math.inf).distance[:9, :9])
    assert env.render().std() > 0


@pytest.mark.parametrize("word", ["inf", "Infinity", "∞"])
def test_a_table_spells_a_closed_road(tmp_path, word):
    (tmp_path / "stops.csv").write_text("name,demand\nYard,0\nA,1\nB,1\n")
    (tmp_path / "km.csv").write_text(f"0,1,{word}\n1,0,1\n1,1,{word}\n", "utf-8")
    instance = read_instance(tmp_path / "stops.csv", distance_matrix=tmp_path / "km.csv")
    assert instance.distance.tolist() == [[0, 1, math.inf], [1, 0, 1], [1, 1, 0]]


def ring(size, closed, **fields):
    distance = np.where(np.roll(np.eye(size), 1, 1), 7, np.where(np.eye(size), 0, closed))
    return Instance(distance=distance, time_window=[[0, 8 * size]] * size, **fields)


@pytest.mark.parametrize("policy", ["greedy", "expert"])
@pytest.mark.parametrize("closed", [500, 99_999, math.inf])
@pytest.mark.parametrize("size", [4, 12])
def test_a_one_way_ring_is_served(size, closed, policy):
    results = outcome("CVRPTW", ring(size, closed, num_vehicles=1), policy)
    assert (results["distance"], results["unserved"]) == (7 * size, 0)


def test_a_vehicle_on_the_ring_cannot_turn_back():
    instance = ring(4, 99_999, num_vehicles=1)
    masks = [mask_after("CVRPTW", instance, *range(1, stops + 1)) for stops in range(4)]
    assert masks == ["1100", "0010", "0001", "1000"]


def test_slight_shortcuts_strand_nobody_and_still_replay(command):
    distance = [[0, 10, 20, 20], [10, 0, 12, 11], [25, 10, 0, 9], [20, 12, 9, 0]]
    instance = Instance(distance=distance, time_window=[[0, 52]] * 4)
    assert mask_after("CVRPTW", instance, 1, 3) == "1000"
    write_instance("town.json", instance)
    write_solution("town.sol", [[3, 2, 1]])
    assert "feasible; replayed" in command("check town.json town.sol").out


@pytest.mark.parametrize("closed", [999_999_999, math.inf])
def test_a_stranded_vehicle_keeps_its_earlier_stops_and_pays_for_no_closed_road(closed):
    distance = [[0, 10, 20], [10, 0, 10], [closed, 10, 0]]
    instance = Instance(distance=distance, time_window=[[0, 100]] * 3, num_vehicles=1)
    batch = start("CVRPTW", instance)
    assert earned(play(batch, 1, 2, 0)) == -20 - 10 * 20
    assert batch.solution(0) == [[1]]
    assert outcome("CVRPTW", instance, "greedy")["unserved"] == 0


def test_a_ring_with_soft_windows_is_served_and_one_with_split_deliveries_refused():
    instance = ring(5, 99_999, demand=[0, 1, 1, 1, 1], capacity=9)
    assert outcome("CVRPSTW", instance)["unserved"] == 0
    with pytest.raises(InputError, match="matrix some customers get home only by way of others"):
        start("SDVRPTW", instance)


def test_a_stranded_vehicle_gives_its_prizes_back():
    # Customer 2 is 1's only way home, and the first vehicle takes it.
    distance = [[0, 1, 1], [math.inf, 0, 1], [1, 1, 0]]
    batch = start("TOP", Instance(distance=distance, prize=[0, 5, 3], num_vehicles=2))
    steps = play(batch, 2, 0, 1)
    assert bits(steps[-1].action_mask) == "100"
    assert sum(step.reward.item() for step in [*steps, *play(batch, 0)]) == 3
    results = batch.results()[0]
    assert batch.solution(0) == [[2], []]
    assert [results[key] for key in ("objective", "distance", "vehicles", "unserved")] == [
        3,
        2,
        1,
        1,
    ]


@pytest.mark.parametrize("simultaneous", [False, True])
def test_random_play_among_closed_roads_is_sound(simultaneous):
    for seed in range(3):
        instance = town(math.inf, horizon=60 + 20 * seed, num_vehicles=3, unlimited_fleet=True)
        assert outcome("Routing", instance, "random", simultaneous=simultaneous)["unserved"] < 15


LEEDS = "-1.55,53.8\n-1.55,53.85\n-1.45,53.85\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("stops.csv", f"x,y\n{LEEDS}"),
        ("stops.csv", "X;Y\n151,21;-33,87\n151,05;-33,92\n"),
        ("stops.csv", "x (deg),y (deg)\n40.71,-74.01\n34.05,-118.24\n"),
        ("stops.json", '{"coords": [[-1.55, 53.8], [-1.45, 53.85]]}'),
    ],
)
def test_degrees_under_x_and_y_are_doubted(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.warns(UserWarning, match=f"{name}: x and y look like degrees.* longitude and lat"):
        read_instance(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        f"lon,lat\n{LEEDS}",
        f"easting,northing\n{LEEDS}",
        f"x (km),y (km)\n{LEEDS}",
        "x,y\n0.61,0.92\n0.73,0.85\n",
        "x,y\n40,50\n45,68\n",
        "x,y\n3.25,1.75\n80.12,66.25\n",
    ],
)
def test_other_coordinates_are_not(tmp_path, text):
    (tmp_path / "stops.csv").write_text(text)
    with warnings.catch_warnings(action="error"):
        assert read_instance(tmp_path / "stops.csv").num_nodes == text.count("\n") - 1


def test_degrees_in_a_mapping_are_doubted():
    with pytest.warns(UserWarning, match="look like degrees"):
        start("CVRP", {"coords": [[-1.55, 53.8], [-1.45, 53.85]]})
