"""The tools' parameters: what each takes, and what a model is told of it."""

import re
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from orzoo.dispatch.task import VEHICLE_TYPES

_DIGITS = re.compile(r"\s*([-+]?[0-9]{1,18})(\.0*)?\s*")


def as_integer(value: Any) -> Any:
    """15 for 15.0, NumPy's 15 and "15", as many hosts send it. All else is left to be refused."""
    if isinstance(value, str) and (found := _DIGITS.fullmatch(value)):
        return int(found[1])
    is_number = isinstance(value, Real) and not isinstance(value, int)
    return int(value) if is_number and float(value).is_integer() else value


def _integer(description: str, least: int = 0, most: int = 100_000) -> Any:
    return Field(ge=least, le=most, description=description)


_INTEGER = BeforeValidator(as_integer)

RequestId = Annotated[str, Field(description="A request's id, such as r-0.")]
VehicleId = Annotated[str, Field(description="The id of the receiving vehicle, such as v-0.")]
GiverId = Annotated[str, Field(description="The id of the vehicle that gives up its requests.")]
Kind = Annotated[Literal[*VEHICLE_TYPES], Field(description="The new vehicle's type.")]  # type: ignore[valid-type]
Pickup = Annotated[int, _integer("The pickup's index in the resulting route, from 0."), _INTEGER]
Dropoff = Annotated[int, _integer("The drop-off's index, after the pickup's.", 1), _INTEGER]
Origin = Annotated[int, _integer("The node at which the leg begins."), _INTEGER]
Destination = Annotated[int, _integer("The node at which the leg ends."), _INTEGER]
Minute = Annotated[int, _integer("A minute of the day, counted from 06:00."), _INTEGER]
Minutes = Annotated[int, _integer("How many minutes pass.", 1, 480), _INTEGER]
