"""What the option `instance` means in every family: one, a list, or a benchmark's name."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

from torch import Tensor

from orzoo import benchmarks
from orzoo.core.random import Stream
from orzoo.utils.errors import InputError
from orzoo.utils.files import is_file
from orzoo.utils.validate import check_bool

T = TypeVar("T")


def is_benchmark(given: Any, family: str | None = None) -> bool:
    """Whether a value names a benchmark. A file of that name comes first.

    Args:
        given: What the user gave.
        family: If set, the name of a benchmark from another family is refused.
    """
    if not isinstance(given, str) or not benchmarks.is_name(given) or is_file(given):
        return False
    if family and benchmarks.lookup(given).family != family:
        raise InputError(f"{given} is for another problem; use a name like {family}/NAME")
    return True


def load_all(
    given: Any,
    load: Callable[[Any], Iterable[T]],
    is_list: Callable[[Any], bool] = lambda given: isinstance(given, list | tuple),
) -> list[T]:
    """The instances that a value, or a list of values, stands for.

    Args:
        given: What the user gave.
        load: Gives the instances of one value that is not a list.
        is_list: Tells a list of instances from one instance, where that may be a list too.
    """
    if not is_list(given):
        return list(load(given))
    if not len(given):
        raise InputError("the list of instances is empty")
    return [found for one in given for found in load_all(one, load, is_list)]


class InstanceList(Generic[T]):
    """A source of given instances. Each row goes through them from where its stream begins.

    Args:
        origins: The instances, as the user gave them.
        shuffle: Whether each episode takes a random one instead.
    """

    def __init__(self, origins: Sequence[T], shuffle: bool = False) -> None:
        self.origins, self._shuffle = origins, check_bool("shuffle", shuffle)

    def index(self, stream: Stream) -> Tensor:
        """int64 [B]: which instance each episode of `stream` plays."""
        if self._shuffle:
            return (stream.uniform("instance") * len(self.origins)).long()
        return stream.place(len(self.origins))
