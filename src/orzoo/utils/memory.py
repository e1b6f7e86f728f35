"""How much more memory this process may take, and refusing what needs more."""

import functools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import ParamSpec, TypeVar

from orzoo.utils.errors import InputError

ROOT = Path("/")
_UNKNOWN = 2**40
P = ParamSpec("P")
T = TypeVar("T")
_SMALL = 2**24  # bytes that are not worth a look at the limits
_NO_MEMORY = re.compile("DefaultCPUAllocator|bad_alloc")  # torch has no class for these


def available() -> int:
    """In bytes: the least that the machine, a container, a cluster's job or a `ulimit` leaves."""
    if os.name != "posix":
        return _UNKNOWN
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    mapped, resident, _, _, _, data = (page * n for n in _numbers(ROOT / "proc/self/statm", 6))
    left = [page * os.sysconf("SC_PHYS_PAGES"), *(limit - resident for limit in _group_limits())]
    for kind, used in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            left.append(limit - used)
    return max(0, min(left))


def _group_limits() -> Iterator[int]:
    """Of our control group and those above it, in both versions of Linux's layout."""
    with suppress(OSError):
        for line in (ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers == "" or "memory" in controllers.split(","):
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                inner = PurePosixPath(group.lstrip("/"))
                for folder in (inner, *inner.parents):
                    file = ROOT / "sys/fs/cgroup" / controllers / folder / name
                    yield from filter(None, _numbers(file, 1))


def _numbers(file: Path, count: int) -> list[int]:
    """Zeros, if the file is absent or says "max"."""
    with suppress(OSError, ValueError):
        return [int(word) for word in file.read_text().split()[:count]]
    return [0] * count


def check_memory(what: str, size: int) -> None:
    """Refuse what needs `size` bytes, if this process may not take as many."""
    if size > _SMALL and size > (left := available()):
        raise InputError(f"{what} needs at least {_gib(size)} of memory, and there is {_gib(left)}")


def within_memory(function: Callable[P, T]) -> Callable[P, T]:
    """Turn a failed allocation on the CPU into a refusal. A GPU's error is left for its callers."""

    @functools.wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except (MemoryError, RuntimeError) as error:
            if not lacks_memory(error):
                raise
        # Raised out here, since the first error's traceback holds on to all that was allocated.
        raise too_large()

    return guarded


def lacks_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))


def too_large() -> InputError:
    return InputError(
        f"this needs more than the {_gib(available())} of memory that there is; "
        "choose a smaller batch or instance"
    )


def _gib(size: int) -> str:
    return f"{size >> 30:,} GiB" if size >> 34 else f"{size / 2**30:.2f} GiB"
