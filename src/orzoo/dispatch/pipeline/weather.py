"""A day's weather, hour by hour."""

import random

from orzoo.core.errors import number
from orzoo.dispatch.task import Weather

__all__ = ["synthetic_weather"]


def synthetic_weather(rng: random.Random, severity: float) -> tuple[Weather, ...]:
    """One spell each of rain, wind and fog. From a severity of 0.8, each of them slows travel."""
    severity = number("severity", severity, most=1)
    rain, wind, fog = (_spell(rng, severity) for _ in range(3))
    breeze, warmest = rng.uniform(6, 12), rng.uniform(10, 18)
    return tuple(
        Weather(
            t=60 * hour,
            precip_mm=round(8 * rain[hour], 2),
            wind_kph=round(breeze + rng.uniform(0, 3) + 50 * wind[hour], 1),
            visibility_km=round(0.3 + 12 * (1 - fog[hour]) ** 3, 2),
            temp_c=round(warmest - abs((hour - 3) % 24 - 12) / 2 - 2 * rain[hour], 1),
        )
        for hour in range(24)
    )


def _spell(rng: random.Random, severity: float) -> list[float]:
    """From 0 to 1 for each hour: an arch whose top lies in the working day."""
    top, reach, height = rng.uniform(7, 20), rng.uniform(2, 5), severity * rng.uniform(0.7, 1)
    return [height * max(0, 1 - ((hour - top) / reach) ** 2) for hour in range(24)]
