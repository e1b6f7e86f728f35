"""`x[mask]` while it is recorded, so that `x[mask] += 1` and `x[mask] = y[mask]` compile.

How many entries it has depends on the data. So all entries are computed, and the mask is applied
when they are assigned. Any other use is refused.
"""

from collections.abc import Callable
from functools import partialmethod
from typing import Any, NoReturn

from torch import Tensor

from orzoo.compiler.errors import Unsupported


def refuse(*given: Any) -> NoReturn:
    raise Unsupported("indexing with a mask")


class Selection:
    def __init__(self, whole: Tensor, mask: Any) -> None:
        """`mask` is equal only for the same flags."""
        self._whole, self._mask = whole, mask

    def whole(self, mask: Any, shape: tuple[int, ...]) -> Tensor:
        return self._whole if (mask, shape) == (self._mask, self._whole.shape) else refuse()

    def _apply(self, name: str, *others: Any) -> "Selection":
        if any(isinstance(one, Tensor) and one.ndim for one in others):
            refuse()
        operands = (
            one.whole(self._mask, self._whole.shape) if isinstance(one, Selection) else one
            for one in others
        )
        made = getattr(self._whole, name)(*operands)
        return self if made is self._whole else Selection(made, self._mask)

    __getattr__: Callable[..., Any] = refuse


# No integer division: an entry that is not selected could be 0, and raise.
for _name in ("add", "sub", "mul", "truediv", "pow", "and", "or", "xor"):
    for _method in (f"__{_name}__", f"__r{_name}__", f"__i{_name}__"):
        setattr(Selection, _method, partialmethod(Selection._apply, _method))
for _method in ("__neg__", "__invert__"):
    setattr(Selection, _method, partialmethod(Selection._apply, _method))
for _name in ("bool", "len", "iter", "getitem", "setitem", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Selection, f"__{_name}__", refuse)
