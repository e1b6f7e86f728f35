"""Makes routes feasible by leaving stops out. The checker, not a solver, has the last word."""

from collections.abc import Collection

from orzoo.routing.checker import Violation, check
from orzoo.routing.instance import Instance
from orzoo.routing.solvers.model import Routes
from orzoo.routing.terms import Terms


def faults(instance: Instance, routes: Routes, terms: Terms) -> list[Violation]:
    """What is wrong with the routes, apart from whom they leave unserved."""
    return [fault for fault in check(instance, routes, terms).violations if fault.route]


def mend(instance: Instance, routes: Routes, terms: Terms) -> Routes:
    routes = [_without(instance, route, ()) for route in routes]
    while found := faults(instance, routes, terms):
        # Only a route's first fault is sure to be one: it may be the cause of the others.
        for number, fault in {fault.route: fault for fault in reversed(found)}.items():
            assert number is not None
            route = routes[number - 1]
            node = route[-1] if fault.node is None else fault.node
            routes[number - 1] = _without(instance, route, _with_partner(instance, node))
    return routes


def _with_partner(instance: Instance, node: int) -> set[int]:
    if instance.pickup_of is None:
        return {node}
    return {node, instance.pickup_of[node], *(instance.pickup_of == node).nonzero()[0]}


def _without(instance: Instance, route: list[int], nodes: Collection[int]) -> list[int]:
    """Also leaves out the depots that are not between two trips."""
    kept: list[int] = []
    for node in route:
        after_customer = kept and kept[-1] >= instance.num_depots
        if node not in nodes and (node >= instance.num_depots or after_customer):
            kept.append(node)
    return kept[:-1] if kept and kept[-1] < instance.num_depots else kept
