"""MAEnvs4VRP's classes over orzoo's engine, a module per problem: `orzoo.maenvs.cvrptw`."""

from typing import TYPE_CHECKING, Any

from orzoo.routing.problems import PROBLEMS
from orzoo.utils.errors import require

require("tensordict", "maenvs")

from orzoo.maenvs.modules import register  # noqa: E402  it needs tensordict

__all__ = [name.lower() for name in PROBLEMS]
globals().update({name.lower(): register(name) for name in PROBLEMS})

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
