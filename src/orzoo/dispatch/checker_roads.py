"""The checker's own travel times, in plain Python. They share no code with the simulation's."""

import math

from orzoo.dispatch.task import DAY_BEGINS, LAST_MINUTE, Node, Slowdown, Task, Traffic, Weather

Spell = tuple[int, Slowdown]  # with the minute at which it is revealed


class Roads:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._hours = [_weather(hour) for hour in task.weather_timeline[DAY_BEGINS // 60 :]]
        self._spells = sorted(task.slowdowns, key=lambda spell: spell[0])
        self._areas = [_area(task, slowdown) for _, slowdown in self._spells]
        self._on_leg: dict[tuple[int, int], list[Spell]] = {}
        self.reveals = [minute for minute, _ in self._spells if minute <= task.horizon_minutes]

    def minutes(self, a: int, b: int, known: float, since: float, until: float) -> float:
        """At speed factor 1, for the worst departure between two times, as `known` at a minute."""
        last = self._hour(until)
        weather = min(self._hours[min(self._hour(since), last) : last + 1])
        slowing = max(0.1, self._traffic(a, b, known, since) * weather)
        return self._task.duration_matrix_min[a][b] / slowing

    def disturbed(self, minute: float) -> bool:
        """Whether an accepted plan may have become late by then.

        A slowdown can do that, and so can taking out a stop at which bad weather would have passed.
        """
        hours = self._hours[: self._hour(minute) + 1]
        return any(time <= minute for time in self.reveals) or hours != sorted(hours, reverse=True)

    def _hour(self, minute: float) -> int:
        return int(min(max(minute, 0), LAST_MINUTE - 1)) // 60

    def _traffic(self, a: int, b: int, known: float, minute: float) -> float:
        factors, on_the_pair = [1.0], 1.0
        for begins, slowdown in self._touching(a, b):
            if begins > min(known, self._task.horizon_minutes):
                break
            lasts = math.inf if slowdown.duration_minutes is None else slowdown.duration_minutes
            over = min(max(minute, 0), LAST_MINUTE) >= begins + lasts
            factor = 1.0 if over else slowdown.speed_factor
            if isinstance(slowdown, Traffic) and slowdown.radius_km is None:
                on_the_pair = factor
            else:
                factors.append(factor)
        return min(on_the_pair, *factors)

    def _touching(self, a: int, b: int) -> list[Spell]:
        if (a, b) not in self._on_leg:
            self._on_leg[a, b] = [
                (begins, one)
                for (begins, one), area in zip(self._spells, self._areas, strict=True)
                if ({a, b} == {one.node_a, one.node_b} if area is None else area & {a, b})
            ]
        return self._on_leg[a, b]


def _weather(hour: Weather) -> float:
    rain = 0.80 if hour.precip_mm > 5 else 0.90 if hour.precip_mm > 2 else 1
    wind = 0.85 if hour.wind_kph > 50 else 0.95 if hour.wind_kph > 30 else 1
    fog = 0.70 if hour.visibility_km < 1 else 0.85 if hour.visibility_km < 2 else 1
    return rain * wind * fog


def _area(task: Task, slowdown: Slowdown) -> set[int] | None:
    if slowdown.radius_km is None:
        return None
    centre = task.nodes[slowdown.node_a]
    return {node.idx for node in task.nodes if _crow_km(centre, node) <= slowdown.radius_km}


def _crow_km(a: Node, b: Node) -> float:
    north, east = (math.sin(math.radians(gap) / 2) ** 2 for gap in (a.lat - b.lat, a.lon - b.lon))
    east *= math.cos(math.radians(a.lat)) * math.cos(math.radians(b.lat))
    return 2 * 6371 * math.asin(min(1, math.sqrt(north + east)))
