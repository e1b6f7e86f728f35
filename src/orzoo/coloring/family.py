"""Graph colouring, as the catalogue and the command line see it."""

from collections.abc import Mapping
from typing import Any

from orzoo.coloring import building, formats, references, validation
from orzoo.coloring.game import NAME, ColoringGame
from orzoo.coloring.policies import Expert, Greedy
from orzoo.coloring.sources import Given
from orzoo.core.batch import Batch
from orzoo.core.family import Policy, Reference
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

    options = staticmethod(building.options)
    build = staticmethod(building.build)
    judge = staticmethod(validation.validate)
    recognises = staticmethod(formats.looks_like_dimacs)

    def greedy(self, batch: Batch) -> Policy:
        return Greedy(batch)

    def expert(
        self, batch: Batch, seconds: float | None = None, iterations: int | None = None
    ) -> Policy:
        return Expert(batch, seconds, iterations)

    def suite(self, name: str) -> list[str]:
        return []

    def reference(self, name: str, instance: Any, options: Mapping[str, Any]) -> Reference:
        return Reference(references.best_known(instance))

    def varies(self, game: Game) -> bool:
        assert isinstance(game, ColoringGame)
        return not isinstance(game.source, Given) or len(game.source.origins) > 1

    def save(self, path: PathLike, solution: Any, objective: float) -> None:
        formats.write_solution(path, solution)
