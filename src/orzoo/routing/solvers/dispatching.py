"""Evaluating single moves in mid-episode, and keeping vehicles in play for later requests."""

import math
from dataclasses import dataclass

import numpy as np

from orzoo.routing.instance import Instance
from orzoo.routing.solvers.modelling import column, prices
from orzoo.routing.solvers.ways import legs
from orzoo.routing.terms import Terms

# These four were chosen by trial on DVRPTW's default generator.
_RESERVE = 1.75  # vehicles to send out, for each that the day's work would just fill
_ON_CALL = 0.65  # the share of the day in which vehicles should be free for new requests
_LONG_WAIT = 0.06  # as a share of the day
_DETOUR = 2.0  # a detour is worth it if it passes so many times the time that it takes


@dataclass
class Progress:
    """How far an episode has come."""

    at: np.ndarray  # [K]
    clock: np.ndarray  # [K]
    load: np.ndarray  # [K], how much of the capacity is spoken for
    can_act: np.ndarray  # bool [K]
    pending: np.ndarray  # bool [N]


class Dispatcher:
    """Advice for one instance. Of a customer yet to be released it uses only that there is one."""

    def __init__(
        self,
        instance: Instance,
        terms: Terms,
        travel_weight: float,
        unserved_weight: float,
    ) -> None:
        self.instance, self.terms = instance, terms
        self.distance, self.duration, self.closed, _ = legs(instance, np.arange(instance.num_nodes))
        self.back = self.distance[:, column(instance, "end_depot")] * (not instance.open_routes)
        self.rate, self.fixed, self.value = prices(
            instance, terms, self.distance, travel_weight, unserved_weight
        )
        self.speed, self.demand = column(instance, "speed"), column(instance, "demand")
        self.stock = np.minimum(column(instance, "capacity"), column(instance, "initial_load"))
        self.opens, self.closes = column(instance, "time_window").T
        self.service, self.horizon = column(instance, "service_time"), instance.horizon or math.inf
        self.begins = self.opens[instance.vehicle_depot].min()
        self.day = self.horizon - self.begins
        self.dynamic = bool((column(instance, "release_time") > self.begins).any())
        pickups = enumerate(column(instance, "pickup_of").tolist())
        self.delivery_of = {pickup: delivery for delivery, pickup in pickups if pickup >= 0}

    def known(self, now: Progress, vehicle: int) -> np.ndarray:
        """bool [N]: the pending customers that are released by the vehicle's clock."""
        return now.pending & (column(self.instance, "release_time") <= now.clock[vehicle])

    def arrivals(self, now: Progress, vehicle: int) -> np.ndarray:
        """[N], at the nominal speed."""
        return now.clock[vehicle] + self.duration[now.at[vehicle]] / self.speed[vehicle]

    def finishes(self, now: Progress, vehicle: int) -> np.ndarray:
        return np.maximum(self.arrivals(now, vehicle), self.opens) + self.service

    def costs(self, now: Progress, vehicle: int) -> np.ndarray:
        """[N]: what it costs to serve a node on the way home."""
        here, back = now.at[vehicle], self.back[:, vehicle]
        arrives, terms = self.arrivals(now, vehicle), self.terms
        early, late = (self.opens - arrives).clip(0), (arrives - self.closes).clip(0)
        charge = terms.early_weight * early + terms.late_weight * late
        return self.rate[vehicle] * (self.distance[here] + back - back[here]) + charge

    def stopgap(
        self, now: Progress, vehicle: int, legal: np.ndarray, planned: int | None
    ) -> int | None:
        """A customer to serve in place of the `planned` one, or of going home, while more may call.

        Where nobody may wait, who goes home retires. But a stop passes time, most of all one
        whose window opens late. It must not pass so much that the vehicle misses the calls.
        """
        known = self.known(now, vehicle)
        if self.terms.wait or (known == now.pending).all():
            return None
        legal, on_call = legal & known, _ON_CALL * self.day
        finishes = self.finishes(now, vehicle) - self.begins
        if planned is not None:
            wait = self.opens[planned] - self.arrivals(now, vehicle)[planned]
            if finishes[planned] <= on_call or wait <= _LONG_WAIT * self.day:
                return None
            legal &= finishes < on_call
        if not legal.any() or (planned is None and self._can_spare(now, vehicle, known)):
            return None
        passed = np.minimum(finishes, 2 * on_call - finishes) * self.speed[vehicle]
        gain = passed * (self.rate[vehicle] or 1) - _DETOUR * self.costs(now, vehicle)
        return int(np.where(legal, gain, -math.inf).argmax())

    def _can_spare(self, now: Progress, vehicle: int, known: np.ndarray) -> bool:
        """Whether it can stay at home, if those who will call are like those who have."""
        if now.at[vehicle] != self.instance.vehicle_depot[vehicle]:
            return False
        leg = self.duration[np.ix_(known, known)].mean() / 2 / self.speed[vehicle]
        time = (leg + self.service[known].mean()) / self.day
        goods = self.demand[known].clip(0).mean() / self.stock[now.can_act].mean()
        return now.can_act.sum() - 1 >= max(
            1, _RESERVE * len(self.instance.customers) * max(time, goods)
        )
