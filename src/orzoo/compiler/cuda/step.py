"""A game's step as a CUDA kernel, and its tensors on the device."""

import ctypes
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orzoo.compiler.begin import Beginning
from orzoo.compiler.cuda.card import card_of
from orzoo.compiler.cuda.kernels import BEGIN, FAULT, HEADER, kernels
from orzoo.compiler.cuda.warp import HEAD, WarpWriter
from orzoo.compiler.errors import Unsupported
from orzoo.compiler.packed import RowType, in_block
from orzoo.compiler.runtime import Routine
from orzoo.compiler.step import NativeStep
from orzoo.core.state import State
from orzoo.core.tensors import Tensors
from orzoo.core.timestep import Formatter
from orzoo.core.transition import Transition

_MOST_WORDS = 512  # in a kernel's arguments
MOST_BLOCKS, _MOST_WORK = 2**14, 2**28  # in a launch; and the bytes of all their blocks
_WORD = {name: number for number, name in enumerate(HEADER)}
_NO_BEGIN = "INLINE int begin(const Given, int64_t, char*, char*) { return 0; }\n"


class CudaStep(NativeStep):
    """If it has a `beginning`, its kernel also makes episodes."""

    device_type = "cuda"
    routine = partial(Routine, writer=WarpWriter)

    def __init__(
        self,
        transition: Transition,
        formatter: Formatter,
        state: State,
        settings: Tensors,
        makes: bool,
    ) -> None:
        """Unless it `makes` them, episodes are left to torch."""
        if formatter.spec.settles_apart or formatter.spec.loops:
            raise Unsupported("a game with loops that depend on data, on a GPU")
        self.device, self._makes = state.instance.device, makes
        self.beginning: Beginning | None = None
        self.checked = 0  # how many of its steps have been held against eager
        super().__init__(transition, formatter, state, settings)

    def load(self) -> None:
        self.card = card_of(self.device)
        self.running = self.card.kernel(self.source, "run")
        self.sampling = self.card.kernel(self.source, "sample")
        self.flags, self.flags_at = self.card.flags()
        # Torch lets a number or an index in the host's memory take part in a GPU's operation.
        self.given = [_whole(memory) for memory in self.constants]
        self.on_device = [one.to(self.device) for one in self.given]
        if made := self.beginning:
            self.for_make = [
                _whole(one).to(self.device, copy=True) for one in made.routine.constants
            ]
            self.beginning = made if self._begins_as_eager(made) else None

    def memory(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.uint8, device=self.device)

    def blocks(self, rows: int) -> int:
        """A block takes several rows in turn if they are many, or need much room."""
        return min(rows, MOST_BLOCKS, max(1, _MOST_WORK // max(1, self.work)))

    def fields(self, block: Tensor) -> dict[str, Tensor]:
        """Views of the states in uint8 [R, size of a record]."""
        views = {}
        for name, address in in_block(self.record, 0).items():
            kind = self.record[name]
            part = block[:, address.offset : address.offset + kind.itemsize]
            views[name] = part.view(in_torch(kind.base)).view(len(block), *kind.shape)
        return views

    def _source(self) -> str:
        assert self.settle is not None
        routines, for_make = list[Any]([self.play, self.settle]), 1
        around = self._driver(partial(partial, kernels))  # this also lays out a final
        if self._makes:
            with suppress(Unsupported):  # torch makes the same ones
                self.beginning = made = Beginning(self, self.device)
                for_make = len(made.given) + 1 + len(self.columns) + len(made.routine.constants)
                routines.append(made.routine)
        self.work = max(routine.work for routine in routines)
        self.first_pooled = len(HEADER) + self.pointers
        self.first_for_make = self.first_pooled + 1 + len(self.columns)
        self.words = self.first_for_make + for_make
        if self.words > _MOST_WORDS:
            raise Unsupported("more tensors than a kernel can be given")
        sizes = {
            "work": self.work,
            "shared": max(routine.written.shared for routine in routines),
            "for_make": for_make,
            "column_0": self.first_column,
            "deciding": in_block(self.record, 0)["deciding"].offset,
            "agents": len(self.formatter.spec.agents),
        }
        texts = [routine.written.text for routine in routines] + [_NO_BEGIN] * (not self.beginning)
        return HEAD + "".join(texts) + around(**sizes)

    def _begins_as_eager(self, beginning: Beginning) -> bool:
        """Some functions are rounded otherwise than torch's, and would change a seed's episodes."""
        expected, call, (*origin, begun) = beginning.expected, Call(self), beginning.given
        block = self.memory(rows := len(expected), self.record.itemsize)
        columns = [getattr(expected.table, name) for name in self.columns]
        made = [column.new_empty(column.shape) for column in columns]
        call.set(rows=rows, asked=BEGIN, begun=(begun := begun.clone()), makes=1)
        call.set(ended=self.memory(rows).fill_(1), work=self.memory(self.blocks(rows), self.work))
        call.point(self.first_for_make, [*origin, begun, block, *made, *self.for_make])
        self.card.launch(self.running, self.blocks(rows), call.words)
        fields = self.fields(block)
        pairs = [(fields[name], getattr(expected.rows, name)) for name in beginning.fields]
        pairs += zip(made, columns, strict=True)
        same = all(_bits(ours) == _bits(theirs) for ours, theirs in pairs)
        fault, self.flags[FAULT] = self.flags[FAULT], 0
        return same and not fault


class Call:
    """The `words` that a kernel is given. It keeps the tensors that they point to."""

    def __init__(self, step: CudaStep) -> None:
        self.words = (ctypes.c_uint64 * step.words)()
        self._held: dict[int, Tensor | int] = {}
        self.set(flags=step.flags_at)

    def set(self, **words: Tensor | int) -> None:
        for name, value in words.items():
            self.point(_WORD[name], [value])

    def point(self, first: int, values: Iterable[Tensor | int]) -> None:
        for at, value in enumerate(values, first):
            self._held[at] = value
            self.words[at] = value.data_ptr() if isinstance(value, Tensor) else value


def _bits(value: Tensor) -> bytes:
    return value.numpy(force=True).tobytes()


def _whole(memory: torch.UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=memory.device).set_(memory)


@cache
def in_torch(dtype: np.dtype) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


def laid_out(kind: RowType, rows: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A tensor's shape and strides."""
    strides = (step // kind.dtype.itemsize for step in (kind.size, *kind.strides))
    return (rows, *kind.shape), tuple(strides)
