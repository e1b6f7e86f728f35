"""A policy from its name."""

import importlib
import os
from typing import Any

from orzoo.core.batch import Batch
from orzoo.core.family import Policy
from orzoo.learn.policy import Attention
from orzoo.registry import family_of
from orzoo.utils.errors import InputError
from orzoo.utils.files import PathLike, as_input, is_file
from orzoo.utils.validate import one_of

POLICIES = ("random", "greedy", "expert")
OTHERS = ("attention", "FILE.safetensors", "module:callable")


def is_learned(name: str) -> bool:
    """Whether a policy's name stands for the attention model."""
    named = name.lower() == "attention" or name.lower().endswith(".safetensors")
    return named or (name.lower() not in POLICIES and is_file(name))


def make_policy(name: PathLike, batch: Batch, **effort: Any) -> Policy:
    """A policy for a batch: `action = policy(step)`.

    Args:
        name: `random`, `greedy`, `expert`, `attention`, a checkpoint's path or `module:callable`.
        batch: The batch that it will play.
        **effort: `expert` takes its budget for an episode as `seconds` or, to be repeatable, as
            `iterations`. `attention` and checkpoints take `samples` and `symmetries`.
    """
    family, name = family_of(batch), os.fspath(name)
    if is_learned(name):
        return Attention(batch, None if name.lower() == "attention" else name, **effort)
    if ":" in name:
        return imported("policy", name)
    if one_of("policy", name := name.lower(), (*POLICIES, *OTHERS)) == "expert":
        return family.expert(batch, **effort)
    return family.greedy(batch) if name == "greedy" else lambda _: batch.sample_action()


def imported(what: str, name: str) -> Any:
    """The function or class that `module:name` stands for."""
    module, _, attribute = name.rpartition(":")
    try:
        found = getattr(source := importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"cannot load the {what} {name}: {error}") from None
    as_input(getattr(source, "__file__", None) or "")
    if not callable(found):
        raise InputError(f"the {what} {name} is not callable")
    return found
