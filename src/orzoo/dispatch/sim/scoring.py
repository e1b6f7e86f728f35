"""The rewards, and the figures by which a day is judged."""

import torch
from torch import Tensor

from orzoo.compiler.loops import total
from orzoo.dispatch.state import DispatchState, TaskTable, delivered, punctual

CALL, REFUSAL, QUERY = -0.005, -0.02, -0.001
ASSIGN, SAVING, NO_SAVING, RECOVERY, ADD_VEHICLE = 0.05, 0.03, -0.01, 0.2, -0.5
DELIVERY, CANCEL = 0.1, -0.1  # times the priority


def pay(state: DispatchState, amount: Tensor | float) -> DispatchState:
    return state.replace(unpaid=state.unpaid + amount)


def charge(state: DispatchState, calls: Tensor | int = 1) -> DispatchState:
    return pay(state.replace(calls=state.calls + calls), CALL * calls)


def collect(state: DispatchState, rows: Tensor | bool = True) -> tuple[DispatchState, Tensor]:
    """Hand out what some rows have earned since the last time."""
    reward = state.unpaid * rows
    return state.replace(unpaid=state.unpaid - reward, earned=state.earned + reward), reward


def for_assigning(added_km: Tensor, most_km: Tensor) -> Tensor:
    return ASSIGN * (1 - added_km / most_km).clamp(0, 1)


def for_deliveries(tasks: TaskTable, before: DispatchState, after: DispatchState) -> Tensor:
    """A late one earns half."""
    share = 0.5 * (1 + punctual(after).double()) * (delivered(after) & ~delivered(before))
    return DELIVERY * (tasks.priority * share).sum(1)


def metrics(tasks: TaskTable, state: DispatchState) -> dict[str, Tensor]:
    # In a fixed order, so that every path and processor gives the same bits.
    km = total(torch.cat([state.odometer[:, 4:], state.odometer[:, :4]], 1))
    served = delivered(state).sum(1)
    coverage = served / tasks.size
    # Its two stops add at most four legs to a route, so leaving a request out never saves km.
    unserved_km = 2 * tasks.most_km
    own = km + unserved_km * (tasks.size - served)
    reference = tasks.reference_km + unserved_km * tasks.reference_unserved
    ratio = torch.where(own > reference, reference / own, 1)
    actions = state.calls - state.over.double()  # the call that ends the day is left out
    speed = 0.2 * (1 - actions / (5 * tasks.size).clamp(min=20)).clamp(min=0)
    terminal = coverage * (1 + 0.5 * ratio + speed)
    return {
        "coverage": coverage,
        "on_time": punctual(state).sum(1).double() / served.clamp(min=1),
        "km": km,
        "terminal": terminal.where(served > 0, -1),
        "terminal_reward": (tasks.size / 2 * terminal).where(served > 0, -1),
        "served": served,
        "requests": tasks.size.long(),
        "calls": state.calls.long(),
        "return": state.earned + state.unpaid,
    }
