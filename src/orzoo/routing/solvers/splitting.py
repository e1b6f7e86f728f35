"""Serves customers that no one vehicle has the goods for, from what several have left.

A visit leaves as much as it can, and which vehicle comes first is up to the selector. A shared
customer is therefore the last of each trip to it: then the order does not matter.
"""

from itertools import takewhile
from typing import NamedTuple

from orzoo.routing.instance import Instance
from orzoo.routing.solvers.model import Model, Routes
from orzoo.routing.solvers.repair import faults
from orzoo.routing.terms import Terms


class _Offer(NamedTuple):
    vehicle: int
    stops: list[int]  # to add to its route
    amount: int
    cost: int


def serve_by_splitting(instance: Instance, terms: Terms, model: Model, routes: Routes) -> Routes:
    """The feasible `routes`, with more customers at their ends."""
    served = {node for route in routes for node in route}
    shared: set[int] = set()
    for node in sorted(set(model.customers) - served, key=lambda node: -model.value[node]):
        shared.add(node)
        taken: list[_Offer] = []
        trial, missing = routes, model.drop[node]
        while missing > 0:
            offers = _offers(model, trial, node, shared)
            offers.sort(key=lambda offer: offer.cost / min(offer.amount, missing))
            sound = (o for o in offers if not faults(instance, _extended(trial, [o]), terms))
            if (offer := next(sound, None)) is None:
                break
            taken.append(offer)
            trial, missing = _extended(trial, [offer]), missing - offer.amount
        # A vehicle that is not needed might come last, and find the customer served.
        for offer in sorted(taken, key=lambda offer: -offer.cost):
            only_visit = trial[offer.vehicle] == routes[offer.vehicle] + offer.stops
            if only_visit and missing + offer.amount <= 0:
                taken.remove(offer)
                missing += offer.amount
        pays = not terms.optional_customers or sum(o.cost for o in taken) < model.value[node]
        if missing <= 0 and pays and not faults(instance, _extended(routes, taken), terms):
            routes = _extended(routes, taken)
    return routes


def _offers(model: Model, routes: Routes, node: int, shared: set[int]) -> list[_Offer]:
    """What each vehicle could bring at the end of its last trip, or on one more."""
    offers, idle = [], set()
    for number, (vehicle, route) in enumerate(zip(model.vehicles, routes, strict=True)):
        if not route:
            if vehicle in idle:
                continue
            idle.add(vehicle)
        last, length = route[-1] if route else vehicle.start, model.length
        trip = list(takewhile(vehicle.start.__ne__, reversed(route)))
        left = 0 if last in shared else vehicle.capacity - model.drop[trip].sum()
        ways = [([node], left, length[last, node])]
        if route and vehicle.reload is not None:
            by_depot = length[last, vehicle.reload] + length[vehicle.reload, node]
            ways.append(([vehicle.start, node], vehicle.capacity, by_depot))
        for stops, amount, way in ways:
            detour = way + length[node, vehicle.end] - length[last, vehicle.end]
            cost = detour * vehicle.rate + (0 if route else vehicle.fixed_cost)
            if amount > 0:
                offers.append(_Offer(number, stops, amount, cost))
    return offers


def _extended(routes: Routes, offers: list[_Offer]) -> Routes:
    routes = [list(route) for route in routes]
    for offer in offers:
        routes[offer.vehicle] += offer.stops
    return routes
