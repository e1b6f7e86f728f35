"""The table of environments, and how to build one."""

import inspect
import re
from typing import Any

import torch

from orzoo.coloring.family import Coloring
from orzoo.core.batch import Batch
from orzoo.core.family import Family
from orzoo.core.sizing import refuse_too_large
from orzoo.core.tensors import outside_inference
from orzoo.dispatch.family import Dispatch
from orzoo.grid.family import Grid
from orzoo.routing.family import Routing
from orzoo.utils.errors import InputError
from orzoo.utils.memory import within_memory
from orzoo.utils.validate import check_bool, one_of

FAMILIES: tuple[Family, ...] = (Routing(), Coloring(), Grid(), Dispatch())
FAMILY_OF = {name: family for family in FAMILIES for name in family.problems}

_RUNNER = {
    name: parameter.default
    for name, parameter in inspect.signature(Batch).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
}


def ids() -> list[str]:
    """The id of every environment."""
    return [f"orzoo/{name}-v0" for name in FAMILY_OF]


def name_of(env_id: str) -> str:
    """`CVRPTW` from `orzoo/CVRPTW-v0`, `cvrptw` or `cvrptw_v0`."""
    short = re.sub(r"^orzoo/|[-_]v0$|_", "", str(env_id).lower())
    names = {name.lower(): name for name in FAMILY_OF}
    return names.get(short) or one_of("environment", env_id, FAMILY_OF)


def options_of(env_id: str) -> dict[str, Any]:
    """Every option of `make_batch` for an environment, with its default."""
    name = name_of(env_id)
    family = FAMILY_OF[name]
    own = {key: option.default for key, option in family.options(name).items()}
    return {**own, "simultaneous": False, **_RUNNER, **family.defaults}


@outside_inference
@within_memory
def make_batch(
    env_id: str, batch_size: int = 1, device: torch.device | str = "cpu", **options: Any
) -> Batch:
    """Many episodes of an environment, stepped together. `orzoo list ID` shows the options."""
    name = name_of(env_id)
    family, known = FAMILY_OF[name], options_of(name)
    for key in options:
        one_of(f"{name} option", key, known)
    options = {**family.defaults, **options}
    runner = {key: options.pop(key) for key in _RUNNER if key in options}
    options |= {key: runner[key] for key in family.options(name) if key in runner}  # for both
    simultaneous = check_bool("simultaneous", options.pop("simultaneous", False))
    device = _device(device)
    batch = Batch(family.build(name, simultaneous, device, options), batch_size, device, **runner)
    if device.type == "cpu" and not getattr(family, "checks_memory", False):
        refuse_too_large(batch)  # a GPU refuses by itself
    return batch


def _device(given: torch.device | str) -> torch.device:
    try:
        # "meta" tensors hold no values, and "mps" has no float64.
        return torch.zeros(1, dtype=torch.float64, device=given).nonzero().device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"cannot use the device {given!r}: {str(error).splitlines()[0]}") from None
