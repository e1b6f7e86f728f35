"""The table of environments, and how to build one and a policy for it."""

import importlib
import inspect
import os
import re
from typing import Any

import torch

from orzoo.coloring.family import Coloring
from orzoo.core.batch import Batch
from orzoo.core.errors import InputError, one_of, switch
from orzoo.core.family import Family, Policy
from orzoo.core.files import PathLike, expanded
from orzoo.dispatch.family import Dispatch
from orzoo.grid.family import Grid
from orzoo.routing.family import Routing

FAMILIES: tuple[Family, ...] = (Routing(), Coloring(), Grid(), Dispatch())
FAMILY_OF = {name: family for family in FAMILIES for name in family.problems}
POLICIES = ("random", "greedy", "expert")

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
    return {**family.options(name), "simultaneous": False, **_RUNNER, **family.defaults}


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
    simultaneous = switch("simultaneous", options.pop("simultaneous", False))
    device = _device(device)
    return Batch(family.build(name, simultaneous, device, options), batch_size, device, **runner)


def is_learned(name: str) -> bool:
    """Whether a policy's name stands for the attention model."""
    named = name.lower() == "attention" or name.lower().endswith(".safetensors")
    return named or (name.lower() not in POLICIES and expanded(name).is_file())


def make_policy(name: PathLike, batch: Batch, **effort: Any) -> Policy:
    """A policy for a batch: `action = policy(step)`.

    `name` is `random`, `greedy`, `expert`, `attention`, a checkpoint's path or `module:callable`.
    `expert` takes its effort per episode as `seconds` or, to be repeatable, as `iterations`.
    `attention` and checkpoints take `samples` and `symmetries`.
    """
    family, name = FAMILY_OF[batch.spec.name], os.fspath(name)
    if is_learned(name):
        from orzoo.learn.policy import Attention

        return Attention(batch, None if name.lower() == "attention" else name, **effort)
    if ":" in name:
        return _imported(name)
    others = ("attention", "FILE.safetensors", "module:callable")
    if one_of("policy", name.lower(), (*POLICIES, *others)) == "expert":
        return family.expert(batch, **effort)
    return family.greedy(batch) if name.lower() == "greedy" else lambda _: batch.sample_action()


def _imported(name: str) -> Policy:
    module, _, attribute = name.rpartition(":")
    try:
        policy = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"cannot load the policy {name}: {error}") from None
    if not callable(policy):
        raise InputError(f"the policy {name} is not callable")
    return policy


def _device(given: torch.device | str) -> torch.device:
    try:
        return torch.zeros(1, device=given).nonzero().device  # "meta" tensors hold no values
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"cannot use the device {given!r}: {str(error).splitlines()[0]}") from None
