"""Episodes that are longer than several pages of the record of moves."""

import pickle

import pytest
import torch

import orzoo
from orzoo.grid import check, history

ROWS = 3
OPTIONS = {"size": (4, 5), "density": 0.1, "num_agents": 2, "obs_radius": 1, "on_goal": "lifelong"}


class Watched:
    """A batch, and the cells that each row has been seen in since its episode began."""

    def __init__(self, **options):
        self.batch = orzoo.make_batch("Grid", ROWS, **OPTIONS | options)
        self.batch.reset(0)
        self.paths = [[cell] for cell in self.batch.state.cell]
        self.seen, self.held = [], []

    def play(self, steps):
        batch = self.batch
        for _ in range(steps):
            step = batch.step(batch.sample_action())
            self.seen.append((step.reward.tolist(), step.done.tolist()))
            if final := step.final:
                for place, row in enumerate(final.rows.tolist()):
                    self.held.append(
                        (final.state, place, [*self.paths[row], final.state.cell[place]])
                    )
            state = batch.state
            for row, time in enumerate(state.time.tolist()):
                self.paths[row][time:] = [state.cell[row]]
        self.held += [(batch.state, row, list(path)) for row, path in enumerate(self.paths)]

    def reset(self, row):
        self.batch.reset_rows([row])
        self.paths[row] = [self.batch.state.cell[row]]

    def fork(self, rows):
        self.batch.state = self.batch.state[rows]
        self.paths = [list(self.paths[row]) for row in rows]

    def plans(self):
        """Of every state that was held, read only now."""
        plans = [self.batch.solution(row, state) for state, row, _ in self.held]
        for plan, (_, _, path) in zip(plans, self.held, strict=True):
            places = torch.stack(self.batch.game.board.place(torch.stack(path, 1)), -1)
            assert torch.equal(torch.tensor(plan), places)
            assert {found.rule for found in check(plan.instance, plan).violations} <= {"unfinished"}
        return plans


def run(page, **options):
    one = Watched(max_cycles=3 * page + 5, **options)
    turns = 1 if one.batch.spec.simultaneous else OPTIONS["num_agents"]
    one.play(turns * (page // 2))
    one.reset(0)
    one.play(turns * (page - page // 2))
    one.reset(1)
    one.play(turns * (page + 1))
    one.fork([2, 0, 2])
    one.play(turns * 3)
    one.batch = pickle.loads(pickle.dumps(one.batch))
    one.play(turns * page * 3)
    assert one.batch.compiled == options["compile"]
    plans = one.plans()
    assert (
        max(len(plan[0]) for plan in plans)
        > (2 if options["autoreset"] == "next_step" else 3) * page
    )
    return plans, one.seen


def assert_alike(page, **options):
    assert run(page, compile=True, **options) == run(page, compile=False, **options)


@pytest.fixture
def short_pages(monkeypatch):
    monkeypatch.setattr(history, "_MOST_WORDS", 1)
    return 21


@pytest.mark.parametrize("autoreset", [False, "same_step", "next_step"])
@pytest.mark.parametrize("simultaneous", [True, pytest.param(False, marks=pytest.mark.exhaustive)])
def test_rows_out_of_step_keep_their_moves(short_pages, simultaneous, autoreset):
    assert_alike(short_pages, simultaneous=simultaneous, autoreset=autoreset)


@pytest.mark.exhaustive
@pytest.mark.parametrize("autoreset", [False, "same_step", "next_step"])
def test_pages_of_full_length(autoreset):
    assert_alike(336, autoreset=autoreset)


@pytest.mark.exhaustive
@pytest.mark.parametrize("autoreset", [False, "same_step", "next_step"])
@pytest.mark.parametrize("size", [(9, 9), (3, 65)])
@pytest.mark.parametrize("beyond", [0, 1])
def test_an_episode_is_charged_as_a_page_fills(short_pages, autoreset, size, beyond):
    played = []
    for compile in (False, True):
        options = {"size": size, "on_goal": "stay", "max_cycles": 2 * short_pages + beyond}
        one = Watched(compile=compile, autoreset=autoreset, **options)
        one.play(5)
        one.reset(1)
        one.play(5 * short_pages)
        played.append((one.plans(), one.seen))
    assert played[0] == played[1]
    assert min(min(rewards) for rewards, _ in one.seen) < -2
