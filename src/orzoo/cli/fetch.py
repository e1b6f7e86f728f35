"""`orzoo fetch`"""

from pathlib import Path
from typing import Annotated

import typer

from orzoo import benchmarks
from orzoo.cli import common
from orzoo.utils.errors import InputError
from orzoo.utils.files import cache_folder


def fetch(
    name: Annotated[
        str | None, typer.Argument(help="A family such as solomon, or solomon/C101.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--from", help="Take the files from this folder, by their hash.")
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Fill the benchmark cache."""
    if folder is not None:
        paths = benchmarks.fetch_from(folder, name)
    elif name is not None:
        paths = benchmarks.fetch(name)
    else:
        raise InputError(f"name a benchmark or a family: {', '.join(benchmarks.families())}")
    wanted, cache = len(benchmarks.files(name)), cache_folder() / "benchmarks"
    if as_json:
        common.print_json({"files": paths, "wanted": wanted, "cache": cache})
    else:
        what, where = name or "all benchmarks", common.shown(cache)
        print(f"{len(paths)} of the {wanted} files of {what} are in {where}")
