"""What a routing problem rewards, and the figure that the literature reports for it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from orzoo.routing.move import FieldView, Move
from orzoo.utils.options import option
from orzoo.utils.validate import check_number, one_of


@dataclass(frozen=True)
class Objective:
    """A move earns its prize, less `travel_weight` times its cost.

    At the end each unserved customer costs `unserved_weight` times its distance from the depots.
    `kind` names the reported objective, as in `Terms.objective`.
    """

    kind: Any = "distance"
    travel_weight: float = option(1.0, "The charge for each unit of travel")
    unserved_weight: float = option(10.0, "Each unserved customer costs this times its distance")

    def __post_init__(self) -> None:
        one_of("objective", self.kind, ("distance", "time", "prize", "profit"))
        check_number("travel_weight", self.travel_weight)
        check_number("unserved_weight", self.unserved_weight)

    @property
    def reads(self) -> tuple[str, ...]:
        costs = ("fixed_cost", "distance_cost")
        return {"distance": costs, "time": (), "prize": ("prize",), "profit": ("prize",)}[self.kind]

    def reward(self, move: Move) -> Tensor:
        """For the travel alone."""
        vehicle, cost = move.vehicle, _priced(move.vehicle, move.leg)
        if "fixed_cost" in vehicle:
            cost = cost + torch.where(
                vehicle.stops == 0, vehicle.fixed_cost * move.node.customer, 0
            )
        return -cost if self.travel_weight == 1 else cost * -self.travel_weight

    def refund(self, vehicle: FieldView, length: Tensor, stops: Tensor) -> Tensor:
        """What sets the travel paid so far right, if the route turns out to be another."""
        unused = vehicle.fixed_cost * (vehicle.stops.sign() - stops.sign())
        return (_priced(vehicle, vehicle.length - length) + unused) * self.travel_weight

    def forfeit(self, fleet: FieldView, node: FieldView, unserved: Tensor) -> Tensor:
        """[B, 1]. Where vehicles have costs it is priced at the dearest, so that serving pays."""
        cost = node.from_depots
        if "distance_cost" in fleet:
            cost = cost * fleet.distance_cost.amax(1, keepdim=True)
        if "fixed_cost" in fleet:
            cost = cost + fleet.fixed_cost.amax(1, keepdim=True)
        forfeit = (cost * unserved).sum(1, keepdim=True) * self.unserved_weight
        # An undelivered pickup gives its prize back, as do the customers of a stranded vehicle.
        if "prize" in node and ("pickup_of" in node or "lost" in node):
            forfeit = forfeit + (node.prize * (unserved - node.pending)).sum(1, keepdim=True)
        return forfeit

    def value(self, fleet: FieldView, node: FieldView, unserved: Tensor) -> Tensor:
        """[B], in the instance's units."""
        length, routes, charged = totals(fleet)
        charged = charged.sum(1)
        if self.kind == "prize":
            return (node.prize * (1 - unserved)).sum(1) - charged
        if self.kind == "time":
            return (length / fleet.speed).sum(1) + charged
        cost = length * fleet.distance_cost + fleet.fixed_cost * routes
        return cost.sum(1) + (node.prize * unserved).sum(1) + charged


def _priced(vehicle: FieldView, length: Tensor) -> Tensor:
    if "leg_cost" in vehicle:
        return length * vehicle.leg_cost
    return length / vehicle.speed if "speed" in vehicle else length


def totals(fleet: FieldView) -> tuple[Tensor, Tensor, Tensor]:
    """Each agent's distance, routes and charges, over all the vehicles that it has driven."""
    length, routes, charged = fleet.length, fleet.stops.sign(), fleet.charged
    if "past_length" not in fleet:
        return length, routes, charged
    return length + fleet.past_length, routes + fleet.past_routes, charged + fleet.past_charged


DISTANCE = Objective()
TRAVEL_TIME = Objective("time")
PRIZE = Objective("prize", travel_weight=0.0, unserved_weight=0.0)
PROFIT = Objective("profit", unserved_weight=0.0)
