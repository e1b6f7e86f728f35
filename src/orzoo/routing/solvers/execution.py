"""One episode's way through a plan, and what to do where the masks disagree with it."""

import math
from itertools import groupby

import numpy as np

from orzoo.routing.replay import Follower
from orzoo.routing.solvers.dispatching import Dispatcher, Progress
from orzoo.routing.solvers.model import Routes
from orzoo.routing.solvers.replanning import replan
from orzoo.routing.solvers.stopping import StoppingCriterion

Moves = list[tuple[int, int]]  # vehicle and node


class Execution:
    def __init__(
        self, dispatcher: Dispatcher, routes: Routes, criterion: StoppingCriterion
    ) -> None:
        self.dispatcher = dispatcher
        instance = dispatcher.instance
        self._criterion = criterion.part(1 / instance.num_nodes)  # about one new plan for each move
        self._homes = instance.vehicle_depot.tolist()
        self._follower = Follower(routes, self._homes)
        self._played: Moves = []
        # Customers that a vehicle whose route is done may take, unless another has them ahead.
        self._wanted = np.full(instance.num_nodes, dispatcher.dynamic)
        self._wanted[[node for route in routes for node in route]] = True
        self._known = np.zeros_like(self._wanted)  # when the routes were made

    def follow(self, played: Moves) -> bool:
        """Take in all moves so far. False if they are those of another episode, or of a new one."""
        if played[: len(self._played)] != self._played:
            return False
        for vehicle, node in played[len(self._played) :]:
            if vehicle < len(self._homes) and node == self._follower.node(vehicle):
                self._follower.advance(vehicle)
        self._played = played
        return bool(played)

    def queue(self, now: Progress) -> list[int]:
        """The vehicles in the order in which they had best move."""
        idle = [not ahead for ahead in self._follower.ahead]
        order = np.lexsort((idle, now.clock * self.dispatcher.dynamic))
        return order[now.can_act[order]].tolist()

    def assume(self, now: Progress, vehicle: int, node: int) -> None:
        """Let those who choose later in the same round see this move as made."""
        if node in (self._homes[vehicle], now.at[vehicle]):  # it retires, or waits
            now.can_act[vehicle] = False
            return
        now.clock[vehicle] = self.dispatcher.finishes(now, vehicle)[node]
        now.load[vehicle] += self.dispatcher.demand[node]
        now.at[vehicle], now.pending[node] = node, False

    def choose(self, now: Progress, vehicle: int, mask: np.ndarray) -> int:
        """A node that is true in the vehicle's `mask`."""
        dispatcher, home = self.dispatcher, self._homes[vehicle]
        if dispatcher.dynamic:
            self._replan(now, vehicle, mask)
        node = self._next_stop(now, vehicle, mask)
        if node is None:
            node = self._stray(now, vehicle, mask)
        if dispatcher.dynamic and (other := dispatcher.stopgap(now, vehicle, mask, node)):
            if node is not None:  # the rest of its route needs a new place
                self._known = np.zeros_like(self._known)
            return self._take(vehicle, [other])
        if node is not None:
            return node
        if mask[now.at[vehicle]] and not dispatcher.terms.multi_trip:  # it waits for a call
            return int(now.at[vehicle])
        return home if mask[home] else self._forced(now, vehicle, mask)

    def _routes(self) -> Routes:
        return [list(ahead) for ahead in self._follower.ahead]

    def _replan(self, now: Progress, vehicle: int, mask: np.ndarray) -> None:
        dispatcher, ahead = self.dispatcher, self._follower.ahead[vehicle]
        known = dispatcher.known(now, vehicle)
        if (ahead and not mask[ahead[0]]) or (known != (self._known & now.pending)).any():
            routes = replan(dispatcher, now, vehicle, known, self._routes(), self._criterion)
            self._follower, self._known = Follower(routes, self._homes), known
        # New routes know nothing of the goods that are aboard, so those are delivered first.
        here = now.at[vehicle]
        owed = [node for node in dispatcher.delivery_of.values() if mask[node] and node != here]
        if owed and self._follower.node(vehicle) not in owed:
            self._follower.ahead[vehicle].appendleft(min(owed, key=dispatcher.closes.item))

    def _next_stop(self, now: Progress, vehicle: int, mask: np.ndarray) -> int | None:
        """Skips the stops that are barred, and a reload at home, which would retire the vehicle."""
        follower = self._follower
        while follower.ahead[vehicle]:
            if mask[node := follower.node(vehicle)] and node != now.at[vehicle]:
                return node
            follower.advance(vehicle)
        return None

    def _stray(self, now: Progress, vehicle: int, mask: np.ndarray) -> int | None:
        """The cheapest customer that has dropped out of the routes, if it is worth the way."""
        strays = mask & now.pending & self._wanted
        strays[now.at[vehicle]] = False
        strays[[node for k in now.can_act.nonzero()[0] for node in self._follower.ahead[k]]] = False
        costs = self.dispatcher.costs(now, vehicle)
        strays &= costs < self.dispatcher.value
        return self._take(vehicle, [_cheapest(costs, strays)]) if strays.any() else None

    def _forced(self, now: Progress, vehicle: int, mask: np.ndarray) -> int:
        """A stop for a vehicle that has none in its plan, but may not go home."""
        here = np.arange(len(mask)) == now.at[vehicle]
        node = _cheapest(self.dispatcher.costs(now, vehicle), mask & ~here)
        if self.dispatcher.terms.multi_trip:  # it will be forced again, so let the trip be full
            for route in self._routes():
                for _, group in groupby(route, self._homes.__contains__):
                    if node in (trip := list(group)) and mask[trip[0]]:
                        return self._take(vehicle, trip)
        return self._take(vehicle, [node])

    def _take(self, vehicle: int, stops: list[int]) -> int:
        """Make the stops, and the deliveries they call for, this vehicle's route and no other's."""
        deliveries = map(self.dispatcher.delivery_of.get, stops)
        stops = stops + [node for node in deliveries if node is not None and node not in stops]
        routes = [[node for node in route if node not in stops] for route in self._routes()]
        routes[vehicle] = stops
        self._follower = Follower(routes, self._homes)
        return stops[0]


def _cheapest(costs: np.ndarray, among: np.ndarray) -> int:
    return int(np.where(among, costs, math.inf).argmin())
