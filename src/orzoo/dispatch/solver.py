"""Routes from OR-Tools for the rest of a day, for the reference and the expert alike."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch

from orzoo.dispatch.sim.travel import Roads
from orzoo.dispatch.state import DispatchState, TaskTable, available
from orzoo.utils.errors import require

Routes = list[list[int]]  # the stops of each vehicle slot

_UNITS = 1000  # to a minute and to a kilometre
_DROPPED = 500  # km at least, so that serving comes first
_DAYS = 10**6 * _UNITS
_CHECKS = 400  # of the search's limit, for each solution and stop


class Problem:
    """A one-row state, in which `requests` may be added. Assigned stops keep vehicle and order.

    A leg is timed by the worst conditions that it could meet, as far as they are known.
    """

    def __init__(self, tasks: TaskTable, state: DispatchState, requests: Sequence[int]) -> None:
        self.tasks, self.state, self.requests = tasks, state, list(requests)
        self.fleet = available(state)[0].nonzero()[:, 0].tolist()
        self.fixed: Routes = [[stop for stop in route if stop] for route in state.route[0].tolist()]
        # The solver's nodes are these stops, then each vehicle's start, then each one's end.
        self.stops = [2 * request + end for request in requests for end in (1, 2)]
        self.stops += [stop for vehicle in self.fleet for stop in self.fixed[vehicle]]
        self.index = {stop: index for index, stop in enumerate(self.stops)}

    def solve(
        self,
        solutions: int,
        seconds: float,
        start: Routes | None = None,
        forbidden: Collection[tuple[int, int]] = (),
    ) -> Routes:
        """Search until so many solutions are seen. A `forbidden` leg from stop 0 is a first leg."""
        if not (self.fleet and self.requests):
            return self.fixed
        library = require("ortools.constraint_solver.pywrapcp", "solvers")
        enums = require("ortools.constraint_solver.routing_enums_pb2", "solvers")
        manager, model = self._model(library)
        for before, after in forbidden:
            tails = [self.index[before]] if before else map(model.Start, range(len(self.fleet)))
            for tail in tails:
                model.NextVar(tail).RemoveValue(self.index[after])

        search = library.DefaultRoutingSearchParameters()
        search.first_solution_strategy = enums.FirstSolutionStrategy.PARALLEL_CHEAPEST_INSERTION
        search.local_search_metaheuristic = enums.LocalSearchMetaheuristic.GUIDED_LOCAL_SEARCH
        search.solution_limit, search.fallback_to_cp_sat_size_threshold = solutions, 0
        search.time_limit.FromMicroseconds(max(1000, int(seconds * 1e6)))
        search.lns_time_limit.FromSeconds(3600)  # or a slow machine would take other steps
        # A tiny problem may never yield another solution, so its work is counted too.
        asked, most = itertools.count(), _CHECKS * solutions * len(self.stops)
        model.AddSearchMonitor(model.solver().CustomLimit(lambda: next(asked) > most))
        model.CloseModelWithParameters(search)

        found = None
        for routes in (start, self.fixed if any(self.fixed) else None):
            if routes and not found:
                nodes = [[self.index[s] for s in routes[v] if s in self.index] for v in self.fleet]
                if first := model.ReadAssignmentFromRoutes(nodes, True):
                    found = model.SolveFromAssignmentWithParameters(first, search)
        if not (found := found or model.SolveWithParameters(search)):
            return self.fixed
        routes = list(self.fixed)
        for number, vehicle in enumerate(self.fleet):
            routes[vehicle], at = [], model.Start(number)
            while not model.IsEnd(at := found.Value(model.NextVar(at))):
                routes[vehicle].append(self.stops[manager.IndexToNode(at)])
        return routes

    def _model(self, library: Any) -> tuple[Any, Any]:
        size, fleet = len(self.stops), len(self.fleet)
        starts = list(range(size, size + fleet))
        manager = library.RoutingIndexManager(
            size + 2 * fleet, fleet, starts, [start + fleet for start in starts]
        )
        model = library.RoutingModel(manager)
        km, minutes, opens, closes = self._legs()
        model.SetArcCostEvaluatorOfAllVehicles(model.RegisterTransitMatrix(km.tolist()))
        transits = [model.RegisterTransitMatrix(matrix.tolist()) for matrix in minutes]
        model.AddDimensionWithVehicleTransits(transits, _DAYS, _DAYS, False, "time")
        model.AddConstantDimensionWithSlack(0, size + 1, size + 1, True, "order")
        time, order = model.GetDimensionOrDie("time"), model.GetDimensionOrDie("order")

        for number, vehicle in enumerate(self.fleet):
            model.SetVehicleUsedWhenEmpty(True, number)  # it has still to drive home
            nodes = [self.index[stop] for stop in self.fixed[vehicle]]
            clock, end = opens[starts[number]], starts[number] + fleet
            for before, node in itertools.pairwise([starts[number], *nodes, end]):
                clock = max(clock + minutes[number, before, node], opens[node])
                closes[node] = max(closes[node], clock)  # what is promised stays feasible
            for rank, node in enumerate(nodes):
                model.VehicleVar(node).SetValue(number)
                order.CumulVar(node).SetValue(rank)
            time.CumulVar(model.Start(number)).SetValue(int(opens[starts[number]]))
            time.CumulVar(model.End(number)).SetMax(int(closes[end]))
        for node in range(size):
            time.CumulVar(node).SetRange(int(opens[node]), int(max(opens[node], closes[node])))
        scale = max(1, 2 * float(self.tasks.most_km) / _DROPPED)
        for number, request in enumerate(self.requests):
            pickup, dropoff = 2 * number, 2 * number + 1
            model.AddPickupAndDelivery(pickup, dropoff)
            model.solver().Add(model.VehicleVar(pickup) == model.VehicleVar(dropoff))
            model.solver().Add(time.CumulVar(pickup) <= time.CumulVar(dropoff))
            worth = int(scale * _UNITS * (_DROPPED + 20 * int(self.tasks.priority[0, request])))
            for node in (pickup, dropoff):
                model.AddDisjunction([node], worth // 2)
        self._limit(model, "seats", self.tasks.boarding, self.state.seats)
        self._limit(model, "chairs", self.tasks.boarding_chairs, self.state.chairs)
        return manager, model

    def _legs(self) -> tuple[np.ndarray, ...]:
        """Kilometres [M, M], service and driving [fleet, M, M], and the windows [M], in units."""
        tasks, state, stops, fleet = self.tasks, self.state, self.stops, self.fleet
        ready, ends = state.free[0, fleet].clamp(min=state.clock), state.shift_end[0, fleet]
        node = torch.cat([state.place[0, stops], state.node[0, fleet], tasks.depot.expand_as(ends)])
        opens = torch.cat([state.opens[0, stops], ready, ready]).clamp(min=state.clock)
        closes = torch.cat([state.closes[0, stops], ready, ends])
        service = torch.cat([tasks.service[0, stops], 0 * ready, 0 * ready])[:, None]
        roads = Roads(tasks, state, torch.zeros_like(node))
        legs = roads.between(*torch.meshgrid(node, node, indexing="ij"))
        since = torch.maximum(opens[:, None], opens - 3 * legs.nominal)
        until = torch.maximum(closes[:, None] + service, opens).clamp(max=closes).clamp(min=since)
        minutes = service + roads.minutes(legs, since, until) / state.speed[0, fleet, None, None]
        minutes *= 1 - 2**-23  # or a float32's error in 10.1 would be rounded up to 10.101
        scaled = [(legs.km * _UNITS).round(), (minutes * _UNITS).ceil()]
        scaled += [(opens * _UNITS).ceil(), (closes * _UNITS).floor()]
        return tuple(values.long().cpu().numpy() for values in scaled)

    def _limit(self, model: Any, name: str, boarding: torch.Tensor, room: torch.Tensor) -> None:
        change = boarding[0].long().tolist()
        aboard = [-sum(change[stop] for stop in self.fixed[vehicle]) for vehicle in self.fleet]
        most = list(map(max, aboard, room[0, self.fleet].long().tolist()))
        changes = [change[stop] for stop in self.stops] + aboard + [0] * len(aboard)
        model.AddDimensionWithVehicleCapacity(
            model.RegisterUnaryTransitVector(changes), 0, most, True, name
        )
