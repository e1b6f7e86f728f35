"""Dispatch, as the catalogue and the command line see it."""

import json
from collections.abc import Mapping
from typing import Any

import torch

from orzoo.core.batch import Batch
from orzoo.core.errors import InputError
from orzoo.core.family import Policy, Verdict
from orzoo.core.files import PathLike, expanded, write_text
from orzoo.core.game import Game
from orzoo.dispatch.formats import choose_tasks, load_tasks
from orzoo.dispatch.game import NAME, DispatchGame
from orzoo.dispatch.policies import Expert, Greedy
from orzoo.dispatch.task import SPLITS, Task

SOLUTION_VERSION = 1


class Dispatch:
    problems: Mapping[str, str] = {
        NAME: "Dispatch a London fleet for a day, through new requests, traffic and breakdowns."
    }
    defaults: Mapping[str, Any] = {}
    benchmarks: tuple[str, ...] = ()
    instance_option = "task"

    def options(self, name: str) -> dict[str, Any]:
        return {"split": None, "task": None, "tasks": None}

    def build(
        self, name: str, simultaneous: bool, device: torch.device, options: Mapping[str, Any]
    ) -> Game:
        return DispatchGame(choose_tasks(**options), simultaneous, device)

    def greedy(self, batch: Batch) -> Policy:
        return Greedy(batch)

    def expert(
        self, batch: Batch, seconds: float | None = None, iterations: int | None = None
    ) -> Policy:
        return Expert(batch, seconds, iterations)

    def suite(self, name: str) -> tuple[Task, ...]:
        if name.lower() in SPLITS:
            return load_tasks(name)
        return load_tasks(path=name) if expanded(name).is_file() else ()

    def best_known(self, instance: str, game: Game) -> float | None:
        return None

    def save(self, path: PathLike, solution: Any, objective: float) -> None:
        record = {"format_version": SOLUTION_VERSION, "terminal": objective, "vehicles": solution}
        write_text(path, json.dumps(record, indent=1) + "\n")

    def recognises(self, path: PathLike) -> bool:
        return False

    def judge(
        self, instance: str, solution: PathLike, name: str | None, options: Mapping[str, Any]
    ) -> Verdict:
        raise InputError(f"orzoo check cannot replay a day of {NAME}; use orzoo.dispatch.check")
