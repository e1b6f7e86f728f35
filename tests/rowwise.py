"""Any function of tensors through the compiler, without a game around it."""

import ctypes

import torch

from orzoo.compiler.buffers import contiguous
from orzoo.compiler.cache import library
from orzoo.compiler.cpu import Writer
from orzoo.compiler.runtime import HEAD, Routine, in_tensor, repeated
from orzoo.compiler.trace import record

DRIVER = """
extern "C" int run(char* const* given, long rows, char* block) {
  int fault = 0;
  for (long row = 0; row < rows; row++) fault |= one_row(given, row, block + (-(long)block & 63));
  return fault;
}
"""


def routine_of(function, examples, writer=Writer):
    """With its result. Its pointers are to the inputs, the result and the constants."""
    recorded = record(
        lambda inputs: [function(*inputs)], lambda rows: [repeated(one, rows) for one in examples]
    )
    (result,), count = recorded.outputs, len(examples)
    inputs = [(in_tensor(k, ref), None) for k, ref in enumerate(recorded.inputs)]
    output = result, in_tensor(count, result), contiguous(result)
    return Routine(recorded, inputs, [output], count + 1, "one_row", writer), result


def rowwise(function, *examples):
    """From contiguous tensors with the rows of `examples` to one tensor."""
    routine, result = routine_of(function, examples)
    run = library(HEAD + routine.text + DRIVER).run

    def call(*given):
        made = torch.empty(len(given[0]), *result.shape[1:], dtype=result.dtype)
        addresses = [one.data_ptr() for one in (*given, made, *routine.constants)]
        pointers = (ctypes.c_void_p * len(addresses))(*addresses)
        if run(pointers, ctypes.c_long(len(made)), ctypes.create_string_buffer(routine.work + 64)):
            raise IndexError("an index out of range, or a divisor of 0")
        return made

    return call
