"""What the tests of an emulated GPU share with those of a real one."""

import ctypes
from functools import partial

import torch

from orzoo.compiler.cuda.card import card_of
from orzoo.compiler.cuda.warp import HEAD, WarpWriter
from tests.contract.support import NAMES, assert_same, make
from tests.rowwise import routine_of

COMPILING = [name for name in NAMES if name not in ("Grid", "LondonDispatch")]
MODES = (False, "same_step", "next_step")
_KERNEL = """
struct Call {{ int64_t rows; int* fault; char *work, *given[{pointers}]; }};
extern "C" __global__ void run(const Call call) {{
  __shared__ int64_t shared[{shared} / 8 + 1];
  char* const work = call.work + blockIdx.x * {work}LL;
  for (int64_t row = blockIdx.x; row < call.rows; row += gridDim.x)
    if (one_row({{call.given[0], call.given}}, row, (char*)shared, work)) *call.fault = 1;
}}
"""


def source_of(function, *examples):
    routine, result = routine_of(function, examples, WarpWriter)
    sizes = {"work": routine.work, "shared": routine.written.shared}
    pointers = len(examples) + 1 + len(routine.constants)
    return HEAD + routine.written.text + _KERNEL.format(pointers=pointers, **sizes), routine, result


def warpwise(function, *examples, device="cpu", edit=str):
    """As `rowwise`, through the CUDA back end. Its three blocks each take several rows."""
    source, routine, result = source_of(function, *examples)
    card = card_of(torch.device(device))
    kernel, zeros = card.kernel(edit(source), "run"), partial(torch.zeros, device=device)

    def call(*given):
        made = zeros(len(given[0]), *result.shape[1:], dtype=result.dtype)
        fault, work = zeros(1, dtype=torch.int32), zeros(3 * routine.work, dtype=torch.uint8)
        constants = [torch.empty(0, dtype=torch.uint8).set_(one) for one in routine.constants]
        held = [one.to(device) for one in (fault, work, *given, made, *constants)]
        words = (ctypes.c_uint64 * (1 + len(held)))(len(made), *(one.data_ptr() for one in held))
        card.launch(kernel, 3, words)
        if fault.item():
            raise IndexError("an index out of range, or a divisor of 0")
        return made.cpu()

    return call


def pair(name, size=5, **options):
    """An eager batch and a compiled one, both reset."""
    eager, built = (make(name, size, compile=on, **options) for on in (False, True))
    assert_alike(built.reset(3), eager.reset(3))
    assert built.compiled
    return eager, built


def play(eager, built, steps):
    """Returns the pairs of steps, which have not been read."""
    played = []
    for _ in range(steps):
        action = eager.sample_action()
        assert torch.equal(built.sample_action(), action)
        played.append((built.step(action), eager.step(action)))
    return played


def assert_alike(ours, theirs):
    """Two steps, with their finals."""
    assert_same(ours, theirs, tolerance=1e-4)
    assert (ours.final is None) == (theirs.final is None)
    if ours.final:
        finals = ((f.rows, f.action_mask, f.observation) for f in (ours.final, theirs.final))
        torch.testing.assert_close(*finals, rtol=1e-4, atol=1e-4)
        assert_same_state(ours.final.state, theirs.final.state)


def assert_same_state(*states):
    def fields(state):
        own = {name: value for name, value in vars(state.rows).items() if name != "instance"}
        return own, vars(state.table.take(state.instance))

    torch.testing.assert_close(*map(fields, states), rtol=1e-4, atol=1e-4)


def assert_plays_alike(eager, built, steps):
    for both in play(eager, built, steps):
        assert_alike(*both)
    assert_same_state(built.state, eager.state)
