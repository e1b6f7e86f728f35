"""How long a leg takes, and the one walk along a route that serves checks, ETAs and movement."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from orzoo.compiler.loops import along, each, scan, total, trimmed
from orzoo.core.tensors import positions
from orzoo.dispatch.state import DispatchState, TaskTable
from orzoo.dispatch.task import LAST_MINUTE


class Legs(NamedTuple):
    km: Tensor
    nominal: Tensor  # minutes on a clear road
    slowed: Tensor  # the set of slowdowns that touch it


class Roads:
    """Under the slowdowns known now in the batch rows `row`, which legs broadcast with."""

    def __init__(self, tasks: TaskTable, state: DispatchState, row: Tensor) -> None:
        table, task = tasks.table, tasks.index[row]
        self._table, self._hours = table, table.weather.shape[1]
        self._days, self._skies = task * (LAST_MINUTE + 1), task * self._hours**2
        self._nodes, self._factors = task * table.km.shape[1], task * table.slow_factor.shape[1]
        self._known = table.slow_known.take(self._days + _minute(state.clock[row]))

    def between(self, start: Tensor, end: Tensor) -> Legs:
        table, start = self._table, start + self._nodes
        cell, end = start * table.km.shape[1] + end, end + self._nodes
        touching = table.slow_pairs.take(start) & table.slow_pairs.take(end)
        touching |= table.slow_areas.take(start) | table.slow_areas.take(end)
        return Legs(table.km.take(cell), table.minutes.take(cell), touching & self._known)

    def traffic(self, legs: Legs, since: Tensor) -> Tensor:
        """The factor of the worst slowdown that has not ended by then."""
        left = legs.slowed & self._table.slow_lasting.take(self._days + _minute(since))
        # A float's exponent is the place of the highest bit.
        worst = (left.double().view(torch.int64) >> 52).sub_(1022).clamp_(min=0)
        return self._table.slow_factor.take(worst.add_(self._factors))

    def minutes(self, legs: Legs, since: Tensor, until: Tensor) -> Tensor:
        """At speed factor 1, for the worst departure between two times."""
        first = self._hour(since)
        last = first if until is since else self._hour(until)
        weather = self._table.weather.take(last.add(first, alpha=self._hours).add_(self._skies))
        return legs.nominal / self.traffic(legs, since).mul_(weather).clamp_(min=0.1)

    def _hour(self, minute: Tensor) -> Tensor:
        return (minute / 60).clamp_(0, self._hours - 1).long()


def _minute(time: Tensor) -> Tensor:
    return time.clamp(0, LAST_MINUTE).long()


class Walk(NamedTuple):
    """Routes as they would be driven, [..., L]: a leg to each stop, and then the leg home.

    After that the stops are 0, and the rest means nothing.
    """

    stop: Tensor
    node: Tensor
    leave: Tensor
    arrive: Tensor
    end: Tensor  # of service
    km: Tensor
    legs: Tensor  # [...], how many
    length: Tensor  # [...], in kilometres


def walk(
    tasks: TaskTable, state: DispatchState, row: Tensor, vehicle: Tensor, stops: Tensor
) -> Walk:
    """The vehicles `vehicle` [C] of the batch rows `row` [C], along `stops` [C, L].

    A vehicle leaves just in time for a window, so that the stop can be changed until then. Its
    window at home opens as its shift ends.
    """
    row, count = row[:, None], stops.count_nonzero(1) + 1
    own, first = row * state.node.shape[1] + vehicle[:, None], row * state.place.shape[1]
    speed, shift_end, origin = (v.take(own) for v in (state.speed, state.shift_end, state.node))
    roads = Roads(tasks, state, row)

    def prepare(before: Tensor, stop: Tensor) -> tuple[Tensor, ...]:
        node = state.place.take(at := stop + first)
        legs = roads.between(origin.where(before < 0, state.place.take(before + first)), node)
        opens = shift_end.where(stop == 0, state.opens.take(at))
        due = torch.zeros_like(opens)
        for _ in range(2):  # safe in the day's worst conditions, then in those of the time left
            due = opens - roads.minutes(legs, due, opens) / speed
        return node, due, opens, tasks.service.take(at), *legs

    def drive(
        ready: Tensor, due: Tensor, opens: Tensor, service: Tensor, *leg: Tensor
    ) -> tuple[Tensor, ...]:
        leave = torch.maximum(ready, due)
        arrive = leave.addcdiv(roads.minutes(Legs(*leg), leave, leave), speed)
        return leave, arrive, torch.maximum(arrive, opens).add_(service)

    node, *prepared = along(prepare, count, ahead(stops, -1), stops)
    ready, km = torch.maximum(state.free.take(own), state.clock[row]), Legs(*prepared[3:]).km
    leave, arrive, end = scan(drive, ready, count, *prepared)
    return Walk(stops, node, leave, arrive, end, km, count, total(km, count))


def routes(state: DispatchState) -> Tensor:
    """[B, V, L], long enough for each to end at home."""
    return trimmed(state.route)


def plans(tasks: TaskTable, state: DispatchState) -> Walk:
    """Every vehicle's route as it stands, [B, V, L]."""
    stops = routes(state)
    size, fleet, _ = stops.shape
    lane = positions(state.node.flatten())
    walked = each(partial(walk, tasks, state), lane // fleet, lane % fleet, stops.flatten(0, 1))
    return Walk(*(part.unflatten(0, (size, fleet)) for part in walked))


def ahead(values: Tensor, first: int = 0) -> Tensor:
    """For each stop, the value of the one before."""
    return torch.nn.functional.pad(values[..., :-1], (1, 0), value=first)


def aboard(boarding: Tensor, stops: Tensor) -> tuple[Tensor, Tensor]:
    """Of `boarding` [B, S], the load before and after each of `stops`. Every route ends empty."""
    change = boarding.gather(1, stops.flatten(1)).view_as(stops)
    after = change.cumsum(2)
    after = after - after[..., -1:]
    return after - change, after
