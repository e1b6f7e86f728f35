"""From a batch's tensors to spaces and fresh NumPy arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from orzoo.core.game import Field
from orzoo.core.timestep import Layout
from orzoo.utils.validate import one_of


def array(tensor: Tensor, dtype: Any = None) -> np.ndarray:
    """A copy that shares no memory with the batch."""
    return np.array(tensor.numpy(force=True), dtype, order="C")


def box(field: Field) -> spaces.Box:
    dtype = _dtype(field)
    low, high = (np.broadcast_to(end, field.shape).astype(dtype) for end in (field.low, field.high))
    return spaces.Box(low, high, dtype=dtype)


def _part(field: Field) -> spaces.Space:
    """A single integer is a `Discrete`, since trainers cannot flatten a `Box` that has no axis."""
    if field.shape or field.dtype.is_floating_point:
        return box(field)
    return spaces.Discrete(int(field.high - field.low) + 1, start=int(field.low))


def _dtype(field: Field) -> Any:
    """Flags are int8, the one type of mask that `Discrete.sample` takes."""
    return np.int8 if field.dtype == torch.bool else torch.empty(0, dtype=field.dtype).numpy().dtype


class Observations:
    """Observations as an adapter hands them out: one flat vector, or named arrays."""

    def __init__(self, layout: Layout, kind: str) -> None:
        self.layout = layout
        self.flat = one_of("observation", kind, ("flat", "dict")) == "flat"
        fields = {} if self.flat else layout.fields
        self._dtypes = {name: _part(field).dtype for name, field in fields.items()}

    def space(self) -> spaces.Space:
        if not self.flat:
            return spaces.Dict([(k, _part(field)) for k, field in self.layout.fields.items()])
        boxes = {name: box(field) for name, field in self.layout.fields.items()}
        low = self.layout.flatten({name: part.low for name, part in boxes.items()})
        high = self.layout.flatten({name: part.high for name, part in boxes.items()})
        return spaces.Box(low, high)

    def all(self, named: Mapping[str, Tensor]) -> Any:
        """With the leading axes that the tensors have."""
        if self.flat:
            return self.layout.flatten(named).cpu().numpy()
        return {name: array(named[name], dtype) for name, dtype in self._dtypes.items()}

    def one(self, observations: Any, *index: int) -> Any:
        """One row, or one agent of one row, of what `all` gave."""
        if self.flat:
            return observations[index]
        return {name: values[index] for name, values in observations.items()}
