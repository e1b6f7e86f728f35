"""PIBT (Okumura et al. 2022) chooses one step for all agents; LaCAM (2023) searches over those."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

import torch

from orzoo.grid.board import Board
from orzoo.grid.collisions import movers

Cells = tuple[int, ...]  # one per agent
_DEEPEST = 400  # pushes in a chain, well inside Python's limit on recursion
_PATIENCE = 3  # steps for which an agent that cannot advance keeps its priority


@dataclass
class Problem:
    """One episode, as the solvers see it."""

    board: Board
    tables: list[memoryview]  # per agent, each cell's distance to its goal; below 0 at walls
    goals: Cells
    on_goal: str
    collisions: str
    random: Random

    def options(self, agent: int, cell: int) -> list[int]:
        """Where an agent may be next, nearest to its goal first, with ties in random order."""
        if cell == self.goals[agent] and self.on_goal in ("finish", "freeze"):
            return [cell]
        table, chance = self.tables[agent], self.random.random
        around = [cell + step for step in self.board.steps if table[cell + step] >= 0]
        return sorted(around, key=lambda option: table[option] + chance())


@dataclass
class Moment:
    """Where the agents are, and their claims to go first."""

    cells: Cells
    priority: list[float]
    stalled: list[int]
    before: "Moment | None" = None
    untried: deque[Cells] = field(default_factory=lambda: deque([()]))  # see `search`

    @classmethod
    def first(cls, problem: Problem, cells: Cells) -> "Moment":
        """The farthest agent goes first."""
        far = [table[cell] for table, cell in zip(problem.tables, cells, strict=True)]
        return cls(cells, [distance / problem.board.size for distance in far], [0] * len(cells))

    def order(self) -> list[int]:
        return sorted(range(len(self.cells)), key=self.priority.__getitem__, reverse=True)

    def then(self, problem: Problem, cells: Cells) -> "Moment":
        """Priority grows until an agent arrives, or yields: it may be corking a dead end."""
        moves = zip(self.stalled, self.cells, cells, strict=True)
        stalled = [count + 1 if old == new else 0 for count, old, new in moves]
        priority = [
            claim % 1 if cell == goal or count % _PATIENCE == _PATIENCE - 1 else claim + 1
            for claim, cell, goal, count in zip(
                self.priority, cells, problem.goals, stalled, strict=True
            )
        ]
        return Moment(cells, priority, stalled, self)


def advance(problem: Problem, cells: Cells, order: Sequence[int], forced: Cells = ()) -> Cells:
    """Where the agents are after one step. The first in `order` aim for the `forced` cells."""
    leaves = problem.on_goal == "finish"
    here = [
        0 if leaves and cell == goal else cell
        for cell, goal in zip(cells, problem.goals, strict=True)
    ]
    occupant = {cell: agent for agent, cell in enumerate(here)}
    target = {agent: cell if here[agent] else 0 for agent, cell in zip(order, forced, strict=False)}
    taken = set(target.values())

    def push(agent: int, depth: int) -> bool:
        """Take the best cell whose occupant, if it has one, can be made to move on."""
        for cell in problem.options(agent, here[agent]) if depth < _DEEPEST else ():
            other = occupant.get(cell, agent)
            if cell in taken or (other != agent and target.get(other) == here[agent]):
                continue
            target[agent] = cell
            taken.add(cell)
            if other in target or push(other, depth + 1):
                return True
        target[agent] = here[agent]
        taken.add(here[agent])
        return False

    for agent in order:
        if here[agent] and agent not in target:
            push(agent, 0)
    wanted = [target.get(agent, 0) for agent in range(len(cells))]
    moves = movers(problem.board, torch.tensor([here]), torch.tensor([wanted]), problem.collisions)
    return tuple(
        new if go else old for old, new, go in zip(cells, wanted, moves[0].tolist(), strict=True)
    )


def search(problem: Problem, cells: Cells, tries: int) -> list[Cells] | None:
    """The cells at each time of a plan, if one is found.

    It follows PIBT, and on coming back to a moment forces ever more agents to try other moves. So
    with enough tries it finds a plan whenever there is one.
    """
    seen = {cells: Moment.first(problem, cells)}
    stack = [seen[cells]]
    while stack and stack[-1].cells != problem.goals and (tries := tries - 1) >= 0:
        moment = stack[-1]
        if not moment.untried:
            stack.pop()
            continue
        forced, order = moment.untried.popleft(), moment.order()
        if len(forced) < len(order):
            agent = order[len(forced)]
            moment.untried += [(*forced, to) for to in problem.options(agent, moment.cells[agent])]
        after = advance(problem, moment.cells, order, forced)
        if after not in seen:
            seen[after] = moment.then(problem, after)
        stack.append(seen[after])
    plan, last = [], seen.get(problem.goals)
    while last is not None:
        plan.append(last.cells)
        last = last.before
    return plan[::-1] or None
