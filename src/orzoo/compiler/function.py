"""A step with loops as one native call, built when it is first made."""

import math
from array import array

import torch
from torch import Tensor

from orzoo.compiler.cache import library
from orzoo.compiler.script import Program, Script
from orzoo.compiler.trace import Ref
from orzoo.core.tensors import GROWING, Instances, Tensors, lengthened
from orzoo.core.transition import Kernel

_ROWS_PER_THREAD = 16
_address = Tensor.data_ptr

# Each pointer has a pitch; the first `COLUMNS` are a table's. A row's history is copied, and then
# added to. The result is the length that the histories need, or else minus a fault.
_DRIVER = """
struct Call {
  int64_t rows, threads, instances, length, *instance;
  char *history, *longer, *start[POINTERS];
};
extern "C" int64_t run(const Call* call) {
  int64_t needed = 0, fault = 0;
#pragma omp parallel num_threads(call->threads) if (call->threads > 1) \\
    reduction(max : needed, fault)
  {
    char* const block = (char*)__builtin_malloc(WORK + 64);
#pragma omp for schedule(dynamic, 4)
    for (int64_t row = 0; row < call->rows; row++) {
      const int64_t instance = call->instance[row];
      if (!block || instance < 0 || instance >= call->instances) {
        fault = larger(fault, block ? 1 : 2);
        continue;
      }
      char* given[POINTERS];
      for (int k = 0; k < POINTERS; k++)
        given[k] = call->start[k] + (k < COLUMNS ? instance : row) * PITCH[k];
      fault = larger(fault, one_row(given, block + (-(int64_t)block & 63)));
    }
    __builtin_free(block);
  }
  return fault ? -fault : needed;
}
"""


class NativeFunction:
    """For tensors of these types and sizes, and any number of rows and instances.

    It is recorded on one row, so nothing checks that the step treats each row by itself.
    """

    def __init__(self, step: Kernel, instances: Instances, state: Tensors, inputs: Tensors) -> None:
        table = instances.table.take(state.instance[:1])
        first = state.map(lambda value: value[:1]).replace(instance=state.instance.new_zeros(1))
        given = table, first, inputs.map(lambda value: value[:1] if value.ndim else value)
        given = tuple(part.map(lambda v: v.new_zeros(v.shape)) for part in given)
        names: list[list[str]] = []

        def flat(_: list[Tensor]) -> list[Tensor]:
            after, outputs = step(*given)
            changed = {k: v for k, v in vars(after).items() if v is not getattr(given[1], k)}
            names[:] = list(changed), list(vars(outputs))
            return [*changed.values(), *vars(outputs).values()]

        script = Script(flat, [value for part in given for value in vars(part).values()])
        program = Program(script)
        reads = iter(program.reads)
        self._columns, self._fields, self._inputs = (
            [name for name in vars(part) if next(reads)] for part in given
        )
        self._changing, self._outputs = names
        self._constants = [value.untyped_storage() for value in script.constants.values()]
        self._made = script.outputs
        read = [ref for ref, used in zip(script.inputs, program.reads, strict=True) if used]
        pitches = [*map(_pitch, read), *[0] * len(self._constants), *map(_pitch, self._made)]
        history = getattr(state, GROWING)
        self.source = f"""{program.text}
constexpr int64_t POINTERS = {len(pitches)}, COLUMNS = {len(self._columns)};
constexpr int64_t PITCH[] = {{{str(pitches)[1:-1]}}}, ENTRY = {history[0, ..., 0].nbytes};
{_DRIVER}"""
        self._run = library(self.source).run

    def __call__(
        self, instances: Instances, state: Tensors, inputs: Tensors
    ) -> tuple[Tensors, Tensors]:
        table, fields, extra = vars(instances.table), vars(state), vars(inputs)
        rows, fields = len(state.instance), fields | {"recent": state.recent.clone()}
        made = [torch.empty(rows, *ref.shape[1:], dtype=ref.dtype) for ref in self._made]
        given = (
            [table[k] for k in self._columns]
            + [fields[k] for k in self._fields]
            + [extra[k] for k in self._inputs]
        )
        given = [one.contiguous() for one in given]
        history, instance = fields[GROWING].contiguous(), state.instance.contiguous()
        threads = max(1, min(rows // _ROWS_PER_THREAD, torch.get_num_threads()))
        while True:
            longer = torch.empty_like(history)
            call = [
                rows,
                threads,
                len(instances.table),
                history.shape[-1],
                *map(_address, (instance, history, longer, *given)),
                *(c.data_ptr() for c in self._constants),
                *map(_address, made),
            ]
            needed = self._run(array("Q", call).tobytes())
            if needed < 0:
                raise IndexError
            if needed <= history.shape[-1]:
                break
            history = lengthened(history, needed)
        after = state.replace(**dict(zip(self._changing, made)), recent=fields["recent"])
        return after, Tensors(**dict(zip(self._outputs, made[len(self._changing) :])))


def _pitch(ref: Ref) -> int:
    return math.prod(ref.shape) * ref.dtype.itemsize if ref.shape else 0
