"""What agents and people see."""

import numpy as np
import pytest

import orzoo
from orzoo.envs import grid_v0
from orzoo.grid.viewer import COLORS
from tests.grid.playing import EXAMPLE, RIGHT, STAY, begin, play

TASKS = ["0000", "0100", "0000"], [(0, 0), (0, 1)], [(2, 3), (1, 2)]


def test_a_window_shows_walls_agents_and_the_goal_at_its_edge():
    seen = begin(*TASKS, obs_radius=1).last.observation
    assert seen["view"][0, 0].tolist() == [
        [[1, 1, 1], [1, 0, 0], [1, 0, 1]],
        [[0, 0, 0], [0, 1, 1], [0, 0, 0]],
        [[0, 0, 0], [0, 0, 0], [0, 0, 1]],
    ]
    assert seen["goal_offset"][0].tolist() == [[2, 3], [1, 1]]


@pytest.mark.parametrize("radius", [0, 2, 9])
def test_windows_are_cuts_from_the_whole_grid(radius):
    options = {"size": (5, 8), "num_agents": 4, "max_cycles": 99}
    near, whole = (orzoo.make_batch("Grid", 3, obs_radius=r, **options) for r in (radius, None))
    near.reset(1), whole.reset(1)
    act, side = orzoo.make_policy("greedy", near), 2 * radius + 1
    for _ in range(6):
        action = act(near.last)
        window, seen = near.step(action).observation["view"], whole.step(action).observation
        for at in np.ndindex(3, 4):
            row, column = seen["position"][at].int().tolist()
            for channel, outside in enumerate((1, 0)):
                plane = np.pad(seen["view"][at][channel], radius, constant_values=outside)
                assert np.array_equal(
                    window[at][channel], plane[row : row + side, column : column + side]
                )
            goal = seen["position"][at] + seen["goal_offset"][at]
            assert seen["view"][at][2].nonzero().tolist() == [goal.tolist()]
            clamped = seen["goal_offset"][at].clamp(-radius, radius) + radius
            assert window[at][2].nonzero().tolist() == [clamped.tolist()]


@pytest.mark.parametrize(
    ("radius", "shape", "own"), [(None, (12, 16), (0, 0)), (2, (20, 20), (2, 2))]
)
def test_pixels_tell_oneself_others_walls_floor_and_goal_apart(radius, shape, own):
    env = grid_v0.parallel_env(
        **dict(zip(("obstacle_map", "starts_xy", "goals_xy"), TASKS, strict=True)),
        obs_radius=radius,
        pixels=True,
        observation="dict",
    )
    seen = env.reset()[0]
    assert env.observation_space("agent_0").contains(seen["agent_0"])
    picture = seen["agent_0"]["pixels"]
    assert (picture.shape, picture.dtype) == ((*shape, 3), np.uint8)
    centres = picture[2::4, 2::4][own[0] :, own[1] :]
    kinds = [centres[at] for at in ((0, 0), (0, 1), (1, 1), (1, 0), (2, -1))]
    assert len(set(map(tuple, kinds))) == 5


def test_the_state_shows_everything():
    env = grid_v0.parallel_env(obstacle_map=["001"], starts_xy=[(0, 0)], goals_xy=[(0, 1)])
    env.reset()
    assert env.state().tolist() == [0, 0, 1, 0, 0, 0, 1, 1]
    env.step({"agent_0": RIGHT})
    assert env.state().tolist() == [0, 0, 1, 0, 1, 0, 1, 0]


def shows(frame, color):
    return (frame == color).all(-1).any()


def test_a_picture_has_each_agent_in_its_colour_until_it_leaves():
    starts, goals = [(k, 0) for k in range(7)], [(k, 1) for k in range(7)]
    batch = begin(["00"] * 7, starts, goals, agents_colors=list(COLORS))
    assert all(shows(batch.render(), color) for color in COLORS.values())
    play(batch, [RIGHT] + [STAY] * 6)
    assert not shows(batch.render(), COLORS["red"])


def test_the_last_picture_has_every_path_from_its_start():
    batch = begin(["0" * 12], [(0, 0)], [(0, 11)], agents_colors=["red"])

    def first_red_column():
        frame = batch.render().astype(int)
        return np.flatnonzero((frame[..., 0] > frame[..., 1] + 30).any(0))[0]

    start = first_red_column()
    play(batch, *[[RIGHT]] * 10)
    assert first_red_column() > start + 4 * 32
    play(batch, [RIGHT])
    assert first_red_column() < start + 32
    assert shows(batch.render(), COLORS["red"])


def test_colours_are_named_given_or_automatic():
    batch = orzoo.make_batch("Grid", **EXAMPLE, agents_colors={2: "Gray", "agent_0": (1, 2, 3)})
    assert batch.game.colors[::2] == [(1, 2, 3), COLORS["grey"]]
    assert len(set(orzoo.make_batch("Grid", num_agents=300).game.colors)) == 300
