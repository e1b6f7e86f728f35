"""Compiled code on disk: built once, shared by processes, and checked before it is loaded.

An entry is a library and then its checksum, in a file named for its key and its owner. The cache
only saves time: whatever goes wrong with it, the code is built and runs.
"""

import ctypes
import hashlib
import os
import platform
import stat
import sys
import tempfile
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import torch
from filelock import FileLock

from orzoo.compiler.errors import Unsupported
from orzoo.compiler.toolchain import FLAGS, Toolchain, chosen, missing, toolchains
from orzoo.utils.files import cache_folder, sweep

_FORMAT = 2
_MOST_BYTES = 2**27  # of one user's entries
_WAIT = 60  # seconds, for another process's build; that process may have been stopped
_LOADED: dict[Path, ctypes.CDLL] = {}
_FAILED: dict[tuple[Path, Toolchain], str] = {}


def library(source: str) -> ctypes.CDLL:
    """From the cache, or built. Raises `Unsupported` if neither can be."""
    if sys.platform == "win32":
        raise Unsupported("Windows")
    flags = [word for word in chosen() if word.startswith("-")]
    key = _key(source, flags, FLAGS, _hardware())
    if key not in _LOADED:
        _LOADED[key] = _load(_content(key, source), key.parent)
    return _LOADED[key]


def binary(source: str, build: Callable[[str], bytes], *depends_on: object) -> bytes:
    """What another compiler makes of a source."""
    entry = _key(source, *depends_on)
    return _read(entry) or _built(entry, build, source)


def _key(source: str, *depends_on: object) -> Path:
    digest = hashlib.sha256(repr((_FORMAT, *depends_on)).encode() + source.encode())
    return cache_folder() / "compiled" / digest.hexdigest()[:32]


def _content(key: Path, source: str) -> bytes:
    """A build without threads is an entry of its own, so that it never displaces a better one."""
    if content := _read(key):
        return content
    serial, reasons = key.with_name(f"{key.name}-serial"), []
    for toolchain in toolchains():
        entry = key if toolchain.threads else serial
        if (entry, toolchain) not in _FAILED:
            try:
                return _read(entry) or _built(entry, toolchain.build, source)
            except Unsupported as reason:
                _FAILED[entry, toolchain] = str(reason)
        reasons.append(_FAILED[entry, toolchain])
    if content := _read(serial):
        return content
    raise Unsupported(reasons[0]) if reasons else missing()


def _built(entry: Path, build: Callable[[str], bytes], source: str) -> bytes:
    """Processes that ask at once share one build, where the folder allows a lock."""
    with ExitStack() as held:
        with suppress(OSError, NotImplementedError):
            entry.parent.mkdir(0o1777, parents=True, exist_ok=True)  # sticky, if the umask shares
            lock = entry.with_name(f"{entry.name[:2]}.{os.geteuid()}.lock")  # so they stay few
            held.enter_context(FileLock(lock, timeout=_WAIT))
        if content := _read(entry):
            return content
        content = build(source)
        with suppress(OSError):
            _write(entry, content)
            _trim(entry.parent)
        return content


def _read(entry: Path) -> bytes | None:
    """A damaged library would crash the process, and one that others can write could run anything.

    The administrator's entries serve too, so that an image can come with its builds.
    """
    for owner in dict.fromkeys((os.geteuid(), 0)):
        path = _file(entry, owner)
        with suppress(OSError), os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_uid != owner or _shared(status):
                continue
            stored = file.read(status.st_size) or b""
            if stored == _sealed(entry, content := stored[: -hashlib.sha256().digest_size]):
                with suppress(OSError):
                    os.utime(file.fileno())
                return content
    return None


def _write(entry: Path, content: bytes) -> None:
    """Not by `replacing`, which follows links and keeps the mode and owner that it finds."""
    scratch = entry.with_name(f".{entry.name}.{uuid.uuid4().hex}.so")
    try:
        with os.fdopen(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), "wb") as file:
            file.write(_sealed(entry, content))
        scratch.replace(_file(entry, os.geteuid()))
    finally:
        scratch.unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    """Keep the entries that were used last."""
    sweep(folder, "*", ".so")
    entries = [(path.lstat(), path) for path in folder.glob(f"*.{os.geteuid()}.so")]
    room = _MOST_BYTES
    for status, path in sorted(entries, key=lambda pair: -pair[0].st_mtime_ns):
        if (room := room - status.st_size) < 0:
            path.unlink(missing_ok=True)


def _load(content: bytes, spare: Path) -> ctypes.CDLL:
    """From a private copy, since on NFS a process dies if another removes a library that it runs.

    The copy is made in `spare` if the temporary folder may hold no programs, and nobody else
    could swap it there.
    """
    folders: list[Path | None] = [None]
    with suppress(OSError):
        status = spare.stat()
        if status.st_uid == os.geteuid() and (status.st_mode & stat.S_ISVTX or not _shared(status)):
            folders.append(spare)
    for folder in folders:
        try:
            with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as own:
                (copy := Path(own, f"{uuid.uuid4().hex}.so")).write_bytes(content)
                return ctypes.CDLL(str(copy))
        except OSError as error:
            reason = error
    raise Unsupported(f"a build that cannot be loaded: {reason}")


def _shared(status: os.stat_result) -> bool:
    return bool(status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


def _file(entry: Path, owner: int) -> Path:
    return entry.with_name(f"{entry.name}.{owner}.so")


def _sealed(entry: Path, content: bytes) -> bytes:
    """The checksum covers the name, so that one entry cannot pass for another."""
    return content + hashlib.sha256(entry.name.encode() + content).digest()


@cache
def _hardware() -> tuple[object, ...]:
    """What native code depends on. Machines that share a home folder share the cache."""
    features = sorted(name for name, has in torch.cpu.get_capabilities().items() if has is True)
    return platform.system(), platform.machine(), platform.libc_ver(), features
