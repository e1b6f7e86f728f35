"""The operations that a function makes on one row of its batch.

It is run on two rows and on three. Whatever differs between the runs is the batch, and carrying the
difference on to one row gives the shapes and strides of a row alone.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

Function = Callable[[list[Tensor]], Sequence[Tensor]]
_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd


class Unsupported(Exception):
    """Why a function cannot be compiled, in words that follow "because of"."""


def lacking(name: str) -> Unsupported:
    if name in ("local_scalar_dense", "_local_scalar_dense", "is_nonzero"):
        return Unsupported("a branch on a tensor's value, or the operation item")
    return Unsupported(f"the operation {name}")


class Ref(NamedTuple):
    """A tensor, as a view of a numbered block of memory."""

    block: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    axis: int | None = None  # the batch's, where the length is now 1


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]
    result: Ref


class Trace(NamedTuple):
    inputs: list[Ref]
    constants: dict[Ref, Tensor]  # tensors that the function brought along
    calls: list[Call]
    outputs: list[Ref]


class _NoPeeking(TorchFunctionMode):
    """These ways to read a value make no operation, so it would be built in unnoticed."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in ("tolist", "numpy", "__array__", "__dlpack__"):
            raise lacking(func.__name__)
        return func(*args, **(kwargs or {}))


class _Run(TorchDispatchMode):
    def __init__(self, function: Function, inputs: list[Tensor]) -> None:
        super().__init__()
        self._blocks: dict[StorageWeakRef, int] = {}
        self.constants: dict[Ref, Tensor] = {}
        self.calls: list[Call] = []
        self.inputs = [self._ref(value, made=True) for value in inputs]
        with _NoPeeking(), self:
            outputs = function(inputs)
        self.outputs = self._seen(list(outputs))

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend seconds on importing it

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.has_kernel_for_dispatch_key(_COMPOSITE):  # whole only on inference tensors
            with self:
                return func.decompose(*args, **kwargs)
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__
        if func.is_view or name == "_unsafe_view":
            return result
        if not isinstance(result, Tensor):
            raise lacking(name)
        declared = func._schema.arguments
        given = {one.name: one.default_value for one in declared}
        given |= dict(zip(given, args, strict=False)) | kwargs
        arguments = {key: self._seen(value) for key, value in given.items()}
        plain = re.sub("^__i(?=.shift)|^_+|_+$", "", name)  # `add_` is an `add` into its operand
        self.calls.append(Call(plain, arguments, self._ref(result, made=True)))
        return result

    def _seen(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._seen(item) for item in value]
        return self._ref(value) if isinstance(value, Tensor) else value

    def _ref(self, value: Tensor, made: bool = False) -> Ref:
        key = StorageWeakRef(value.untyped_storage())
        brought = key not in self._blocks and not made
        block = self._blocks.setdefault(key, len(self._blocks))
        ref = Ref(
            block, value.dtype, tuple(value.shape), value.stride(), int(value.storage_offset())
        )
        if brought:
            self.constants[ref] = value
        return ref


def record(function: Function, examples: Callable[[int], list[Tensor]]) -> Trace:
    """`examples` makes the function's inputs for a number of rows. No two may share memory."""
    try:
        two, three = (_Run(function, examples(rows)) for rows in (2, 3))
    except (RuntimeError, IndexError, ValueError) as error:  # if it is a fault, eager raises it
        raise Unsupported(f"code that fails on a batch of another size: {error}") from None
    if list(two.constants) != list(three.constants) or not all(
        map(torch.equal, two.constants.values(), three.constants.values())
    ):
        raise Unsupported("a constant that varies with the batch, or from call to call")
    if [call.name for call in two.calls] != [call.name for call in three.calls]:
        raise Unsupported("operations that vary with the batch, or from call to call")
    calls = []
    for first, second in zip(two.calls, three.calls, strict=True):
        # A result's shape says all that a `size` does.
        names = first.arguments.keys() - {"size"}
        arguments = {key: _alone(first.arguments[key], second.arguments[key]) for key in names}
        calls.append(Call(first.name, arguments, _alone(first.result, second.result)))
    inputs, outputs = _alone(two.inputs, three.inputs), _alone(two.outputs, three.outputs)
    return Trace(inputs, two.constants, calls, outputs)


def _alone(two: Any, three: Any) -> Any:
    """What an argument is for one row, from what it is for two and for three."""
    if isinstance(two, list):
        return [_alone(*pair) for pair in zip(two, three, strict=True)]
    if not isinstance(two, Ref):
        if repr(two) != repr(three):
            raise Unsupported("a number that varies with the batch, or from call to call")
        return two
    sizes = list(zip(two.shape, three.shape, strict=True))
    axes = [axis for axis, (a, b) in enumerate(sizes) if a != b]
    if two.block != three.block or [sizes[axis] for axis in axes] not in ([], [(2, 3)]):
        raise Unsupported("a shape that mixes rows")
    return Ref(
        two.block,
        two.dtype,
        tuple(2 * a - b for a, b in sizes),
        tuple(2 * a - b for a, b in zip(two.strides, three.strides, strict=True)),
        2 * two.offset - three.offset,
        axes[0] if axes else None,
    )
