"""What the catalogue and the command line need from a family of problems."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor

from orzoo.core.batch import Batch
from orzoo.core.game import Game
from orzoo.core.timestep import Step
from orzoo.utils.files import PathLike
from orzoo.utils.options import Option

Policy = Callable[[Step], Tensor]


@dataclass(frozen=True)
class Verdict:
    """What `orzoo check` finds."""

    feasible: bool  # by the checker
    replayed: bool  # the masks let every move through, and the game reached the same objective
    objective: float
    violations: list[str]
    details: dict[str, Any] = field(default_factory=dict)  # further figures and conventions
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Reference:
    """What `orzoo eval` compares with."""

    objective: float | None = None  # the best known, if one applies to the problem played
    vehicles: int | None = None  # its number of vehicles, if that ranks before the objective
    options: Mapping[str, Any] = field(default_factory=dict)  # its conventions, to play under


class Family(Protocol):
    problems: Mapping[str, str]  # each name, with a line that says what it is
    defaults: Mapping[str, Any]  # options of `Batch`, and `simultaneous`, that differ here
    # It may also have `agent_defaults`: options that differ on PettingZoo's faces.
    benchmarks: tuple[str, ...]  # the families of `orzoo.benchmarks` that it reads
    instance_option: str  # the option that `--instance` stands for
    charges_shortfall: bool  # the objective itself charges for work that is left undone
    # It may also have `checks_memory = True`, if it refuses too large a batch by itself.
    # It may also have `among(files, options)`: which of a folder's files get a row in `orzoo eval`.

    def options(self, name: str) -> dict[str, Option]:
        """A problem's own options, with their defaults and help."""

    def build(
        self, name: str, simultaneous: bool, device: torch.device, options: Mapping[str, Any]
    ) -> Game:
        """`options` holds those of `options(name)` that the user gave."""

    def greedy(self, batch: Batch) -> Policy: ...

    def expert(
        self, batch: Batch, seconds: float | None = None, iterations: int | None = None
    ) -> Policy:
        """Effort is per episode. With `iterations` the result does not depend on the clock."""

    def suite(self, name: str) -> Sequence[Any]:
        """The instances of a suite that is no benchmark family or folder; none if unknown.

        Each is a name, or a value for `instance_option` that has an `id`.
        """

    def reference(self, name: str, instance: Any, options: Mapping[str, Any]) -> Reference:
        """The best known solution of a suite's instance, as `build` would pose it."""

    def varies(self, game: Game) -> bool:
        """Whether episodes differ in their instance or their luck."""

    def save(self, path: PathLike, solution: Any, objective: float) -> None:
        """Write a solution in a layout that `judge` reads."""

    def recognises(self, path: PathLike) -> bool:
        """Whether a file looks like one of this family's instances."""

    def judge(
        self, instance: str, solution: PathLike, name: str | None, options: Mapping[str, Any]
    ) -> Verdict:
        """By the instance's own rules, unless a problem is named."""
