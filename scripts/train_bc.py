"""Masked behaviour cloning on an offline dataset, for any id.

    python scripts/train_bc.py CVRP --level high --trajectories 1000

The clone then plays episodes that no dataset holds, once drawing its actions and once taking the
likeliest. Scores are on the scale from `random` (0) to `expert` (1).
"""

import copy
import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from train_ppo import Parser, run

import orzoo
from orzoo import offline
from orzoo.cli.common import options_from, print_table
from orzoo.utils.files import as_input, expanded, guarding, replacing

Fields = Mapping[str, Tensor]  # each [rows, ...], with a row for each agent that decides
NODES = ("node_static_obs", "node_dynamic_obs")


class Clone(nn.Module):
    """Where actions are nodes, one network scores each of them; else it scores all at once."""

    def __init__(self, sample: Fields, hidden: int) -> None:
        super().__init__()
        actions = sample["action_mask"].shape[1]
        self.nodes = [key for key in NODES if key in sample and sample[key].shape[1] == actions]
        inputs = self.inputs(sample).flatten(0, -2)
        spread = inputs.std(0, correction=0)
        self.mean, self.spread = nn.Buffer(inputs.mean(0)), nn.Buffer(spread.where(spread > 0, 1))
        self.layers = nn.Sequential(
            *(nn.Linear(inputs.shape[1], hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()),
            nn.Linear(hidden, 1 if self.nodes else actions),
        )

    def inputs(self, fields: Fields) -> Tensor:
        if not self.nodes:
            return torch.cat([v.reshape(len(v), -1).float() for v in fields.values()], 1)
        nodes = [fields[key] for key in self.nodes]
        shared = [fields[key] for key in ("agent_obs", "global_obs") if key in fields]
        shared = [part[:, None].expand(-1, nodes[0].shape[1], -1) for part in shared]
        return torch.cat(nodes + shared, 2).float()

    def forward(self, fields: Fields) -> Tensor:
        """Logits [rows, actions]."""
        logits = self.layers((self.inputs(fields) - self.mean) / self.spread).flatten(1)
        return logits.masked_fill(fields["action_mask"] == 0, -math.inf)


def examples(data: offline.Dataset, rows: Any) -> tuple[Fields, Tensor]:
    """Some transitions, with the agents of a simultaneous game as rows of their own."""
    last = data["action_mask"].ndim - 2
    fields = data.unflatten(torch.from_numpy(data["obs"][rows]))
    actions = torch.from_numpy(data["action"][rows]).flatten()
    return {key: value.flatten(0, last) for key, value in fields.items()}, actions


def loss_on(clone: Clone, data: offline.Dataset, rows: Tensor) -> Tensor:
    fields, actions = examples(data, rows.numpy())
    return nn.functional.cross_entropy(clone(fields), actions)


def train(data: offline.Dataset, val: offline.Dataset, args: Any) -> tuple[Clone, float]:
    """The clone after its best epoch, and its loss on the validation data."""
    size = len(data["obs"])
    clone = Clone(examples(data, torch.randperm(size)[:4096].numpy())[0], args.hidden)
    optimizer = torch.optim.Adam(clone.parameters(), args.learning_rate)
    best, least = clone, math.inf
    for epoch in range(args.epochs):
        for rows in torch.randperm(size).split(args.minibatch):
            optimizer.zero_grad()
            loss_on(clone, data, rows).backward()
            optimizer.step()
        with torch.no_grad():
            parts = torch.arange(len(val["obs"])).split(args.minibatch)
            loss = sum(loss_on(clone, val, rows).item() * len(rows) for rows in parts)
        loss /= len(val["obs"])
        print(f"epoch {epoch + 1}: validation loss {loss:.4f}", file=sys.stderr)
        if loss < least:
            best, least = copy.deepcopy(clone), loss
    return best, least


@torch.no_grad()
def evaluate(clone: Clone, batch: orzoo.Batch, draw: bool) -> Tensor:
    """The return of each row, on seeds far below those of any dataset."""
    step, total = batch.reset(range(batch.batch_size)), torch.zeros(batch.batch_size)
    while not step.done.all():
        last = step.action_mask.ndim - 2
        logits = clone({key: value.flatten(0, last) for key, value in step.observation.items()})
        action = logits.softmax(1).multinomial(1) if draw else logits.argmax(1)
        step = batch.step(action.view(step.action_mask.shape[:-1]))
        total += step.reward
    return total


def experiment(args: Any) -> dict[str, Any]:
    torch.manual_seed(args.seed)
    with guarding(args.out):
        options = options_from(args.set)
        env = offline.make(args.id, **options)
        batch = orzoo.make_batch(args.id, args.episodes, **options | {"observation": "dict"})
        for used in (args.level, *expanded(args.path).glob("*.npz")):  # a level may be a checkpoint
            as_input(used)
    if args.measure:
        env.measure()
    data, val = env.get_dataset(None, args.level, args.trajectories, path=args.path)
    assert val is not None
    clone, loss = train(data, val, args)
    if args.out:
        with replacing(args.out) as scratch:
            save_file(clone.state_dict(), scratch)

    results = {"data": {"return": data.record["mean_return"], "score": data.record["score"]}}
    for name, draw in (("drawn", True), ("likeliest", False)):
        returns = evaluate(clone, batch, draw)
        mean, error = returns.mean().item(), returns.std().item() / math.sqrt(len(returns))
        score = env.normalized_score(mean) if data.record["scale"] else None
        results[name] = {"return": mean, "error": error, "score": score}
    return {"validation_loss": loss, "results": results}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = Parser(__doc__)
    add = parser.add_argument
    add("id", help="an environment, such as CVRP")
    add("--level", default="high", help="low, medium, high or expert (high)")
    add("--path", default="./data", help="the folder of the datasets (./data)")
    add("--set", action="append", metavar="KEY=VALUE", help="an option of the environment")
    add("--measure", action="store_true", help="fit the scale and the levels to those options")
    parser.add_numbers(
        ("--trajectories", 1000, 1, "to learn from"),
        ("--epochs", 5, 1, "passes over the data"),
        ("--minibatch", 256, 1, "transitions in a gradient step"),
        ("--hidden", 64, 1, "width of the two hidden layers"),
        ("--learning-rate", 2e-3, 0, "Adam's"),
        ("--episodes", 500, 2, "that the clone plays"),
        ("--seed", 0, 0, "the same seed gives the same run"),
    )
    add("--out", type=expanded, help="write the weights to this .safetensors file")
    add("--json", action="store_true", help="print one JSON object and nothing else")
    args = parser.parse_args(arguments)
    report = experiment(args)
    if args.json:
        print(json.dumps(report))
    else:
        keys = ["return", "error", "score"]
        rows = [[name, *map(result.get, keys)] for name, result in report["results"].items()]
        print_table(["", *keys], rows)


if __name__ == "__main__":
    run(main)
