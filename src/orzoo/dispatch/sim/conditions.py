"""What a task's weather and slowdowns mean for travel."""

from itertools import pairwise

from orzoo.dispatch.task import DAY_BEGINS, TOLERANCE, Request, Slowdown, Task, Traffic, Weather
from orzoo.utils.geo import haversine


def weather_factor(hour: Weather) -> float:
    """The share of normal speed that is left."""
    rain = 0.8 if hour.precip_mm > 5 else 0.9 if hour.precip_mm > 2 else 1.0
    wind = 0.85 if hour.wind_kph > 50 else 0.95 if hour.wind_kph > 30 else 1.0
    sight = 0.7 if hour.visibility_km < 1 else 0.85 if hour.visibility_km < 2 else 1.0
    return rain * wind * sight


def weather_at(task: Task, minute: int) -> Weather:
    return task.weather_timeline[min(23, (DAY_BEGINS + minute) // 60)]


def hourly_factors(task: Task) -> list[float]:
    """From 06:00 to midnight."""
    return [weather_factor(hour) for hour in task.weather_timeline[DAY_BEGINS // 60 :]]


def area(task: Task, slowdown: Slowdown) -> list[int]:
    """The nodes within a slowdown's radius; none if it slows one pair."""
    if slowdown.radius_km is None:
        return []
    places = [node.position for node in task.nodes]
    near = haversine([places[slowdown.node_a]], places)[0] <= slowdown.radius_km
    return near.nonzero()[0].tolist()


def replaced_at(task: Task, slowdown: Slowdown) -> int | None:
    """Traffic between two nodes gives way to the next that is revealed between them."""

    def pair(one: Slowdown) -> set[int]:
        return {one.node_a, one.node_b} if one.radius_km is None else set()

    same = [one for one in task.traffic_events if pair(one) and pair(one) == pair(slowdown)]
    same.sort(key=lambda one: one.t_reveal)
    following: dict[Slowdown | None, Traffic | None] = dict(pairwise([*same, None]))
    after = following.get(slowdown)
    return None if after is None else after.t_reveal


def servable(task: Task, request: Request, factor: float = 1.0) -> bool:
    """Whether some vehicle could set out at the release and serve it alone, at a share of speed."""
    stops = (
        (request.pickup_node_idx, request.earliest_pickup, request.latest_pickup),
        (request.dropoff_node_idx, request.earliest_dropoff, request.latest_dropoff),
    )
    for vehicle in task.vehicles:
        fits = request.passengers <= vehicle.capacity_seats
        fits &= request.wheelchairs <= vehicle.capacity_wheelchair
        node, clock = task.depot, float(max(request.released_at, vehicle.shift_start))
        for to, opens, closes in (*stops, (task.depot, 0, vehicle.shift_end)):
            clock += task.duration_matrix_min[node][to] / (vehicle.speed_factor * factor)
            fits &= clock <= closes + TOLERANCE
            node, clock = to, max(clock, opens) + request.service_time
        if fits:
            return True
    return False
