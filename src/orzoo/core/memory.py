"""How much more memory this process may take."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

ROOT = Path("/")
_UNKNOWN = 2**40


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
