"""The rows of `orzoo eval`, and their means."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from orzoo.cli.rollout import Played
from orzoo.core.family import Family, Reference

Row = dict[str, Any]

# These count what was left undone, so they cover every row. The rest describe a solution.
_OF_ALL = ("solved", "success", "valid", "unserved", "unfinished", "uncolored", "return", "seconds")
_OF_REFERENCE = ("best_known", "best_known_vehicles", "gap_percent")


def row_of(family: Family, played: Played, known: Reference) -> Row:
    """The best episode; or the mean, if the episodes differ in their instance or their luck."""
    spec = played.batch.spec
    episodes = [
        result | {"solved": int(not played.rank(result).missed)}
        for result in (played.results if played.varied else [played.best])
    ]
    row = episodes[0]
    if played.varied:
        solved = [one for one in episodes if one["solved"]]
        row = _means(episodes, episodes if family.charges_shortfall or not solved else solved)
    gap = None
    if known.objective and row["solved"] == 1 and not played.rank(row).extra_vehicles:
        worse = (row[spec.objective] - known.objective) * (-1 if spec.maximize else 1)
        gap = round(100 * worse / abs(known.objective), 9) + 0.0  # two sums of the same legs give 0
    row["best_known"] = known.objective
    if "vehicles" in row:
        row["best_known_vehicles"] = known.vehicles
    row |= {"gap_percent": gap, "seconds": round(played.seconds, 3)}
    return row | {"of_episodes": "mean" if played.varied else "best", **spec.about}


def summary(rows: Sequence[Row]) -> list[Row]:
    """Each policy's means. Those of a solution's figures cover the same instances for all.

    That is those with a gap or, if no row has one, the solved ones. A policy that has no such
    instance gets no such means, and leaves the others theirs.
    """
    policies = dict.fromkeys(row["policy"] for row in rows)
    tables = {name: [row for row in rows if row["policy"] == name] for name in policies}
    compared = any(row["gap_percent"] is not None for row in rows)

    def counts(row: Row) -> bool:
        return row["gap_percent"] is not None if compared else row["solved"] > 0

    usable = [{k for k, row in enumerate(table) if counts(row)} for table in tables.values()]
    shared = set.intersection(*(list(filter(None, usable)) or [set()]))
    lines = []
    for (name, table), own in zip(tables.items(), usable, strict=True):
        chosen = [table[k] for k in sorted(shared & own)]
        means = _means(table, chosen)
        if not compared:
            means |= {key: None for key in _OF_REFERENCE if key in means}
        lines.append({"policy": name, "instances": len(table), "averaged": len(chosen), **means})
    return lines


def summary_lines(means: Sequence[Row]) -> list[Row]:
    """A line of the table for each policy and set of rows."""
    if all(mean["averaged"] == mean["instances"] for mean in means):
        return [mean | {"instance": "mean"} for mean in means]
    of_some = [
        mean | dict.fromkeys(_OF_ALL) | {"instance": f"mean of {mean['averaged']}"}
        for mean in means
        if mean["averaged"]
    ]
    return of_some + [
        {key: mean.get(key) for key in ("policy", *_OF_ALL)}
        | {"instance": f"mean of all {mean['instances']}"}
        for mean in means
    ]


def _means(rows: Sequence[Mapping[str, Any]], chosen: Sequence[Mapping[str, Any]]) -> Row:
    means: Row = {}
    for key in rows[0]:
        if any(isinstance(row[key], int | float) for row in rows):
            values = [row[key] for row in (rows if key in _OF_ALL else chosen)]
            means[key] = fmean(values) if values and None not in values else None
    return means
