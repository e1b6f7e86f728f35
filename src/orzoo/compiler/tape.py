"""Eager steps without their Python: the same torch calls, noted once and then repeated.

On a small batch a step costs what its calls cost. A tape leaves out calls that repeat an earlier
one or whose result is unused, and makes those that depend on the instances alone once per episode.
Its results are the plain function's, bit for bit.
"""

import re
from collections.abc import Callable
from functools import partial
from operator import getitem, itemgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from orzoo.core.tensors import Instances, Tensors
from orzoo.core.transition import Kernel, Transition

_UNREPEATABLE = re.compile("__(bool|int|float|setitem)__|item|tolist|numpy|nonzero|.*[a-z]_")


class _Call(NamedTuple):
    function: Callable[..., Any]
    reads: tuple[int, ...]  # slots
    writes: int


def _pack(*items: Any) -> tuple[Any, ...]:
    return items


class _Notes(TorchFunctionMode):
    """Gives every argument and result a slot, and notes the calls between slots."""

    def __init__(self, tensors: list[Tensor], fixed: int) -> None:
        super().__init__()
        self.values: list[Any] = list(tensors)
        self.fixed = set(range(fixed))  # slots that do not depend on the state
        self.calls: list[_Call] = []
        self._slots: dict[Any, int] = {id(value): slot for slot, value in enumerate(tensors)}
        self._alive: list[Any] = []  # or a new tensor could take a dead one's id

    def slot(self, value: Any) -> int:
        if isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in value):
            return self._note(_pack, tuple(map(self.slot, value)), {}, value)
        key = id(value) if isinstance(value, Tensor) else repr(value)
        if key not in self._slots:
            self._slots[key] = len(self.values)
            self.fixed.add(len(self.values))
            self.values.append(value)
        return self._slots[key]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        assert not _UNREPEATABLE.fullmatch(func.__name__), (
            "a tape cannot branch on data, or write in place"
        )
        parts = result if isinstance(result, tuple) else (result,)
        if any(isinstance(part, Tensor) for part in parts) and id(result) not in self._slots:
            self._alive.append(result)
            self._slots[id(result)] = made = self._note(
                func, tuple(map(self.slot, args)), kwargs or {}, result
            )
            for place, part in enumerate(parts if parts is result else ()):
                self._slots.setdefault(
                    id(part), self._note(getitem, (made, self.slot(place)), {}, part)
                )
        return result

    def _note(self, function: Any, reads: tuple[int, ...], options: dict, result: Any) -> int:
        key = function, reads, repr(options)
        if key not in self._slots:
            slot = self._slots[key] = len(self.values)
            self.values.append(None)
            self.calls.append(
                _Call(partial(function, **options) if options else function, reads, slot)
            )
            if self.fixed.issuperset(reads):
                self.fixed.add(slot)
        return self._slots[key]


class Tape:
    """A step for tensors of the shapes that it was noted on."""

    def __init__(self, step: Kernel, instances: Instances, state: Tensors, inputs: Tensors) -> None:
        # Aliases, since two fields may be one tensor now and differ later.
        table, state, inputs = (one.map(Tensor.detach) for one in (instances.table, state, inputs))
        self._names = list(vars(table)), list(vars(state)), list(vars(inputs))
        index = instances.index.detach()
        tensors = [
            index,
            *(value for part in (table, state, inputs) for value in vars(part).values()),
        ]
        self._moving = slice(1 + len(vars(table)), len(tensors))
        with _Notes(tensors, self._moving.start) as notes:
            made = step(Instances(table, index), state, inputs)
        outputs = [{name: notes.slot(value) for name, value in vars(part).items()} for part in made]
        self._blank = [None] * len(tensors) + notes.values[len(tensors) :]

        needed = {slot for part in outputs for slot in part.values()}
        self._once: list[Any] = []
        self._each: list[Any] = []
        for function, reads, writes in reversed(notes.calls):
            if writes in needed:
                # Letting go of a tensor at its last use keeps large batches in the CPU's cache.
                last = tuple(set(reads) - needed - notes.fixed)
                needed.update(reads)
                fetch = (
                    itemgetter(*reads)
                    if len(reads) > 1
                    else itemgetter(slice(reads[0], reads[0] + 1))
                )
                (self._once if writes in notes.fixed else self._each).append(
                    (function, fetch, writes, last)
                )
        self._once.reverse()
        self._each.reverse()
        self._outputs = outputs

    def __call__(
        self, instances: Instances, state: Tensors, inputs: Tensors
    ) -> tuple[Tensors, Tensors]:
        columns, rows, extra = self._names
        kept = vars(instances)
        if kept.get("_tape") is not self:
            slots: list[Any] = self._blank.copy()
            slots[: self._moving.start] = instances.index, *map(vars(instances.table).get, columns)
            kept["_tape"], kept["_slots"] = self, _run(self._once, slots)
        slots = kept["_slots"].copy()
        slots[self._moving] = *map(vars(state).get, rows), *map(vars(inputs).get, extra)
        _run(self._each, slots)
        after, outputs = ({k: slots[at] for k, at in part.items()} for part in self._outputs)
        return state._like(after), Tensors._like(outputs)


def _run(calls: list[Any], slots: list[Any]) -> list[Any]:
    # Unlike inference mode, this makes tensors that a policy can still differentiate through.
    with torch._C._AutoDispatchBelowADInplaceOrView():
        for function, fetch, writes, last in calls:
            slots[writes] = function(*fetch(slots))
            for slot in last:
                slots[slot] = None
    return slots


class Taped:
    """A transition that is taped for a batch size once that size has come up often enough."""

    def __init__(self, transition: Transition, patience: int = 12) -> None:
        self._transition, self._patience = transition, patience
        self._tapes: dict[tuple[int, bool], Tape | int] = {}

    def __call__(
        self, instances: Instances, state: Tensors, inputs: Tensors
    ) -> tuple[Tensors, Tensors]:
        shape = instances.index.shape[0], len(instances.table) == 1
        tape = self._tapes.get(shape, 0)
        if isinstance(tape, int):
            if tape < self._patience:
                self._tapes[shape] = tape + 1
                return self._transition(instances, state, inputs)
            tape = self._tapes[shape] = Tape(self._transition.play, instances, state, inputs)
        return self._transition.settle(instances, *tape(instances, state, inputs))
