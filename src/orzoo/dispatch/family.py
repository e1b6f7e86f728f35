"""Dispatch, as the catalogue and the command line see it."""

import os
from collections.abc import Mapping
from typing import Any

from orzoo.core.batch import Batch
from orzoo.core.family import Policy, Reference, Verdict
from orzoo.core.game import Game
from orzoo.dispatch import building
from orzoo.dispatch.formats import load_tasks, write_solution
from orzoo.dispatch.game import NAME, DispatchGame
from orzoo.dispatch.policies import Expert, Greedy
from orzoo.dispatch.task import SPLITS, Task
from orzoo.utils.errors import InputError
from orzoo.utils.files import PathLike, is_file


class Dispatch:
    problems: Mapping[str, str] = {
        NAME: "Dispatch a London fleet for a day, through new requests, traffic and breakdowns."
    }
    defaults: Mapping[str, Any] = {}
    benchmarks: tuple[str, ...] = ()
    instance_option = "task"
    charges_shortfall = True

    options = staticmethod(building.options)
    build = staticmethod(building.build)

    def greedy(self, batch: Batch) -> Policy:
        return Greedy(batch)

    def expert(
        self, batch: Batch, seconds: float | None = None, iterations: int | None = None
    ) -> Policy:
        return Expert(batch, seconds, iterations)

    def suite(self, name: str) -> tuple[Task, ...]:
        if name.lower() in SPLITS:
            return load_tasks(name)
        return load_tasks(path=name) if is_file(name) else ()

    def reference(self, name: str, instance: Any, options: Mapping[str, Any]) -> Reference:
        return Reference()

    def varies(self, game: Game) -> bool:
        assert isinstance(game, DispatchGame)
        return len(game.tasks) > 1

    def save(self, path: PathLike, solution: Any, objective: float) -> None:
        write_solution(path, solution)

    def recognises(self, path: PathLike) -> bool:
        """Also the id of a task that ships, so that `orzoo check` does not miss it as a file."""
        if is_file(path):
            return os.fspath(path).lower().endswith((".jsonl", ".parquet"))
        return os.fspath(path).startswith("london-routing-")

    def judge(
        self, instance: str, solution: PathLike, name: str | None, options: Mapping[str, Any]
    ) -> Verdict:
        raise InputError(f"orzoo check cannot replay a day of {NAME}; use orzoo.dispatch.check")
