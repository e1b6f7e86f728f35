"""What the data pipeline's scripts share: refusals, and the options that several of them take."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import NoReturn

from orzoo.core.errors import InputError, MissingExtra
from orzoo.core.files import expanded
from orzoo.dispatch.geography import Position
from orzoo.dispatch.pipeline.roads import Osrm, Roads, estimated
from orzoo.dispatch.pipeline.weather import HISTORICAL_FORECAST


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str | None) -> None:
        super().__init__(description=description, formatter_class=argparse.RawTextHelpFormatter)

    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def add_file(self, flag: str, default: str, what: str) -> None:
        text = f"{what} (default: {default})"
        self.add_argument(flag, type=expanded, default=default, metavar="FILE", help=text)

    def add_places(self) -> None:
        text = "the places (default: those that ship)"
        self.add_argument("--places", type=expanded, metavar="FILE", help=text)

    def add_roads(self) -> None:
        add = self.add_argument_group("roads, estimated by default").add_argument
        add("--osrm", metavar="URL", help="an OSRM server; or set USE_OSRM=1 and OSRM_BASE_URL")
        add("--osrm-tile", type=int, default=100, metavar="N", help="its --max-table-size (100)")
        add("--osrm-interval", type=float, default=1, metavar="S", help="between requests (1)")
        add("--snap-metres", type=float, default=500, metavar="M", help="most to a road (500)")
        add("--no-fallback", action="store_true", help="fail if the server is down")

    def add_weather(self) -> None:
        add = self.add_argument_group("weather, synthetic by default").add_argument
        add("--episode-date", type=iso_date, default="2026-04-25", help="(default: %(default)s)")
        text = "that day's real weather (default URL: %(const)s)"
        add("--open-meteo", nargs="?", const=HISTORICAL_FORECAST, metavar="URL", help=text)


def iso_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is no date such as 2026-04-25") from None


def roads_from(args: argparse.Namespace) -> Callable[[Sequence[Position]], Roads]:
    url, wanted = args.osrm, os.environ.get("USE_OSRM") or "0"
    if wanted not in ("0", "1"):
        raise InputError(f"USE_OSRM must be 0 or 1, not {wanted!r}")
    if url is None and wanted == "1" and not (url := os.environ.get("OSRM_BASE_URL")):
        raise InputError("USE_OSRM=1 needs OSRM_BASE_URL: there is no default server")
    if url is None:
        return estimated
    return Osrm(
        url,
        tile=args.osrm_tile,
        snap_metres=args.snap_metres,
        interval=args.osrm_interval,
        fallback=not args.no_fallback,
    )


def run(main: Callable[[], None]) -> None:
    """Bad input gives one line and exit status 2. A warning is one line too."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
        try:
            main()
        except (InputError, MissingExtra, OSError) as error:
            _say(str(error))
            sys.exit(2)


def _say(message: str) -> None:
    print(f"{Path(sys.argv[0]).name}:", " ".join(message.splitlines()), file=sys.stderr)
