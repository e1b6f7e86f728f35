"""Where native code finds the instances that its rows play, and their next episodes."""

import ctypes
from itertools import compress
from typing import Any

import numpy as np
from torch import Tensor, from_numpy

from orzoo.compiler.begin import NativeBegin
from orzoo.compiler.call import Call
from orzoo.compiler.pool import Pool, depth_of
from orzoo.compiler.stepper import Stepper
from orzoo.core.autoreset import Episodes
from orzoo.core.state import State
from orzoo.core.tensors import Tensors, form_of, outside_inference
from orzoo.utils.errors import InputError


class Supply:
    """The `table` is at first a state's, and is only read. If later episodes bring instances of
    their own, it `owns` one in which row i plays instance i.

    Next episodes come from a pool that torch fills, or in a long run from a `NativeBegin`.
    """

    episodes: Episodes

    def __init__(self, stepper: Stepper, call: Call, block: np.ndarray, replaces: bool) -> None:
        """`block` holds the states. If the driver `replaces` episodes, it needs `finals`."""
        assert stepper.native is not None
        self._stepper, self._native, self._call = stepper, stepper.native, call
        self._block, self._replaces = block, replaces
        self._index = np.frombuffer(block, self._native.record)["instance"]
        self._depth = depth_of(len(block), self._native.final_size)
        self.table, self.owns = Tensors(), False
        self.finals = np.empty((0, 0), np.uint8)
        self.renumbers = False  # a shared table has been joined with another, and will be again

    def index(self) -> Tensor:
        return from_numpy(self._index.copy())

    def play_from(self, episodes: Episodes) -> None:
        episodes.forget()
        self._pool: Pool | None = None
        self._makes: Any = None  # what a `NativeBegin` reads
        self.episodes, self._ready = episodes, np.zeros(len(self._block), np.int64)
        self._call.set(begun=episodes.begun, ready=self._ready, make=0)

    def take(self, table: Tensors, owns: bool = False) -> None:
        """A tensor that others hold may move, as when it is sent to another process.

        So before each call, `point` must be given the addresses of the `movable` ones.
        """
        self._check(table)
        self.table, self.owns, native = table, owns, self._native
        self._held = [getattr(table, name).contiguous() for name in native.columns]
        self._call.point(native.first_column, self._held)
        self._call.give(" length", len(table))
        lent = [] if owns else native.reads
        self.movable = [*compress(self._held, lent), *native.constants]
        moving = [*lent, *[True] * len(native.constants)]
        self.point = self._call.setter(native.pointers - len(moving), moving)
        size = native.final_size if owns else native.final[native.first_column]
        if self._replaces and self.finals.shape[1] != size:  # most of it is never touched
            self.finals = np.empty((len(self._block), size), np.uint8)
        self._call.set(owns=owns, finals=self.finals, final=size)

    def serves_reset(self) -> bool:
        """Else torch had better make the episodes of all rows, which can then keep their table."""
        if self._makes or self._pool or self._stepper.begin():
            return True
        if self._depth > 1 and self.episodes.ahead and self.episodes.begun[0]:
            return True
        self._stepper.spend(len(self._block))
        return False

    @outside_inference
    def provide(self, due: np.ndarray) -> None:
        """See to it that the flagged rows can begin an episode."""
        if self._makes or not (due & (self.episodes.begun >= self._ready)).any():
            return
        if begin := self._stepper.begin():
            self._make_with(begin)
        else:
            self._top_up(due)

    def _make_with(self, begin: NativeBegin) -> None:
        self._own()
        origin = [part.numpy().copy() for part in self.episodes.origin]
        pointers = begin.pointers([*origin, self.episodes.begun], self._block, self.table)
        self._pool, self._makes = None, (origin, pointers)
        self._call.set(
            make=ctypes.cast(begin.make, ctypes.c_void_p).value,
            for_make=ctypes.addressof(pointers),
            work=max(begin.work, self._native.work),
        )

    def _top_up(self, due: np.ndarray) -> None:
        self._pool = pool = self._pool or Pool(self._native.record, len(due), self._depth)
        rows, numbers, made = pool.make(self.episodes, due)
        self._stepper.spend(len(rows))
        if made.table is not self.table:
            self._check(made.table)
            if self.owns or len(made.table) == len(made):
                self._own()
            else:
                made = self._joined(made)
        pool.put(rows, numbers, made, shared=not self.owns)
        self._ready = pool.ready
        self._call.set(ready=pool.ready, depth=pool.depth)
        columns = [getattr(pool.columns, name) for name in self._native.columns if self.owns]
        self._call.point(self._native.pointers, [pool.states, *columns])

    def _own(self) -> None:
        if not self.owns:
            self.take(self.table.take(self.index()).map(Tensor.contiguous), owns=True)
            self._index[:] = np.arange(len(self._index))

    def _joined(self, made: State) -> State:
        """Episodes that share few instances, on one table with those in play."""
        both = State(self.table, Tensors(instance=self.index()))
        both, rows = both.join(State(made.table, Tensors(instance=made.instance))), len(self._index)
        self._index[:], self.renumbers = both.instance[:rows].numpy(), True
        self.take(both.table)
        return State(both.table, made.rows.replace(instance=both.instance[rows:]))

    def _check(self, table: Tensors) -> None:
        if form_of(table) != self._native.form:  # it would read stray memory
            raise InputError("compiled, all instances have the same fields and sizes")
