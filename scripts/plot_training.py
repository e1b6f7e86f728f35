"""Draw the learning curves of finished training runs, each between `random` and `greedy`.

python scripts/plot_training.py runs/cvrp runs/grid --out curves.png
"""

import json
from collections.abc import Sequence
from pathlib import Path

from train_ppo import Parser, run

from orzoo.utils.errors import InputError, require
from orzoo.utils.files import expanded, guarding, read_text, replacing
from orzoo.utils.text import printable


def curve(folder: Path) -> tuple[list[int], list[float]]:
    """Steps, and the mean return of the training episodes that ended then."""
    reader = require("tensorboard.backend.event_processing.event_accumulator", "tensorboard")
    events = reader.EventAccumulator(str(folder), {"scalars": 0}).Reload()
    if "train/return" not in events.Tags()["scalars"]:
        raise InputError(f"{folder}: its logs hold no finished episode")
    points = events.Scalars("train/return")
    return [point.step for point in points], [point.value for point in points]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(__doc__)
    parser.add_argument("runs", nargs="+", type=expanded, help="the folder of each run")
    parser.add_argument("--out", type=expanded, default="curves.png", help="(curves.png)")
    args = parser.parse_args(arguments)
    columns = min(len(args.runs), 3)
    rows = -(-len(args.runs) // columns)
    plots = require("matplotlib.figure", "plots")
    figure = plots.Figure((3.6 * columns, 2.8 * rows), layout="constrained")
    for place, folder in enumerate(args.runs, 1):
        with guarding(args.out):
            policies = json.loads(read_text(folder / "result.json"))["policies"]
        steps, returns = curve(folder)
        axes = figure.add_subplot(rows, columns, place)
        axes.plot([step / 1000 for step in steps], returns, label="training episodes")
        for name, color in (("greedy", "tab:green"), ("random", "tab:gray")):
            axes.axhline(policies[name]["return"], color=color, linestyle="--", label=name)
        axes.set(
            title=printable(folder.name).replace("$", r"\$"),
            xlabel="thousands of steps",
            ylabel="return",
        )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    with replacing(args.out) as scratch:
        figure.savefig(scratch, dpi=100)


if __name__ == "__main__":
    run(main)
