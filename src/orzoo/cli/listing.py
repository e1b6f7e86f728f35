"""`orzoo list`"""

from typing import Annotated

import typer

from orzoo import benchmarks
from orzoo.adapters.gym import GymEnv
from orzoo.cli import common
from orzoo.registry import FAMILY_OF, described_options, id_of, ids, name_of, options_of


def show(
    env_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Describe this one.")] = None,
    as_json: common.Json = False,
) -> None:
    """List the environments, or one's options, spaces and benchmarks."""
    if env_id is not None:
        _describe(common.environment(env_id), as_json)
        return
    rows = [[one, FAMILY_OF[name_of(one)].summary(name_of(one))] for one in ids()]
    if as_json:
        common.print_json({"environments": [{"id": row[0], "summary": row[1]} for row in rows]})
    else:
        common.print_table(["id", "problem"], rows)


def _describe(name: str, as_json: bool) -> None:
    family, env = FAMILY_OF[name], GymEnv(name)
    options = options_of(name) | {"observation": "flat", "max_cycles": env.max_cycles}
    options["illegal_penalty"] = env.batch.illegal_penalty
    fields: dict[str, dict[str, list]] = {
        key: {"shape": list(field.shape), "columns": list(field.columns)}
        for key, field in env.layout.fields.items()
    }
    suites = {suite: len(benchmarks.names(suite)) for suite in family.benchmarks}
    about = {
        "id": id_of(name),
        "summary": family.summary(name),
        "agents": len(env.batch.spec.agents),
        "action_space": str(env.action_space),
        "observation_space": f"Box({env.layout.size},) float32",
    }
    if as_json:
        common.print_json(about | {"options": options, "fields": fields, "benchmarks": suites})
        return
    print(*(f"{key}: {value}" for key, value in about.items()), "", sep="\n")
    rows = [[key, str(field["shape"]), " ".join(field["columns"])] for key, field in fields.items()]
    common.print_table(["observation", "shape", "columns"], rows)
    print()
    rows = [[key, str(options[key]), one.help] for key, one in described_options(name).items()]
    common.print_table(["option", "default", "meaning"], rows)
    print("\nbenchmarks:", ", ".join(f"{suite} ({size})" for suite, size in suites.items()))
