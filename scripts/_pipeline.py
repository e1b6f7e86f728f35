"""What the data pipeline's scripts share: refusals, and the options that several of them take."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NoReturn

from orzoo.dispatch.pipeline.roads import Osrm, Roads, estimated
from orzoo.dispatch.pipeline.weather import HISTORICAL_FORECAST
from orzoo.dispatch.reference import SOLUTIONS, with_reference
from orzoo.dispatch.task import Task
from orzoo.utils.errors import InputError, MissingExtra, require
from orzoo.utils.files import expanded
from orzoo.utils.geo import Position
from orzoo.utils.progress import progress
from orzoo.utils.text import say
from orzoo.utils.validate import check_int, check_number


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

    def add_tasks(self) -> None:
        text = "a .jsonl or .parquet file (default: the tasks that ship)"
        self.add_argument("--tasks", type=expanded, metavar="FILE", help=text)
        self.add_argument("--split", help="only this split")
        self.add_compact()

    def add_compact(self) -> None:
        text = "leave out what loading works out again"
        self.add_argument("--compact", action="store_true", help=text)

    def add_solver(self) -> None:
        add = self.add_argument_group("the reference").add_argument
        add(
            "--solver-time-limit", type=float, default=180, metavar="S", help="a cap per task (180)"
        )
        add(
            "--solutions", type=int, default=SOLUTIONS, metavar="N", help="its effort (%(default)s)"
        )
        cores = min(8, os.cpu_count() or 1)
        add("--workers", type=int, default=cores, metavar="N", help="processes (%(default)s)")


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


def solver_from(args: argparse.Namespace) -> Callable[[Sequence[Task]], list[Task]]:
    """Gives tasks their references. The options are checked now, before any work is done."""
    require("ortools", "solvers")
    workers = check_int("--workers", args.workers)
    seconds = check_number("--solver-time-limit", args.solver_time_limit, least=0.01)
    one = partial(
        with_reference, solutions=check_int("--solutions", args.solutions), seconds=seconds
    )

    def solve(tasks: Sequence[Task]) -> list[Task]:
        # A forked child could inherit a lock that one of torch's threads holds.
        with ProcessPoolExecutor(workers, get_context("spawn")) as pool, progress() as bar:
            solved = pool.map(one, tasks) if workers > 1 else map(one, tasks)
            return list(bar.track(solved, len(tasks), description="Solving"))

    return solve


def run(main: Callable[[], None]) -> None:
    """Bad input gives one line and exit status 2. A warning is one line too."""
    program = Path(sys.argv[0]).name
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(program, f"warning: {message}")
        try:
            main()
        except (InputError, MissingExtra, OSError) as error:
            say(program, error)
            sys.exit(2)
