"""Graph colouring, as the catalogue and the command line see it."""

from collections.abc import Mapping
from typing import Any

import torch

from orzoo.coloring import best_known, building, formats, validation
from orzoo.coloring.game import NAME, ColoringGame
from orzoo.coloring.generators import Given
from orzoo.coloring.policies import Expert, Greedy
from orzoo.core.batch import Batch
from orzoo.core.family import Policy, Reference, Verdict
from orzoo.core.game import Game
from orzoo.utils.files import PathLike


class Coloring:
    problems: Mapping[str, str] = {
        NAME: "Give neighbouring nodes different colours, with as few colours as possible."
    }
    defaults: Mapping[str, Any] = {
        "reward": "sparse",
        "on_illegal": "terminate",
        "shared_reward": True,
    }
    agent_defaults: Mapping[str, Any] = {"view": "local"}
    benchmarks: tuple[str, ...] = ("dimacs",)
    instance_option = "instance"
    charges_shortfall = False
    checks_memory = True

    recognises = staticmethod(formats.looks_like_dimacs)

    def options(self, name: str) -> dict[str, Any]:
        return dict(building.OPTIONS)

    def build(
        self, name: str, simultaneous: bool, device: torch.device, options: Mapping[str, Any]
    ) -> Game:
        return building.build(simultaneous, device, options)

    def greedy(self, batch: Batch) -> Policy:
        return Greedy(batch)

    def expert(
        self, batch: Batch, seconds: float | None = None, iterations: int | None = None
    ) -> Policy:
        return Expert(batch, seconds, iterations)

    def suite(self, name: str) -> list[str]:
        return []

    def reference(self, name: str, instance: Any, options: Mapping[str, Any]) -> Reference:
        return Reference(best_known.best_known(instance))

    def varies(self, game: Game) -> bool:
        assert isinstance(game, ColoringGame)
        return not isinstance(game.source, Given) or len(game.source.graphs) > 1

    def save(self, path: PathLike, solution: Any, objective: float) -> None:
        formats.write_solution(path, solution)

    def judge(
        self, instance: str, solution: PathLike, name: str | None, options: Mapping[str, Any]
    ) -> Verdict:
        return validation.judge(instance, solution, options)
