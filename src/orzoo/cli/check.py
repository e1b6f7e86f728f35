"""`orzoo check`"""

from pathlib import Path
from typing import Annotated

import typer

from orzoo import benchmarks
from orzoo.cli import common
from orzoo.core.family import Family
from orzoo.registry import FAMILIES, FAMILY_OF, name_of
from orzoo.utils.validate import one_of

_MOST_SHOWN = 20


def check(
    instance: Annotated[str, typer.Argument(help="A file, or a benchmark's name.")],
    solution: Annotated[Path, typer.Argument(help="A file.")],
    problem: Annotated[
        str | None, typer.Option(help="Judge by this environment's rules, not the instance's own.")
    ] = None,
    rounding: common.Rounding = None,
    settings: common.Settings = None,
    as_json: common.Json = False,
) -> int:
    """Judge a solution with the checker, and replay it through the masks."""
    name = None if problem is None else name_of(problem)
    family = _family_of(instance) if name is None else FAMILY_OF[name]
    options = common.options_from(settings, rounding=rounding)
    for key in options:
        one_of("option", key, family.options(name or list(family.problems)[-1]))
    verdict = family.judge(instance, solution, name, options)
    figures = {"objective": verdict.objective, **verdict.details}
    if as_json:
        result = {"feasible": verdict.feasible, "replayed": verdict.replayed, **figures}
        common.print_json(result | {"violations": verdict.violations, "notes": verdict.notes})
    else:
        replayed = "replayed" if verdict.replayed else "not replayed"
        print(f"{'feasible' if verdict.feasible else 'infeasible'}; {replayed} through the masks")
        print(", ".join(f"{k} {common.shown(v)}" for k, v in figures.items() if v is not None))
        more = len(verdict.violations) - _MOST_SHOWN
        rest = [f"and {more} more; --json lists all"] if more > 0 else []
        for line in (*verdict.violations[:_MOST_SHOWN], *rest, *verdict.notes):
            print(common.shown(line))
    return 0 if verdict.feasible and verdict.replayed else 1


def _family_of(instance: str) -> Family:
    if benchmarks.is_name(instance) and not Path(instance).is_file():
        suite = benchmarks.lookup(instance).family
        return next((family for family in FAMILIES if suite in family.benchmarks), FAMILIES[0])
    # Routing's reader says best what is wrong with a file that nobody recognises.
    routing, *others = FAMILIES
    return next((family for family in reversed(others) if family.recognises(instance)), routing)
