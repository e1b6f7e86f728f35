"""A game's step as native code."""

from itertools import count

import numpy as np
import torch
from torch import Tensor

from orzoo.compiler.buffers import contiguous, dense
from orzoo.compiler.ir import Address
from orzoo.compiler.packed import Packed, blank, packed
from orzoo.compiler.runtime import Library, allocator, in_tensor, repeated, row_bytes
from orzoo.compiler.trace import Ref, Unsupported, record
from orzoo.core.tensors import GROWING, Instances, Tensors, as_traced, form_of
from orzoo.core.transition import Kernel
from orzoo.utils.errors import InputError

_LINE = 64  # bytes in a line of the processor's cache
_CACHED = 2**18  # bytes; up to here two states take turns, which spares a copy


class NativeStep:
    """A step for tensors of these types and sizes, and any number of rows and instances.

    A call passes the table's length, the action, the block of the state and that of the next one,
    the outputs, the table's columns, the unpacked fields, and the other inputs.
    """

    def __init__(
        self, step: Kernel, instances: Instances, state: Tensors, inputs: Tensors, lazy: set[str]
    ) -> None:
        """The `lazy` outputs, which few read, share a block, since making a tensor is slow."""
        table = vars(instances.table)
        fields = {k: v for k, v in vars(state).items() if k != GROWING}
        names: list[list[str]] = [[], []]

        def examples(rows: int) -> list[Tensor]:
            first = {**fields, "instance": torch.zeros_like(state.instance)}
            return [
                *(repeated(column[int(state.instance[0]) :], 1) for column in table.values()),
                *(repeated(value, rows) for value in first.values()),
                *(repeated(v, rows) if v.ndim else v.clone() for v in vars(inputs).values()),
            ]

        def flat(tensors: list[Tensor]) -> list[Tensor]:
            values = iter(tensors)
            kinds = (instances.table, table), (state, fields), (inputs, vars(inputs))
            columns, before, extra = (
                kind._like(dict(zip(keys, values, strict=False))) for kind, keys in kinds
            )
            with as_traced():
                after, outputs = step(Instances(columns, before.instance), before, extra)
            changed = {k: v for k, v in vars(after).items() if v is not vars(before).get(k)}
            names[:] = list(changed), list(vars(outputs))
            return [*changed.values(), *vars(outputs).values()]

        recorded = record(flat, examples)
        refs, (changing, output_names) = iter(recorded.inputs), names
        columns, before, extra = (
            dict(zip(keys, refs, strict=False)) for keys in (table, fields, vars(inputs))
        )
        after = dict(zip(changing, recorded.outputs, strict=False))
        if any(k not in before or v[1:3] != before[k][1:3] for k, v in after.items()):
            raise Unsupported("a step that changes the form of the state")
        self._columns, self._unpacked = list(table), [name for name in fields if name not in after]
        outputs = dict(zip(output_names, recorded.outputs[len(after) :], strict=True))
        aside = {name: outputs.pop(name) for name in output_names if name in lazy}
        self._outputs, self._record, self._aside = (
            list(outputs),
            _record_of(after),
            _record_of(aside),
        )

        number = count()
        length = f"int64_t(p{next(number)})"
        action, was = next(number), _in_block(self._record, next(number))
        now = _in_block(self._record, next(number))
        writes = [(ref, now[name], contiguous(ref)) for name, ref in after.items()]
        writes += [(ref, in_tensor(next(number), ref), dense(ref)) for ref in outputs.values()]
        apart = _in_block(self._aside, next(number))
        writes += [(ref, apart[name], contiguous(ref)) for name, ref in aside.items()]
        places = [(Address(next(number)), length) for _ in columns]
        was |= {name: in_tensor(next(number), before[name]) for name in self._unpacked}
        pointers = {name: action if name == "action" else next(number) for name in extra}
        extras = [(in_tensor(pointers[name], ref), None) for name, ref in extra.items()]
        reads = [*places, *((was[name], None) for name in fields), *extras]
        self.library = Library(recorded, reads, writes, next(number))
        block = Ref(0, torch.uint8, (1, self._aside.itemsize), (0, 1), 0, 0)
        self._makers, self._form = allocator([*outputs.values(), block]), form_of(instances.table)
        self._table = self._settings = Tensors()
        self._others: dict[str, Tensor] = {}
        self.in_place_from = _CACHED // self._record.itemsize
        self._spare = blank(self._record, 0)

    def pack(self, state: Tensors) -> Packed:
        return packed(self._record, state)

    def __call__(
        self, table: Tensors, state: Tensors, action: Tensor, settings: Tensors, donated: bool
    ) -> tuple[Tensors, Tensors]:
        """`settings` holds the inputs other than the action.

        `donated`: nobody will read `state` again, so it may become the next one.
        """
        if not isinstance(state, Packed) or state._record is not self._record:
            state, donated = self.pack(state), False
        if (
            table is not self._table
            or state._unpacked is not self._others
            or settings is not self._settings
        ):
            self._hold(table, state._unpacked, settings)
        old, rows, keep = state._block, action.shape[0], 0
        if donated and rows >= self.in_place_from:
            new, keep = old, old.data_ptr()
        elif donated and self._spare.shape[0] == rows:
            new = self._spare
        else:
            new = blank(self._record, rows)
        made = [make() for make in self._makers(rows)]
        self.library(rows, [action, old, new, *made, *self._rest], self._length, keep)
        outputs = Packed(self._aside, made.pop(), dict(zip(self._outputs, made, strict=True)))
        if not donated:
            return type(state)(self._record, new, state._unpacked), outputs
        if new is not old:
            self._spare = old
        state._become(new)
        return state, outputs

    def _hold(self, table: Tensors, unpacked: dict[str, Tensor], settings: Tensors) -> None:
        if table is not self._table:
            if form_of(table) != self._form:  # it would read stray memory
                raise InputError("with compile=True all instances have the same fields and sizes")
            self._held = [vars(table)[name].contiguous() for name in self._columns]
            self._length = len(table)
        self._table, self._others, self._settings = table, unpacked, settings
        lying = [unpacked[name].contiguous() for name in self._unpacked]
        self._rest = [*self._held, *lying, *vars(settings).values()]


def _in_block(record: np.dtype, pointer: int) -> dict[str, Address]:
    assert record.fields is not None
    return {name: Address(pointer, record.itemsize, at[1]) for name, at in record.fields.items()}


def _record_of(fields: dict[str, Ref]) -> np.dtype:
    """Long fields begin at a line of the cache; the short ones come first, by their width."""
    order = sorted(fields, key=lambda k: (row_bytes(fields[k]) >= _LINE, -fields[k].dtype.itemsize))
    offsets, end = [], 0
    for name in order:
        offsets.append(end + -end % _LINE if row_bytes(fields[name]) >= _LINE else end)
        end = offsets[-1] + row_bytes(fields[name])
    formats = [
        (torch.empty(0, dtype=fields[k].dtype, device="cpu").numpy().dtype, fields[k].shape[1:])
        for k in order
    ]
    layout = {"names": order, "formats": formats, "offsets": offsets}
    return np.dtype({**layout, "itemsize": end + -end % _LINE})  # type: ignore[call-overload]
