"""Whole paths, planned one agent at a time around the others', and improved by replanning a few.

The search is over safe intervals (Phillips and Likhachev 2011); the improvement is a large
neighbourhood search (Li et al. 2021).
"""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import groupby

from orzoo.grid.pibt import Cells, Problem

_EVER = 10**9
_ALWAYS_FREE = [(0, _EVER, 0)]
_GROUPS = (2, 4, 8)  # how many agents are replanned together


class Planner:
    """`paths` never collide. Each ends at its goal, or is empty while its agent is unplanned."""

    def __init__(self, problem: Problem, starts: Cells) -> None:
        self.problem, self.starts = problem, starts
        self.shortest = [table[cell] for table, cell in zip(problem.tables, starts, strict=True)]
        self.paths: list[list[int]] = [[] for _ in starts]
        self.work = 0  # states searched
        self._stays: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
        for agent in range(len(starts)):
            for cell, stay in self._stays_of(agent):
                insort(self._stays[cell], stay)

    def construct(self, most_work: int) -> bool:
        """Short trips first. An agent that finds no way is put first, and all start again."""
        order = sorted(range(len(self.starts)), key=self.shortest.__getitem__)
        for _ in range(20 + len(order)):
            for agent in order:
                if self.work > most_work:
                    return False
                if not (path := self._find(agent, _EVER)):
                    break
                self._assign(agent, path)
            else:
                return True
            order.remove(agent)
            order.insert(0, agent)
            for other in order:
                self._assign(other, [])
        return False

    def adopt(self, plan: Sequence[Cells]) -> None:
        for agent, cells in enumerate(zip(*plan, strict=True)):
            path = list(cells)
            while len(path) > 1 and path[-2] == path[-1]:
                path.pop()
            self._assign(agent, path)

    def plan(self) -> list[Cells]:
        """The cells at each time."""
        length = max(map(len, self.paths))
        return list(
            zip(*(path + path[-1:] * (length - len(path)) for path in self.paths), strict=True)
        )

    def improve(self) -> bool:
        """Replan a delayed agent with some that are in its way. False if nobody is delayed."""
        random = self.problem.random
        delays = [
            len(path) - 1 - least for path, least in zip(self.paths, self.shortest, strict=True)
        ]
        if not any(delays):
            return False
        (late,) = random.choices(range(len(delays)), delays)
        others = sorted(self._in_the_way(late, delays[late]) - {late})
        group = [late, *random.sample(others, min(len(others), random.choice(_GROUPS) - 1))]
        if random.random() < 0.5:
            random.shuffle(group)
        old, spare = {agent: self.paths[agent] for agent in group}, sum(delays[k] for k in group)
        for agent in group:
            self._assign(agent, [])
        for agent in group:
            if not (path := self._find(agent, self.shortest[agent] + spare)):
                for member in group:
                    self._assign(member, old[member])
                break
            self._assign(agent, path)
            spare -= len(path) - 1 - self.shortest[agent]
        return True

    def _in_the_way(self, agent: int, delay: int) -> set[int]:
        """Who is on one of its shortest paths when it could be, or later on its goal."""
        cell, found = self.starts[agent], set()
        for time in range(1, self.shortest[agent] + 1):
            cell = self.problem.options(agent, cell)[0]
            until = _EVER if cell == self.problem.goals[agent] else time + delay
            found |= {
                stay[2]
                for stay in self._stays.get(cell, ())
                if stay[0] <= until and stay[1] >= time - 1
            }
        self.work += self.shortest[agent]
        return found

    def _stays_of(self, agent: int) -> Iterator[tuple[int, tuple[int, int, int, int]]]:
        """Each cell of a path, with the first and last time there, the agent and its next cell."""
        path, first = self.paths[agent], 0
        if not path:
            yield self.starts[agent], (0, 0, agent, 0)
        for cell, times in groupby(path):
            after = first + len(list(times))
            if after < len(path):
                yield cell, (first, after - 1, agent, path[after])
            else:
                yield cell, (first, first if self.problem.on_goal == "finish" else _EVER, agent, 0)
            first = after

    def _assign(self, agent: int, path: list[int]) -> None:
        for cell, stay in self._stays_of(agent):
            self._stays[cell].remove(stay)
        self.paths[agent] = path
        for cell, stay in self._stays_of(agent):
            insort(self._stays[cell], stay)

    def _gaps(self, agent: int, cell: int) -> list[tuple[int, int, int]]:
        """When a cell is free: the first and last time, and where its last occupant went."""
        if not (stays := self._stays.get(cell)):
            return _ALWAYS_FREE
        # One at a time, an agent can follow closely only those who move before it.
        in_order = self.problem.collisions == "priority"
        gaps, opens, went = [], 0, 0
        for first, last, other, onward in stays:
            if other != agent:
                if opens <= (closes := first - 1 - (in_order and other < agent)):
                    gaps.append((opens, closes, went))
                opens, went = last + 1 + (in_order and other > agent), onward
        return gaps if opens > _EVER else [*gaps, (opens, _EVER, went)]

    def _find(self, agent: int, latest: int) -> list[int]:
        """A* for the earliest arrival that is no later than `latest`; empty if there is none."""
        problem, start = self.problem, self.starts[agent]
        table, goal, steps = problem.tables[agent], problem.goals[agent], problem.board.steps[1:]
        if start == goal and problem.on_goal == "finish":
            return [start]
        gaps = {cell: self._gaps(agent, cell) for cell in (start, goal)}
        if not gaps[start] or gaps[start][0][0] > 0 or not gaps[goal]:
            return []
        leaves = problem.on_goal == "finish"
        soonest = 0 if leaves else gaps[goal][-1][0]
        earliest: dict[tuple[int, int], int] = {}  # by cell and the end of its gap
        heap: list[tuple] = [(0, 0, 0, start, gaps[start][0][1], ())]
        while heap:
            node = _, _, time, cell, closes, _ = heappop(heap)
            if earliest.get((cell, closes), time) < time:
                continue
            self.work += 1
            if cell == goal and (leaves or closes == _EVER):
                return _path_to(node)
            if cell == goal and problem.on_goal == "freeze":
                continue
            for step in steps:
                if (far := table[(to := cell + step)]) < 0:
                    continue
                if to not in gaps:
                    gaps[to] = self._gaps(agent, to)
                for opens, until, went in gaps[to]:
                    if opens > closes + 1:
                        break
                    arrival = opens if opens > time else time + 1
                    if arrival > until or (arrival == opens and went == cell):
                        continue
                    if arrival + far <= latest and arrival < earliest.get((to, until), _EVER):
                        earliest[to, until] = arrival
                        heappush(heap, (max(arrival + far, soonest), far, arrival, to, until, node))
        return []


def _path_to(node: tuple) -> list[int]:
    path = [0] * (node[2] + 1)
    end = len(path)
    while node:
        _, _, time, cell, _, node = node
        path[time:end], end = [cell] * (end - time), time
    return path
