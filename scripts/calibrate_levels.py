"""Measure each id's scale and levels, write them to the package, and print the manual's table.

python scripts/calibrate_levels.py ends CVRP Grid    # needs the solvers
python scripts/calibrate_levels.py levels CVRP Grid
python scripts/calibrate_levels.py table
"""

import dataclasses
import json
import math

from train_ppo import Parser, run

from orzoo.offline import scale as scales
from orzoo.offline.behavior import MARKS, Behavior
from orzoo.offline.rollout import returns, seeds_of
from orzoo.offline.task import Task
from orzoo.registry import FAMILY_OF
from orzoo.utils.files import write_text

SMALL = ("CVRP", "HCVRP", "MTVRP", "MTDVRP", "GMTVRP", "GMTDVRP", "GraphColoring")
# Episodes of the expert, and of each quick policy: as many as their cost allows.
EPISODES = dict.fromkeys(SMALL, (128, 4096)) | {"Grid": (128, 256), "LondonDispatch": (32, 420)}
USUAL = (40, 512)


def keep(name: str, scale: scales.Scale) -> None:
    scales.committed.cache_clear()
    table = scales.committed() | {name: scale}
    entries = {name: dataclasses.asdict(table[name]) for name in FAMILY_OF if name in table}
    lines = ",\n".join(
        f"  {json.dumps(key)}: {json.dumps(entry)}" for key, entry in entries.items()
    )
    head = f'"format_version": {scales.FORMAT_VERSION}'
    write_text(scales.COMMITTED, f'{{{head}, "scales": {{\n{lines}\n}}}}\n')
    print(name, scale, flush=True)


def row(task: Task, episodes: int) -> str:
    """The levels play the first trajectories of their datasets, which the fit has not seen."""
    scale = scales.committed()[task.name]
    cells = [task.name, f"{scale.random:,.2f} ± {scale.random_error:g}"]
    cells.append(f"{scale.expert:,.2f} ± {scale.expert_error:g}")
    errors = []
    for level in MARKS:
        seeds = seeds_of(task, level, "train", range(episodes))
        scores = scale.score(returns(task, Behavior(level, scale.levels[level]), seeds))
        settings = ", ".join(f"{value:.3g}" for value in scale.levels[level].values())
        cells.append(f"{scores.mean():.2f} ({settings})")
        errors.append(scores.std(ddof=1) / math.sqrt(episodes))
    return f"| {' | '.join(cells)} | {max(errors):.3f} |"


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("stage", choices=("ends", "levels", "table"))
    parser.add_argument("ids", nargs="*", default=list(FAMILY_OF))
    arguments = parser.parse_args()
    for env_id in arguments.ids:
        task = Task.of(env_id, {})
        expert, quick = EPISODES.get(task.name, USUAL)
        if arguments.stage == "ends":
            keep(task.name, scales.ends(task, expert, 2 * quick))
        elif arguments.stage == "levels":
            keep(task.name, scales.fit(task, scales.committed()[task.name], quick))
        else:
            print(row(task, quick), flush=True)


if __name__ == "__main__":
    run(main)
