"""The passing of time: vehicles drive and events strike, in time order."""

import torch
from torch import Tensor

from orzoo.core.tensors import lengthened, positions
from orzoo.dispatch.sim import scoring
from orzoo.dispatch.sim.editing import unassign
from orzoo.dispatch.sim.travel import Walk, loads, plans, routes
from orzoo.dispatch.state import (
    DROPOFFS,
    LEG,
    NEVER,
    PICKUPS,
    DispatchState,
    TaskTable,
    delivered,
    first_state,
    in_rows,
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
    until = torch.minimum(until, tasks.horizon)
    events = torch.cat([tasks.slow_from, tasks.breaks_at, tasks.cut_at], 1)
    while (behind := state.clock < until).all():
        target = torch.minimum(until, next_of(events, state.clock))
        after = _drive(tasks, state, plans(tasks, state), target).replace(clock=target)
        state = _strike(tasks, scoring.pay(after, scoring.for_deliveries(tasks, state, after)))
        state = in_rows(target == tasks.horizon, _sign_off, tasks, state)
    return in_rows(behind, advance, tasks, state, until)


def within_budget(tasks: TaskTable, state: DispatchState) -> DispatchState:
    """Once its calls are used up, the rest of a day runs as planned."""
    return in_rows(state.calls >= tasks.budget, advance, tasks, state, tasks.horizon)


def pay_terminal(tasks: TaskTable, state: DispatchState) -> DispatchState:
    return scoring.pay(state, scoring.metrics(tasks, state)["terminal_reward"])


def next_of(minutes: Tensor, now: Tensor) -> Tensor:
    """[B]: the first of `minutes` [B, M] that is still to come."""
    return minutes.masked_fill(minutes <= now[:, None], NEVER).amin(1)


def _drive(tasks: TaskTable, state: DispatchState, plan: Walk, until: Tensor) -> DispatchState:
    """Begin the legs that leave before a minute."""
    origin = torch.cat([state.node[..., None], plan.node[..., :-1]], 2)
    begun = (plan.leave < until[:, None, None]) & ((plan.stop > 0) | (origin != plan.node))
    begun &= state.working[..., None]
    row, vehicle, leg = begun.nonzero().unbind(1)
    if not len(row):
        return state
    horizon = tasks.horizon[:, None, None]  # the last deadline, so it has the others' tolerance
    plan = plan._replace(
        end=plan.end.where(plan.end > horizon + TOLERANCE, plan.end.minimum(horizon))
    )
    count = begun.sum(2)
    legs, last, moved = state.legs + count, (count - 1).clamp(min=0)[..., None], count > 0
    record = torch.stack([part[row, vehicle, leg] for part in plan[:-1]], 1)
    history = lengthened(state.history, int(legs.max())).clone()
    history[row, vehicle, : len(LEG), state.legs[row, vehicle] + leg] = record
    ahead = (positions(plan.stop) + count[..., None]).clamp_(max=plan.stop.shape[2] - 1)
    at = row, plan.stop[row, vehicle, leg]
    return state.replace(
        route=lengthened(plan.stop.gather(2, ahead), state.route.shape[2]),
        node=plan.node.gather(2, last)[..., 0].where(moved, state.node),
        free=plan.end.gather(2, last)[..., 0].where(moved, state.free),
        current=plan.stop.gather(2, last)[..., 0].where(moved, state.current),
        # Leg by leg, as one tick after another would add them.
        odometer=torch.cat([state.odometer[..., None], plan.km * begun], 2).cumsum(2)[..., -1],
        done_at=state.done_at.index_put(at, record[:, -1].where(at[1] > 0, NEVER)),
        legs=legs,
        history=history,
    )


def _sign_off(tasks: TaskTable, state: DispatchState) -> DispatchState:
    """What is not done by the end of the day stays undone, and the vehicles drive home."""
    state = state.replace(route=torch.zeros_like(state.route), over=torch.ones_like(state.over))
    return _drive(tasks, state, plans(tasks, state), state.clock + NEVER)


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
    there = state.history[:, :, LEG.index("arrive")].amax(2).ceil().maximum(state.clock[:, None])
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
    numbers = positions(state.carrier)
    while True:
        under_way = state.current * (state.free > state.clock[:, None])
        stops = torch.cat([under_way[..., None], routes(state)], 2)
        boarding = tasks.boarding.gather(1, stops.flatten(1)).view_as(stops)
        too_full = (stops % 2 == 1) & (loads(boarding) > state.seats[..., None])
        if not too_full.any():
            return state
        # A request is to blame if an overfull stop lies from its pickup up to its drop-off.
        passed = (too_full.cumsum(2) - too_full.long()).flatten(1)
        passed = torch.zeros_like(state.place).scatter(1, stops.flatten(1), passed)
        blamed = (passed[:, DROPOFFS] > passed[:, PICKUPS]) & ~picked_up(state)
        rank = (tasks.priority * len(numbers) - numbers).masked_fill(~blamed, NEVER)
        state = unassign(state, blamed & (numbers == rank.argmin(1, keepdim=True)))
