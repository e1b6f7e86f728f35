"""Where an episode's map and tasks come from: a given map, or a random one for each row."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from orzoo.core.random import Stream
from orzoo.core.tensors import positions
from orzoo.grid import bitboards
from orzoo.grid.board import Board
from orzoo.grid.distances import distance_tables, in_parts, regions
from orzoo.grid.generators import STYLES, distinct, uniform
from orzoo.grid.instance import Tasks
from orzoo.grid.state import GridState, MapTable
from orzoo.utils.errors import InputError


class GivenMap:
    """One map, shared by all rows. Without `tasks`, each episode draws its own."""

    def __init__(
        self,
        board: Board,
        walls: np.ndarray,
        agents: int,
        tasks: Tasks | None,
        device: torch.device,
    ) -> None:
        self.board, self.agents, self.has_tasks = board, agents, tasks is not None
        walls = board.bordered(walls[None])
        region = regions(board, walls)[0]
        size = np.where(region, np.bincount(region)[region], 0)
        cells = np.lexsort((region, -size))
        self._table = _table(walls, cells[None], size[None, cells[0]], device)
        self._tasks, origins = None, cells[:1]
        if tasks is None and size.max() < max(agents, 2):
            raise InputError(
                f"{agents} agent(s) do not fit: the map's largest region has {size.max()} cell(s)"
            )
        if tasks is not None:
            start, goal = (board.cell(*np.transpose(at)) for at in (tasks.starts, tasks.goals))
            numbers, firsts = np.unique(region[cells], return_index=True)
            first = firsts[np.searchsorted(numbers, region[start])]
            given = {"start": start, "goal": goal, "first": first, "room": size[start]}
            self._tasks = GridState(
                **{k: torch.tensor(v[None], device=device) for k, v in given.items()}
            )
            origins = cells[np.unique(first)]
        # A cell's farthest is at least half as far as any two cells of its region are apart.
        farthest = max(_farthest(board, walls, cell, size[cell]) for cell in origins)
        self.span = max(board.height + board.width, farthest)

    def maps(self, stream: Stream) -> MapTable:
        return self._table.select(torch.zeros_like(stream.key))

    def tasks(self, instances: MapTable, stream: Stream) -> GridState:
        if self._tasks is None:
            return _random_tasks(instances, stream, self.agents)
        return self._tasks.take(instances.index)


@dataclass(frozen=True)
class RandomMaps:
    board: Board
    style: str
    density: float
    agents: int
    has_tasks = False

    @property
    def span(self) -> int:
        """About the longest trip."""
        return (self.board.height + self.board.width) * (2 if self.style == "maze" else 1)

    def maps(self, stream: Stream) -> MapTable:
        if len(parts := in_parts(self.board, len(stream.key))) == 1:
            return self._draw(stream)
        tables = [vars(self._draw(stream[part])) for part in parts]
        return MapTable(**{name: torch.cat([one[name] for one in tables]) for name in tables[0]})

    def tasks(self, instances: MapTable, stream: Stream) -> GridState:
        return _random_tasks(instances, stream, self.agents)

    def _draw(self, stream: Stream) -> MapTable:
        board, rounds = self.board, 0
        walls = STYLES[self.style][0](stream, board.height, board.width, self.density)
        while True:
            largest = _largest_region(walls)
            room = _count(largest)
            if not (cramped := room < max(self.agents, 2)).any():
                break
            # Rather than fail in the middle of a training run, take a quarter of the walls away.
            rounds += 1
            kept = uniform(stream, f"opening {rounds}", board.height, board.width) >= 0.25
            walls[cramped] &= kept[cramped]
        numbers = board.inner(np.arange(board.size, dtype=_cell_type(board.size))[None]).ravel()
        cells = np.zeros((len(walls), len(numbers)), numbers.dtype)
        listed = np.arange(len(numbers), dtype=np.int32) < room.astype(np.int32)[:, None]
        cells[listed] = np.tile(numbers, len(walls)).take(np.flatnonzero(largest))
        return _table(board.bordered(walls).view(np.uint8), cells, room, stream.key.device)


def _largest_region(walls: np.ndarray) -> np.ndarray:
    """bool [T, H, W]. Of two that are as large, it is the one that begins first."""
    board = Board(*walls.shape[1:])
    found, unsure = np.empty_like(walls), np.ones(len(walls), bool)
    if len(walls) >= bitboards.WORTH_A_FLOOD and bitboards.fits(board):
        found = bitboards.central_region(walls)
        # A region with over half of the free cells is the largest.
        unsure = 2 * _count(found) <= board.height * board.width - _count(walls)
    if unsure.any():
        region = regions(board, board.bordered(walls[unsure]))
        size = np.bincount(region.ravel())
        size[0] = 0
        first = size.take(region).argmax(1)[:, None]
        largest = np.take_along_axis(region, first, 1)
        found[unsure] = board.inner((region == largest) & (region > 0))
    return found


def _count(flags: np.ndarray) -> np.ndarray:
    return flags.reshape(len(flags), -1).view(np.uint8).sum(1, dtype=np.int32).astype(np.int64)


def _cell_type(size: int) -> type:
    return np.int16 if size < 2**15 else np.int32


def _farthest(board: Board, walls: np.ndarray, cell: int, room: int) -> int:
    if room <= board.height + board.width:
        return room
    return int(distance_tables(board, walls, np.zeros(1, int), np.array([cell])).max())


def _table(
    walls: np.ndarray, cells: np.ndarray, room: np.ndarray, device: torch.device
) -> MapTable:
    columns = {
        "walls": walls,
        "cells": cells.astype(_cell_type(walls.shape[1]), copy=False),
        "room": room,
    }
    return MapTable(**{name: torch.from_numpy(value).to(device) for name, value in columns.items()})


def _random_tasks(instances: MapTable, stream: Stream, agents: int) -> GridState:
    """`start` and `goal`, and the `first` place and the `room` of their region in `cells`."""
    among = instances.room.cpu().numpy()
    starts = distinct(stream, "starts", agents, among)
    goals = distinct(stream, "goals", agents, among, unlike=starts)
    index = instances.index[:, None]
    start, goal = (
        instances.table.cells[index, index.new_tensor(k)].long() for k in (starts, goals)
    )
    room = instances.room[:, None].expand_as(start)
    return GridState(start=start, goal=goal, first=torch.zeros_like(start), room=room)


def next_goals(instances: MapTable, state: GridState) -> Tensor:
    """[B, A]: a random cell of each agent's region, other than its goal."""
    stream = Stream.of(state.key[:, None], positions(state.goal), state.reached)
    cells, maps, others = instances.table.cells, instances.index[:, None], state.room - 1
    drawn = cells[maps, state.first + (stream.uniform("next goal") * others).long()]
    return drawn.where(drawn != state.goal, cells[maps, state.first + others]).long()
