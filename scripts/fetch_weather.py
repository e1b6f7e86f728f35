"""Write a day's weather, and show the share of normal speed that each hour leaves."""

import json
import random

from _pipeline import Parser, run

from orzoo.cli.common import print_table
from orzoo.dispatch.pipeline.weather import OpenMeteo, synthetic_weather
from orzoo.dispatch.sim.conditions import weather_factor
from orzoo.dispatch.task import FORMAT_VERSION
from orzoo.utils.files import write_text


def main() -> None:
    parser = Parser(__doc__)
    parser.add_weather()
    parser.add_argument("--severity", type=float, default=0.5, help="if synthetic: 0 to 1 (0.5)")
    parser.add_argument("--seed", type=int, default=0, help="if synthetic (0)")
    parser.add_file("--out", "data/weather.json", "the 24 hours")
    args = parser.parse_args()
    if args.open_meteo is None:
        source, hours = "synthetic", synthetic_weather(random.Random(args.seed), args.severity)
    else:
        source, hours = OpenMeteo.source, OpenMeteo(args.open_meteo)(args.episode_date)
    record = {
        "format_version": FORMAT_VERSION,
        "episode_date": str(args.episode_date),
        "weather_timeline": [hour.model_dump() for hour in hours],
        "weather_source": source,
    }
    write_text(args.out, json.dumps(record) + "\n")
    rows = [
        [f"{h.t // 60:02}:00", h.precip_mm, h.wind_kph, h.visibility_km, weather_factor(h)]
        for h in hours
    ]
    print_table(["hour", "rain mm", "wind km/h", "visibility km", "speed"], rows)
    print(f"{args.out}: {source} weather for {args.episode_date}")


if __name__ == "__main__":
    run(main)
