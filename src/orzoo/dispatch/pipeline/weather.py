"""A day's weather, hour by hour: drawn at random, or from Open-Meteo."""

import random
from datetime import UTC, date, datetime, time
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from orzoo.dispatch.geography import CHARING_CROSS
from orzoo.dispatch.pipeline.web import Service
from orzoo.dispatch.schema import StrictModel, validated
from orzoo.dispatch.task import Weather
from orzoo.utils.errors import InputError
from orzoo.utils.validate import check_number

# Open-Meteo's archive has no visibility, and its plain forecast forgets a day after three months.
HISTORICAL_FORECAST = "https://historical-forecast-api.open-meteo.com/v1/forecast"
_UNITS = {
    "precipitation": "mm",
    "wind_speed_10m": "km/h",
    "visibility": "m",
    "temperature_2m": "°C",
}
_HOUR = 3600


def synthetic_weather(rng: random.Random, severity: float) -> tuple[Weather, ...]:
    """One spell each of rain, wind and fog. From a severity of 0.8, each of them slows travel.

    Args:
        rng: The source of all its randomness.
        severity: From 0 to 1.
    """
    severity = check_number("severity", severity, most=1)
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


class _Forecast(StrictModel):
    hourly: dict[str, list[float | None]]
    hourly_units: dict[str, str]


class OpenMeteo:
    """A day's weather at Charing Cross, by London's clock.

    Args:
        url: The address of Open-Meteo's historical forecast, or of a copy.
    """

    source = "open-meteo"

    def __init__(self, url: str = HISTORICAL_FORECAST) -> None:
        self.service = Service("Open-Meteo", url, interval=1)

    def __call__(self, day: date) -> tuple[Weather, ...]:
        """The weather of each of a day's 24 hours.

        Args:
            day: The date in London.
        """
        check_number("the year", day.year, 1970, 3000)
        # Asked for a time zone, the service applies today's offset to every date. So ask in GMT.
        london = ZoneInfo("Europe/London")
        hours = [datetime.combine(day, time(hour), london).timestamp() for hour in range(24)]
        first, last = (datetime.fromtimestamp(at, UTC) for at in (hours[0], hours[-1] + _HOUR))
        query = {
            "latitude": CHARING_CROSS[0],
            "longitude": CHARING_CROSS[1],
            "start_date": str(first.date()),
            "end_date": str(last.date()),
            "hourly": ",".join(_UNITS),
            "timezone": "GMT",
            "timeformat": "unixtime",
        }
        over = last < datetime.now(UTC)  # until then the forecast changes
        return self.service.get("", query, partial(self._timeline, hours), keep=over)

    def _timeline(self, hours: list[float], reply: Any) -> tuple[Weather, ...]:
        where = f"the reply of {self.service.label}"
        forecast = validated(_Forecast, reply, where)
        times = forecast.hourly.get("time", [])

        def value(name: str, at: float) -> float:
            found = dict(zip(times, forecast.hourly.get(name, []), strict=False)).get(at)
            if found is None:
                when = datetime.fromtimestamp(at, UTC)
                raise InputError(f"{where} has no {name} for {when:%Y-%m-%d %H:%M} GMT")
            if (unit := forecast.hourly_units.get(name)) != _UNITS[name]:
                raise InputError(f"{where} gives {name} in {unit}, not in {_UNITS[name]}")
            return found

        records = (
            {
                "t": 60 * hour,
                "precip_mm": value("precipitation", at + _HOUR),  # summed over the hour before
                "wind_kph": value("wind_speed_10m", at),
                "visibility_km": value("visibility", at) / 1000,
                "temp_c": value("temperature_2m", at),
            }
            for hour, at in enumerate(hours)
        )
        return tuple(validated(Weather, record, where) for record in records)
