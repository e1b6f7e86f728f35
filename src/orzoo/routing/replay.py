"""Playing given routes through the masks."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence

import torch

from orzoo.core import validation
from orzoo.core.batch import Batch
from orzoo.core.validation import Decision, Unplayable
from orzoo.routing.game import RoutingGame
from orzoo.routing.move import Move


class Follower:
    """Turns the routes of one episode into moves."""

    def __init__(self, routes: Sequence[Sequence[int]], homes: Sequence[int]) -> None:
        self.ahead = [deque(route) for route in routes]
        self._homes = homes
        self._visits = Counter(node for route in routes for node in route)

    def node(self, vehicle: int) -> int:
        """Where the vehicle goes next: its next stop, else home."""
        return self.ahead[vehicle][0] if self.ahead[vehicle] else self._homes[vehicle]

    def advance(self, vehicle: int) -> None:
        """Tick off the vehicle's next stop."""
        if self.ahead[vehicle]:
            self._visits[self.ahead[vehicle].popleft()] -= 1

    def vehicle(self, able: Sequence[int], room: Sequence[float]) -> int:
        """Who should move when deliveries are split, since a visit leaves all that it can.

        A shared stop waits until all its visitors are there. Those whose route ends there go
        first, the fullest first, so that the one that drives on keeps the most room.
        """
        waiting = Counter(self.node(k) for k in able)

        def urgency(k: int) -> tuple[bool, bool, float]:
            node = self.node(k)
            early = node != self._homes[k] and waiting[node] < self._visits[node]
            return early, len(self.ahead[k]) > 1, room[k]

        return min(able, key=urgency)


def replay(batch: Batch, routes: Sequence[Sequence[int]], **expected: float) -> str | None:
    """Play routes from the start. Returns what stopped them, or None if nothing did.

    Args:
        batch: One row. Split deliveries need `selector="policy"`, since their order matters.
        routes: The customers of each vehicle.
        **expected: The value of each metric that the game must reach.
    """
    batch.reset(seed=0)
    return validation.replay(batch, _decisions(batch, routes), **expected)


def _decisions(batch: Batch, routes: Sequence[Sequence[int]]) -> Iterator[Decision]:
    game, instance = batch.game, batch.instance()
    assert isinstance(game, RoutingGame)
    size, nodes = instance.num_vehicles, instance.num_nodes
    if any(routes[size:]):
        raise Unplayable(f"there are more routes than the {size} vehicles")
    follower = Follower([*routes, *[[]] * size][:size], instance.vehicle_depot.tolist())
    while not batch.last.done:
        vehicle = int(batch.last.agent)
        if game.engine.joint:
            state = batch.state
            room = instance.capacity - state.load[0].numpy() if "load" in state.rows else [0] * size
            vehicle = follower.vehicle(state.can_act[0].nonzero()[:, 0].tolist(), room)
        node = follower.node(vehicle)
        if waits := _must_wait(batch, vehicle, node):
            node = int(batch.state.at[0, vehicle])
        refusal = _place(routes, follower, vehicle) + f"the mask forbids node {node}"
        if not 0 <= node < nodes:
            raise Unplayable(refusal)
        yield node + vehicle * nodes * game.engine.joint, refusal
        if not waits:
            follower.advance(vehicle)
    for vehicle, ahead in enumerate(follower.ahead):
        if ahead:
            raise Unplayable(_place(routes, follower, vehicle) + "the vehicle has already retired")


def _must_wait(batch: Batch, vehicle: int, node: int) -> bool:
    """Whether the node is yet to be released, and the vehicle may wait for it."""
    state = batch.state
    if "wait_until" not in state.rows or not 0 <= node < state.pending.shape[1]:
        return False
    move = Move.of(state.instances, state.rows, torch.tensor([[vehicle]]), torch.tensor([[node]]))
    until = state.wait_until.expand_as(state.clock)[0, vehicle]
    return bool(~move.released & (until > move.vehicle.clock))


def _place(routes: Sequence[Sequence[int]], follower: Follower, vehicle: int) -> str:
    done = len(routes[vehicle]) - len(follower.ahead[vehicle]) if vehicle < len(routes) else 0
    return f"route {vehicle + 1}, stop {done + 1}: "
