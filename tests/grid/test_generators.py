"""Random maps and tasks, and the searches that they rest on."""

from collections import Counter, deque

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import orzoo
from orzoo.grid import bitboards
from orzoo.grid.board import MOVES, Board
from orzoo.grid.distances import distance_tables
from orzoo.grid.generators import STYLES
from orzoo.grid.loading import packaged_maps


def flood(rows, start):
    """The distance to every cell that can be reached, by a plain search."""
    far, queue = {start: 0}, deque([start])
    while queue:
        row, column = at = queue.popleft()
        for to in ((row + down, column + right) for down, right in MOVES):
            inside = 0 <= to[0] < len(rows) and 0 <= to[1] < len(rows[0])
            if inside and rows[to[0]][to[1]] == "0" and to not in far:
                far[to] = far[at] + 1
                queue.append(to)
    return far


def instances(count, seed=0, **options):
    batch = orzoo.make_batch("Grid", count, **options)
    batch.reset(seed)
    return batch, [batch.instance(row) for row in range(count)]


@pytest.mark.parametrize("style", STYLES)
@settings(max_examples=20)
@given(
    size=st.tuples(st.integers(2, 19), st.integers(2, 19)),
    density=st.floats(0, 1),
    agents=st.integers(1, 30),
)
def test_every_goal_can_be_reached(style, size, density, agents):
    agents = min(agents, size[0] * size[1])
    options = {"style": style, "size": size, "density": density, "num_agents": agents}
    batch, drawn = instances(3, **options)
    assert instances(1, **options)[1] == drawn[:1]
    for one, results in zip(drawn, batch.results(), strict=True):
        assert (len(one.rows), len(one.rows[0])) == size
        assert len(set(one.starts)) == len(set(one.goals)) == agents
        region = flood(one.rows, one.starts[0])
        assert all(one.rows[r][c] == "0" and (r, c) in region for r, c in one.starts + one.goals)
        tasks = list(zip(one.starts, one.goals, strict=True))
        assert results["lower_bound"] == sum(flood(one.rows, a)[b] for a, b in tasks)
        assert len(region) == agents or all(start != goal for start, goal in tasks)


@pytest.mark.parametrize("style", ["rooms", "maze", "warehouse"])
@pytest.mark.parametrize("size", [(21, 21), (18, 32)])
def test_built_styles_are_in_one_piece_and_differ(style, size):
    _, drawn = instances(6, style=style, size=size)
    assert len({one.rows for one in drawn}) > 3
    for one in drawn:
        assert len(flood(one.rows, one.starts[0])) == "".join(one.rows).count("0") < np.prod(size)


def test_a_maze_of_density_1_is_a_tree():
    for one in instances(5, style="maze", size=15, density=1)[1]:
        assert "".join(one.rows).count("0") == 8 * 8 + (8 * 8 - 1)


def test_scattered_walls_have_their_density():
    walls = "".join(row for one in instances(20, density=0.25)[1] for row in one.rows)
    assert walls.count("1") / len(walls) == pytest.approx(0.25, abs=0.01)


def test_tasks_on_a_given_map_are_uniform_over_its_largest_region():
    batch = orzoo.make_batch("Grid", 6000, obstacle_map=["010000"], num_agents=2)
    batch.reset(0)
    for agent in range(2):
        ends = (
            batch.game.board.place(at[:, agent])[1].tolist()
            for at in (batch.state.start, batch.state.goal)
        )
        pairs = Counter(zip(*ends, strict=True))
        assert set(pairs) == {(a, b) for a in range(2, 6) for b in range(2, 6) if a != b}
        assert 400 < min(pairs.values()) <= max(pairs.values()) < 600


def test_the_option_seed_fixes_the_instance():
    assert instances(2, 9, size=9)[1][0] != instances(1, 4, size=9)[1][0]
    pinned = orzoo.make_batch("Grid", 2, size=9, seed=4)
    pinned.reset(9)
    assert pinned.instance(0) == pinned.instance(1) == instances(1, 4, size=9)[1][0]


def test_the_packaged_maps():
    loaded = {name: instances(1, obstacle_map=name)[1][0] for name in packaged_maps()}
    assert loaded["4x4"].rows == ("0000", "0101", "0001", "1000")
    assert "".join(loaded["8x8"].rows).count("0") == 54
    assert len(loaded) == 6
    for name, one in loaded.items():
        assert name.endswith(f"{len(one.rows)}x{len(one.rows[0])}")
        assert len(flood(one.rows, one.starts[0])) == "".join(one.rows).count("0")


def test_distances_beyond_sixteen_bits():
    board = Board(1, 33_000)
    walls = board.bordered(np.zeros((1, 1, 33_000), np.uint8))
    table = distance_tables(board, walls, np.array([0]), np.array([board.cell(0, 0)]))
    assert np.array_equal(board.inner(table)[0, 0], np.arange(33_000))


@pytest.mark.parametrize("size", [(2, 2), (9, 2), (5, 32), (6, 33), (5, 64), (4, 65)])
@pytest.mark.parametrize("density", [0.2, 0.45, 1])
def test_a_large_batch_plays_in_each_largest_region_as_a_small_one_does(size, density):
    options = {"size": size, "density": density, "num_agents": 2}
    batch, drawn = instances(24, **options)
    assert instances(8, **options)[1] == drawn[:8]
    for one, room in zip(drawn, batch.state.room[:, 0].tolist(), strict=True):
        left, sizes = {at for at in np.ndindex(size) if one.rows[at[0]][at[1]] == "0"}, []
        while left:
            sizes.append(len(region := flood(one.rows, min(left))))
            left -= region.keys()
        assert len(flood(one.rows, one.starts[0])) == room == max(sizes)


@pytest.mark.parametrize(
    ("size", "compile"),
    [*((size, False) for size in [(2, 2), (64, 3), (5, 32), (6, 33), (4, 65)]), ((5, 64), True)],
)
def test_an_episode_that_is_cut_short_pays_the_shortest_ways(monkeypatch, size, compile):
    monkeypatch.setattr(bitboards, "WORTH_A_SEARCH", 0)
    batch, drawn = instances(24, size=size, density=0.1, max_cycles=1, compile=compile)
    paid = batch.step(np.zeros((24, 4), int)).agent_rewards.tolist()
    assert batch.compiled == compile
    for one, rewards in zip(drawn, paid, strict=True):
        ways = [flood(one.rows, a)[b] for a, b in zip(one.starts, one.goals, strict=True)]
        assert rewards == [-way - (way > 0) for way in ways]
