"""How long a leg takes, and the one walk along a route that serves checks, ETAs and movement."""

from typing import NamedTuple

import torch
from torch import Tensor

from orzoo.core.tensors import positions
from orzoo.dispatch.state import DispatchState, TaskTable
from orzoo.dispatch.task import LAST_MINUTE


class Legs:
    """Legs [L, C] between nodes, under the slowdowns known now in the batch rows `row` [C]."""

    def __init__(
        self, tasks: TaskTable, state: DispatchState, row: Tensor, start: Tensor, end: Tensor
    ) -> None:
        table, task = tasks.table, tasks.index[row]
        size, hours = table.km.shape[1], table.weather.shape[1]
        cell = (start + task * size) * size + end
        self.km, self.nominal = table.km.take(cell), table.minutes.take(cell)
        self._table, self._hours = table, hours
        self._days, self._skies = task * (LAST_MINUTE + 1), task * hours * hours
        self._factors = task * table.slow_factor.shape[1]
        start, end = start + task * size, end + task * size
        touching = table.slow_pairs.take(start) & table.slow_pairs.take(end)
        touching |= table.slow_areas.take(start) | table.slow_areas.take(end)
        self._slowed = touching & table.slow_known.take(self._days + _minute(state.clock[row]))

    def traffic(self, since: Tensor, leg: int | slice = slice(None)) -> Tensor:
        """The factor of the worst slowdown that has not ended by then."""
        left = self._slowed[leg] & self._table.slow_lasting.take(self._days + _minute(since))
        # A float's exponent is the place of the highest bit.
        worst = (left.double().view(torch.int64) >> 52).sub_(1022).clamp_(min=0)
        return self._table.slow_factor.take(worst.add_(self._factors))

    def minutes(self, since: Tensor, until: Tensor, leg: int | slice = slice(None)) -> Tensor:
        """At speed factor 1, for the worst departure between two times."""
        first = self._hour(since)
        last = first if until is since else self._hour(until)
        weather = self._table.weather.take(last.add(first, alpha=self._hours).add_(self._skies))
        return self.nominal[leg] / self.traffic(since, leg).mul_(weather).clamp_(min=0.1)

    def _hour(self, minute: Tensor) -> Tensor:
        return (minute / 60).clamp_(0, self._hours - 1).long()


def _minute(time: Tensor) -> Tensor:
    return time.clamp(0, LAST_MINUTE).long()


class Walk(NamedTuple):
    """Routes as they would be driven, [..., L]: a leg to each stop, and then the leg home."""

    stop: Tensor
    node: Tensor
    leave: Tensor
    arrive: Tensor
    end: Tensor  # of service
    km: Tensor


def walk(
    tasks: TaskTable, state: DispatchState, row: Tensor, vehicle: Tensor, stops: Tensor
) -> Walk:
    """The vehicles `vehicle` [C] of the batch rows `row` [C], along `stops` [C, L].

    A vehicle leaves just in time for a window, so that the stop can be changed until then. Its
    window at home opens as its shift ends.
    """
    stop, own = stops.T.contiguous(), row * state.node.shape[1] + vehicle
    at = stop + row * state.place.shape[1]
    node, speed = state.place.take(at), state.speed.take(own)
    opens = torch.where(stop == 0, state.shift_end.take(own), state.opens.take(at))
    service = tasks.service.take(at)
    legs = Legs(tasks, state, row, torch.cat([state.node.take(own)[None], node[:-1]]), node)
    due = torch.zeros_like(opens)
    for _ in range(2):  # safe in the day's worst conditions, then in those of the time left
        due = opens - legs.minutes(due, opens) / speed

    ready, times = torch.maximum(state.free.take(own), state.clock[row]), []
    for leg in range(len(stop)):
        leave = torch.maximum(ready, due[leg])
        arrive = leave.addcdiv(legs.minutes(leave, leave, leg), speed)
        ready = torch.maximum(arrive, opens[leg]).add_(service[leg])
        times += [leave, arrive, ready]
    leave, arrive, end = torch.stack(times, 1).unflatten(1, (-1, 3)).unbind(2)
    return Walk(stops, node.T, leave, arrive, end, legs.km.T)


def routes(state: DispatchState) -> Tensor:
    """[B, V, L], no longer than it takes for each to end at home."""
    return state.route[..., : int(state.route.flatten(0, 1).amax(0).count_nonzero()) + 1]


def plans(tasks: TaskTable, state: DispatchState) -> Walk:
    """Every vehicle's route as it stands, [B, V, L]."""
    stops = routes(state)
    size, fleet, _ = stops.shape
    each = positions(state.node.flatten())
    walked = walk(tasks, state, each // fleet, each % fleet, stops.flatten(0, 1))
    return Walk(*(part.unflatten(0, (size, fleet)) for part in walked))


def loads(boarding: Tensor) -> Tensor:
    """What is aboard after each stop, given who boards there. Every route ends empty."""
    return boarding.cumsum(-1) - boarding.sum(-1, keepdim=True)
