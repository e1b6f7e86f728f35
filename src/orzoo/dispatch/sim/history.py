"""What the vehicles have driven, and how their routes were edited, in the order of happening.

The latest entries lie in `recent`, a ring of two pages, so that a step has a fixed shape. A step,
a tool or the end of a day adds a page at most. Before the next, `file` moves it to `history`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from orzoo.compiler.loops import appended
from orzoo.core.tensors import lengthened
from orzoo.dispatch.state import NEVER, DispatchState

Entry = list[float]


def with_legs(state: DispatchState, begun: Tensor, legs: Sequence[Tensor]) -> DispatchState:
    """`legs` are the stop, the node, and the three times of a `Walk`, each [B, V, L] as `begun`."""
    vehicle = torch.arange(begun.shape[1], device=begun.device)[:, None]
    return _with(state, begun, vehicle, *legs)


def with_edits(
    state: DispatchState, flags: Tensor, vehicle: Tensor, request: Tensor, *rest: Tensor
) -> DispatchState:
    """The rest are the two positions, -1 for a removal, and whether that calls off a leg's stop."""
    return _with(state, flags, vehicle, -1 - request, state.clock[:, None], *rest)


def pages(state: DispatchState) -> Tensor:
    """[B]: how many have been filled."""
    return state.entries // _page(state)


def file(state: DispatchState, due: Tensor) -> DispatchState:
    """Move the page that was filled last to `history`, in the rows where that is `due`."""
    if not len(rows := due.nonzero()):
        return state
    page = _page(state)
    places = (pages(state)[rows] - 1) * page + torch.arange(page, device=rows.device)
    history = lengthened(state.history, int(places.max()) + 1).clone()
    history[rows, :, places] = state.recent[rows, places % (2 * page)]
    return state.replace(history=history)


def read(state: DispatchState) -> list[tuple[list[Entry], list[Entry]]]:
    """Of a one-row state, each vehicle's legs, and its edits: minute, request and positions.

    The end of a stop that was called off is NEVER.
    """
    count, ring = int(state.entries), state.recent[0]
    older = max(0, count - len(ring))
    entries = [*state.history[0, :, :older].T.tolist(), *ring.roll(-older, 0)[:count].tolist()]
    fleet: list[tuple[list[Entry], list[Entry]]] = [([], []) for _ in range(state.node.shape[1])]
    for vehicle, stop, *rest in entries:
        legs, edits = fleet[int(vehicle)]
        if stop >= 0:
            legs.append([stop, *rest])
            continue
        minute, *places, calls_off = rest
        edits.append([minute, -1 - stop, *places])
        if calls_off:
            legs[-1][-1] = NEVER
    return fleet


def _page(state: DispatchState) -> int:
    return state.recent.shape[1] // 2


def _with(state: DispatchState, flags: Tensor, *values: Tensor) -> DispatchState:
    recent, entries = appended(state.recent, state.entries, flags, values)
    return state.replace(recent=recent, entries=entries)
