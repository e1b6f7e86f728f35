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

from orzoo.compiler.decompose import KEPT, PARTS, WHOLE
from orzoo.compiler.errors import Unsupported, lacking
from orzoo.compiler.selection import Selection, refuse

Given = dict[str, Any]  # an operation's arguments, by the names in its schema
Function = Callable[[list[Tensor]], Sequence[Tensor]]
_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd
# These ways to read a value make no operation, so it would be built in unnoticed.
_PEEKS = ("tolist", "numpy", "__array__", "__dlpack__")
_VIEWS_IN_PLACE = ("squeeze_", "unsqueeze_", "transpose_")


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
    arguments: Given
    result: Ref


class Trace(NamedTuple):
    inputs: list[Ref]
    constants: dict[Ref, Tensor]  # tensors that the function brought along, by all of their memory
    calls: list[Call]
    outputs: list[Ref]


class _Spelling(TorchFunctionMode):
    """What has to be seen as it is written, before torch turns it into operations."""

    def __init__(self, content: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self._content = content

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if name in _PEEKS:
            raise lacking(name)
        if name == "__getitem__" and _is_mask(*args):
            return Selection(args[0].clone(), self._content(args[1]))
        if name == "__setitem__" and isinstance(args[2], Selection):
            x, mask, chosen = args
            values = chosen.whole(_is_mask(x, mask) and self._content(mask), x.shape)
            return x.copy_(values.where(mask[(..., *[None] * (x.ndim - mask.ndim))], x))
        if name in WHOLE or name == "__rmatmul__":
            with torch._C._AutoDispatchBelowAutograd():  # autograd would take it apart
                return func(*args, **kwargs)
        return func(*args, **kwargs)


def _is_mask(x: Tensor, index: Any) -> bool:
    flags = isinstance(index, Tensor) and index.dtype == torch.bool
    return flags and index.shape == x.shape[: index.ndim]


class _Run(TorchDispatchMode):
    def __init__(self, function: Function, inputs: list[Tensor]) -> None:
        super().__init__()
        self._blocks: dict[StorageWeakRef, int] = {}
        self._given, self._decomposing = inputs, list[str]()
        self.constants: dict[Ref, Tensor] = {}
        self.calls: list[Call] = []
        self.inputs = [self._ref(value, made=True) for value in inputs]
        with _Spelling(self._content), self:
            outputs = function(inputs)
        self.outputs = self._seen(list(outputs))

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend seconds on importing it

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if name not in WHOLE and func.has_kernel_for_dispatch_key(_COMPOSITE):
            with self:  # it arrives whole only on inference tensors
                return func.decompose(*args, **kwargs)
        result = func(*args, **kwargs)
        if name == "lift_fresh" and _counts(result):  # `range(n)` as an index
            self.calls.append(Call("arange", {}, self._ref(result, made=True)))
        if func.is_view or name == "_unsafe_view":
            return result
        if name in _VIEWS_IN_PLACE and not any(result is one for one in self._given):
            return result
        declared = func._schema.arguments
        given = {one.name: one.default_value for one in declared}
        given |= dict(zip(given, args, strict=False)) | kwargs
        arguments = {key: self._seen(value) for key, value in given.items()}
        if name == "einsum" and StorageWeakRef(result.untyped_storage()) in self._blocks:
            return result  # a view
        plain = re.sub("^__i(?=.shift)|^_+|_+$", "", name)  # `add_` is an `add` into its operand
        if plain in PARTS and plain not in self._decomposing:
            read = {one.name: given[one.name] for one in declared if not one.is_out}
            if self._decomposed(plain, read, result):
                return result
        kept = result[KEPT[plain]] if plain in KEPT else result
        if not isinstance(kept, Tensor):
            raise lacking(name)
        self.calls.append(Call(plain, arguments, self._ref(kept, made=True)))
        return result

    def _decomposed(self, name: str, given: Given, result: Any) -> bool:
        """Record its parts, and a copy to torch's own result, which has the type and strides."""
        self._decomposing.append(name)
        with self:
            made = PARTS[name](given.pop(next(iter(given))), **given)
        self._decomposing.pop()
        if made is None:
            return False
        pairs = [(made, result)] if isinstance(result, Tensor) else zip(made, result, strict=True)
        for source, target in pairs:
            assert source.shape == target.shape, name
            into = self._ref(target, made=True)
            self.calls.append(Call("copy", {"self": into, "src": self._ref(source)}, into))
        return True

    def _content(self, value: Tensor) -> tuple[Ref, int]:
        """The same for as long as a tensor is not written to."""
        ref = self._ref(value)
        return ref, sum(call.result.block == ref.block for call in self.calls)

    def _seen(self, value: Any) -> Any:
        if isinstance(value, Selection):
            refuse()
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
            size = value.untyped_storage().nbytes() // value.itemsize
            self.constants[Ref(block, value.dtype, (size,), (1,), 0)] = value
        return ref


def _counts(value: Tensor) -> bool:
    if value.dtype != torch.int64 or value.ndim != 1 or len(value) < 2:
        return False
    return value.is_contiguous() and torch.equal(
        value, torch.arange(len(value), device=value.device)
    )


def _same_memory(first: Tensor, second: Tensor) -> bool:
    a, b = (x.new_empty(0, dtype=torch.uint8).set_(x.untyped_storage()) for x in (first, second))
    return a.data_ptr() == b.data_ptr() or torch.equal(a, b)


def record(function: Function, examples: Callable[[int], list[Tensor]]) -> Trace:
    """`examples` makes the function's inputs for a number of rows. No two may share memory."""
    try:
        two, three = (_Run(function, examples(rows)) for rows in (2, 3))
        if len(two.calls) > len(three.calls):  # the first run may have filled a cache
            two = _Run(function, examples(2))
    except (RuntimeError, IndexError, ValueError) as error:  # if it is a fault, eager raises it
        raise Unsupported(f"code that fails on a batch of another size: {error}") from None
    except TypeError as error:
        raise Unsupported(f"arguments that cannot be recorded: {error}") from None
    if list(two.constants) != list(three.constants) or not all(
        map(_same_memory, two.constants.values(), three.constants.values())
    ):
        raise Unsupported("a constant that varies with the batch, or from call to call")
    if [call.name for call in two.calls] != [call.name for call in three.calls]:
        raise Unsupported("operations that vary with the batch, or from call to call")
    calls = []
    for first, second in zip(two.calls, three.calls, strict=True):
        # A result's shape says all that a `size` does, or the `end` of an `arange`.
        names = first.arguments.keys() - {"size", "end"}
        arguments = {key: _alone(first.arguments[key], second.arguments[key]) for key in names}
        calls.append(Call(first.name, arguments, _alone(first.result, second.result)))
    inputs, outputs = _alone(two.inputs, three.inputs), _alone(two.outputs, three.outputs)
    if any(ref.axis != 0 for ref in outputs):
        raise Unsupported("an output without a row for each row")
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
    # An offset is some whole slices of the batch, and a place within the first row.
    pitch, slices = two.strides[axes[0]] if axes else 0, three.offset - two.offset
    if slices and not (pitch and slices % pitch == 0 and 0 <= two.offset - 2 * slices <= pitch):
        raise Unsupported("a view across rows, or at a place that varies with the batch")
    return Ref(
        two.block,
        two.dtype,
        tuple(2 * a - b for a, b in sizes),
        tuple(2 * a - b for a, b in zip(two.strides, three.strides, strict=True)),
        2 * two.offset - three.offset,
        axes[0] if axes else None,
    )
