"""`orzoo eval`"""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from orzoo.cli import common, scores, suites
from orzoo.cli.rollout import open_batch, play
from orzoo.core.batch import Batch
from orzoo.core.family import Reference
from orzoo.policies import make_policy
from orzoo.registry import FAMILY_OF, id_of
from orzoo.utils.errors import InputError
from orzoo.utils.files import OverwriteError, guarding, is_file, is_stream
from orzoo.utils.progress import progress


def evaluate(
    env_id: common.EnvId,
    suite: Annotated[
        list[str],
        typer.Option(help="A benchmark family or name, a fixed set, a folder or a file."),
    ],
    policy: Annotated[
        list[str] | None,
        typer.Option(help=f"{common.POLICY_HELP} Repeat it to compare.", show_default="greedy"),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write the rows to this CSV file.")] = None,
    rounding: common.Rounding = None,
    episodes: Annotated[
        int, typer.Option(min=1, help="The best counts; the mean, if instances or luck differ.")
    ] = 1,
    seed: common.Seed = 0,
    compile: Annotated[
        bool, typer.Option(help="Make a build for each size of instance; it repays many episodes.")
    ] = False,
    seconds: common.Seconds = None,
    iterations: common.Iterations = None,
    samples: common.Samples = None,
    symmetries: common.Symmetries = None,
    settings: common.Settings = None,
    as_json: common.Json = False,
) -> None:
    """Score policies on each instance of a suite, with the gap to the best known."""
    name = common.environment(env_id)
    family = FAMILY_OF[name]
    policies = list(dict.fromkeys(policy or ["greedy"]))
    efforts = common.efforts(policies, seconds, iterations, samples, symmetries)
    named = policies if policies[1:] else policies[0]
    about = {"id": id_of(name), "policy": named, "seed": seed, "episodes": episodes}
    with guarding(out):
        options = common.options_from(settings, rounding=rounding, compile=compile)
        if family.instance_option in options:
            raise InputError(f"--suite names the instances; leave out {family.instance_option}")
        instances = [one for part in suite for one in suites.members(family, name, part, options)]
    if out and is_file(out):
        _spare_inputs(out, name, instances, options, policies)

    rows: list[scores.Row] = []
    try:
        with progress() as bar:
            for instance in bar.track(instances, description=", ".join(suite)):
                batch, known = _open(name, instance, episodes, options)
                for one, effort in efforts.items():
                    if known.vehicles and one.lower() == "expert":
                        effort = effort | {"vehicles": known.vehicles}
                    played = play(batch, one, effort, episodes, seed, bar, known.vehicles)
                    row = scores.row_of(family, played, known)
                    rows.append({"instance": suites.label(instance), "policy": one, **row})
                    if out and not is_stream(out):
                        common.write_csv(out, rows)
    finally:
        if rows:
            if out and is_stream(out):
                common.write_csv(out, rows)
            _report(about, rows, len(rows) == len(instances) * len(policies), as_json)


def _open(
    name: str, instance: Any, episodes: int, options: Mapping[str, Any]
) -> tuple[Batch, Reference]:
    family = FAMILY_OF[name]
    own = {key: value for key, value in options.items() if key in family.options(name)}
    known = family.reference(name, instance, own)
    played = {**options, **known.options, family.instance_option: instance}
    return open_batch(name, episodes, played), known


def _spare_inputs(
    out: Path,
    name: str,
    instances: Sequence[Any],
    options: Mapping[str, Any],
    policies: Sequence[str],
) -> None:
    """Read all that the run will read, before its first row is written over one of those files."""
    with guarding(out), warnings.catch_warnings(action="ignore"):
        for instance in instances:
            try:
                batch, _ = _open(name, instance, 1, options)
                for policy in policies if instance is instances[0] else ():
                    make_policy(policy, batch)
            except OverwriteError:
                raise
            except InputError:  # it is reported in its turn, after the rows before it
                continue


def _report(about: Mapping[str, Any], rows: list[scores.Row], whole: bool, as_json: bool) -> None:
    """A suite that was cut short has no means."""
    summary = scores.summary(rows) if whole else []
    compared = sum(row["gap_percent"] is not None for row in rows)
    if as_json:
        result = {**about, "rows": rows, "summary": summary, "compared": compared}
        if len(summary) == 1:
            result["mean"] = {key: summary[0][key] for key in rows[0] if key in summary[0]}
            del result["mean"]["policy"]
        common.print_json(result)
        return
    lines = rows + scores.summary_lines(summary)
    fleet = any(row.get("best_known_vehicles") for row in rows)
    columns = [key for key in rows[0] if fleet or key != "best_known_vehicles"]
    common.print_table(columns, [[line.get(key) for key in columns] for line in lines])
    if compared < len(rows):
        print(
            f"\n{len(rows) - compared} of {len(rows)} have no gap: no best known solution applies, "
            f"or the policy's is incomplete{' or has more vehicles' * fleet}"
        )
