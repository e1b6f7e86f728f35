"""The flat observation: the mask, then every field, in one vector."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from orzoo.core.errors import InputError
from orzoo.core.game import Field, Spec
from orzoo.core.tensors import tracing

Array = TypeVar("Array", np.ndarray, Tensor)


class Layout:
    """Names, slices and shapes of the fields of a flat observation."""

    def __init__(self, spec: Spec, joint: bool = False) -> None:
        """`joint` puts the views of all agents into one vector, each field with an agent axis."""
        fields = {"action_mask": Field((spec.num_actions,), dtype=torch.bool), **spec.fields}
        lead = (len(spec.agents),) if joint else ()
        self._place({k: replace(field, shape=lead + field.shape) for k, field in fields.items()})

    @classmethod
    def of(cls, shapes: Mapping[str, Sequence[int]]) -> "Layout":
        """From the shapes alone, the mask's first."""
        layout = cls.__new__(cls)
        layout._place({name: Field(tuple(shape)) for name, shape in shapes.items()})
        return layout

    def _place(self, fields: dict[str, Field]) -> None:
        self.fields = fields
        self.slices: dict[str, slice] = {}
        self.size = 0
        for name, field in self.fields.items():
            self.slices[name] = slice(self.size, self.size + math.prod(field.shape))
            self.size = self.slices[name].stop

    def flatten(self, observation: Mapping[str, Array]) -> Array:
        """float32 [..., size] from named fields with any leading axes."""
        mask: Any = observation["action_mask"]
        shape = (*mask.shape[: -len(self.fields["action_mask"].shape)], self.size)
        if tracing():
            parts: Any = (observation[name] for name in self.fields)
            return torch.cat([part.reshape(*shape[:-1], -1).float() for part in parts], -1)  # type: ignore[return-value]
        flat: Any
        if isinstance(mask, Tensor):
            flat = mask.new_empty(shape, dtype=torch.float32)
        else:
            flat = np.empty(shape, np.float32)
        for name, part in self.unflatten(flat).items():
            part[...] = observation[name]
        return flat

    def unflatten(self, flat: Array) -> dict[str, Array]:
        """Views of the named fields of a NumPy array or tensor [..., size]."""
        if flat.shape[-1] != self.size:
            raise InputError(f"a flat observation has {self.size} numbers, not {flat.shape[-1]}")
        lead = tuple(flat.shape[:-1])
        return {
            name: flat[..., self.slices[name]].reshape(lead + field.shape)
            for name, field in self.fields.items()
        }
