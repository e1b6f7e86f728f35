"""The passing of time: vehicles drive and events strike, in time order."""

import math

import torch
from torch import Tensor

from orzoo.compiler.loops import in_rows, repeat, total, when
from orzoo.core.tensors import lengthened, positions
from orzoo.dispatch.sim import history, scoring
from orzoo.dispatch.sim.editing import unassign
from orzoo.dispatch.sim.travel import Walk, aboard, plans, routes
from orzoo.dispatch.state import (
    DROPOFFS,
    NEVER,
    PICKUPS,
    DispatchState,
    TaskTable,
    delivered,
    first_state,
    per_stop,
    picked_up,
)
from orzoo.dispatch.task import TOLERANCE


def begin(tasks: TaskTable) -> DispatchState:
    return _strike(tasks, first_state(tasks))


def advance(tasks: TaskTable, state: DispatchState, until: Tensor) -> DispatchState:
    """Run each row to a minute [B], or to the end of the day, and pay its deliveries.

    Between two events a route's times do not depend on the clock, so neither does the result
    depend on how a span is cut into ticks.
    """
    return repeat(_behind, _to_next_event, tasks, state, torch.minimum(until, tasks.horizon))


def within_budget(tasks: TaskTable, state: DispatchState) -> DispatchState:
    """Once its calls are used up, the rest of a day runs as planned."""
    return in_rows(state.calls >= tasks.budget, advance, tasks, state, tasks.horizon)


def pay_terminal(tasks: TaskTable, state: DispatchState) -> DispatchState:
    return scoring.pay(state, scoring.metrics(tasks, state)["terminal_reward"])


def next_of(minutes: Tensor, now: Tensor) -> Tensor:
    """[B]: the first of `minutes` [B, M] that is still to come."""
    return minutes.masked_fill(minutes <= now[:, None], NEVER).amin(1)


def _behind(tasks: TaskTable, state: DispatchState, until: Tensor) -> Tensor:
    return (state.clock < until) | ((state.clock == tasks.horizon) & ~state.over)


def _to_next_event(tasks: TaskTable, state: DispatchState, until: Tensor) -> DispatchState:
    """What is not done by the end of the day stays undone, and the vehicles then drive home."""
    over = state.clock == tasks.horizon
    state = when(over, _sign_off, tasks, state, over)
    events = torch.cat([tasks.slow_from, tasks.breaks_at, tasks.cut_at], 1)
    target, plan = torch.minimum(until, next_of(events, state.clock)), plans(tasks, state)
    last = plan.node.gather(2, (plan.legs[..., None] - 2).clamp(min=0))[..., 0]
    stays = last.where(plan.legs > 1, state.node) == tasks.depot[:, None]  # no leg leads home
    begun = plan.leave < target.masked_fill(over, math.inf)[:, None, None]
    begun &= positions(begun) < ((plan.legs - stays.long()) * state.working)[..., None]
    after = when(begun.flatten(1).any(1), _drive, tasks, state, plan, begun).replace(clock=target)
    return _strike(tasks, scoring.pay(after, scoring.for_deliveries(tasks, state, after)))


def _sign_off(tasks: TaskTable, state: DispatchState, over: Tensor) -> DispatchState:
    return state.replace(route=state.route.masked_fill(over[:, None, None], 0), over=over)


def _drive(tasks: TaskTable, state: DispatchState, plan: Walk, begun: Tensor) -> DispatchState:
    """Begin the first legs of the plan, which `begun` flags."""
    horizon = tasks.horizon[:, None, None]  # the last deadline, so it has the others' tolerance
    plan = plan._replace(
        end=plan.end.where(plan.end > horizon + TOLERANCE, plan.end.minimum(horizon))
    )
    count, leg = begun.sum(2), positions(begun)
    last, moved = (count - 1).clamp(min=0)[..., None], count > 0
    ahead = (leg + count[..., None]).clamp_(max=len(leg) - 1)
    served = (plan.stop * begun).flatten(1)
    return history.with_legs(state, begun, plan[:5]).replace(
        route=lengthened(plan.stop.gather(2, ahead), state.route.shape[2]),
        node=plan.node.gather(2, last)[..., 0].where(moved, state.node),
        free=plan.end.gather(2, last)[..., 0].where(moved, state.free),
        arrival=plan.arrive.gather(2, last)[..., 0].where(moved, state.arrival),
        current=plan.stop.gather(2, last)[..., 0].where(moved, state.current),
        # Leg by leg, as one tick after another would add them.
        odometer=total(torch.cat([state.odometer[..., None], plan.km * begun], 2)),
        done_at=state.done_at.scatter(1, served, plan.end.flatten(1).where(served > 0, NEVER)),
    )


def _strike(tasks: TaskTable, state: DispatchState) -> DispatchState:
    now = state.clock[:, None]
    breaking = state.working & (tasks.breaks_at <= now)
    state = in_rows(breaking.any(1), _break_down, tasks, state, breaking)
    cut = tasks.cut_seats.where(tasks.cut_at <= now, NEVER)
    seats = state.seats.scatter_reduce(1, tasks.cut_vehicle, cut, "amin")
    return in_rows((seats < state.seats).any(1), _bump, tasks, state.replace(seats=seats))


def _break_down(tasks: TaskTable, state: DispatchState, breaking: Tensor) -> DispatchState:
    """Its riders wait at the end of its leg, from its arrival until their drop-off's deadline."""
    carrier = state.carrier.clamp(min=0)
    hit = breaking.gather(1, carrier) & (state.carrier >= 0) & ~delivered(state)
    moved = per_stop(hit & picked_up(state)) & (positions(state.place) % 2 == 1)
    there = state.arrival.ceil().maximum(state.clock[:, None])
    return unassign(state, hit).replace(
        working=state.working & ~breaking,
        stranded=carrier.where(hit, state.stranded),
        place=per_stop(state.node.gather(1, carrier)).where(moved, state.place),
        opens=per_stop(there.gather(1, carrier)).where(moved, state.opens),
        closes=per_stop(state.closes[:, DROPOFFS]).where(moved, state.closes),
    )


def _bump(tasks: TaskTable, state: DispatchState) -> DispatchState:
    """While a pickup would overfill a vehicle, the lowest priority among those to blame goes.

    Riders aboard stay. Of equal priorities the one listed last goes.
    """
    return repeat(_overfills, _bump_one, tasks, state)


def _too_full(tasks: TaskTable, state: DispatchState) -> tuple[Tensor, Tensor]:
    """The stops to come [B, V, L], and which of them are pickups that lack seats."""
    under_way = state.current * (state.free > state.clock[:, None])
    stops = torch.cat([under_way[..., None], routes(state)], 2)
    return stops, ((stops & 1) == 1) & (aboard(tasks.boarding, stops)[1] > state.seats[..., None])


def _overfills(tasks: TaskTable, state: DispatchState) -> Tensor:
    return _too_full(tasks, state)[1].flatten(1).any(1)


def _bump_one(tasks: TaskTable, state: DispatchState) -> DispatchState:
    """A request is to blame if an overfull stop lies from its pickup up to its drop-off."""
    (stops, too_full), numbers = _too_full(tasks, state), positions(state.carrier)
    passed = (too_full.cumsum(2) - too_full.long()).flatten(1)
    passed = torch.zeros_like(state.place).scatter(1, stops.flatten(1), passed)
    blamed = (passed[:, DROPOFFS] > passed[:, PICKUPS]) & ~picked_up(state)
    rank = (tasks.priority * len(numbers) - numbers).masked_fill(~blamed, NEVER)
    return unassign(state, blamed & (numbers == rank.argmin(1, keepdim=True)))
