"""Compiled code on disk: built once, shared by processes, and checked before it is loaded."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from filelock import FileLock

from orzoo.compiler.trace import Unsupported
from orzoo.utils.errors import InputError
from orzoo.utils.files import cache_folder, replacing, write_text
from orzoo.utils.text import one_line

# Nothing here changes a result: products are not fused with sums, and nothing is reordered. They
# follow the flags in `CXX`, and so overrule them.
_FLAGS = [
    *("-O3", "-fno-fast-math", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
    *("-fwrapv", "-fno-strict-aliasing", "-std=c++17", "-shared", "-fPIC", "-w"),
    "-fopenmp" if sys.platform == "linux" else "-fopenmp-simd",
    *(("-march=native", "-mprefer-vector-width=512") if platform.machine() == "x86_64" else ()),
]
_TEMPORARY: dict[Path, ctypes.CDLL] = {}  # by the place in the cache that could not take them


def library(source: str) -> ctypes.CDLL:
    """From the cache, or built. Raises `Unsupported` if neither can be."""
    compiler = _compiler()
    flags = [word for word in compiler if word.startswith("-")] + _FLAGS
    name = _digest(repr((source, flags, _hardware())).encode())[:32]
    path = cache_folder() / "compiled" / f"{name}.so"
    if path in _TEMPORARY:
        return _TEMPORARY[path]
    try:
        if not _whole(path):
            _store(compiler, source, path)
        return ctypes.CDLL(str(path))
    except (OSError, InputError):  # the cache is read-only or full, or may hold no programs
        pass
    try:
        with tempfile.TemporaryDirectory() as folder:
            _build(compiler, source, scratch := Path(folder, path.name))
            return _TEMPORARY.setdefault(path, ctypes.CDLL(str(scratch)))
    except OSError as error:
        raise Unsupported(f"a build that cannot be made or loaded: {error}") from None


def _compiler() -> list[str]:
    """`CXX` is a command, as for make, so it may have flags or a launcher."""
    given = os.environ.get("CXX", "").strip() or ("clang++" if sys.platform == "darwin" else "g++")
    try:
        return [given] if shutil.which(given) else shlex.split(given)
    except ValueError:  # an open quotation
        return [given]


def _store(compiler: list[str], source: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not _whole(path):
            for left in path.parent.glob(f".{path.stem}.*.so"):  # by a build that was killed
                left.unlink()
            with replacing(path) as scratch:
                _build(compiler, source, scratch)
                write_text(path.with_suffix(".sha256"), _digest(scratch.read_bytes()))


def _build(compiler: list[str], source: str, path: Path) -> None:
    named = shlex.join(compiler)
    if shutil.which(compiler[0]) is None:
        raise Unsupported(f"a missing program: it needs a C++ compiler ({named})")
    command = [*compiler, *_FLAGS, "-o", str(path), "-x", "c++", "-"]
    child = subprocess.run(command, input=source.encode(), capture_output=True, check=False)
    if child.returncode:
        log = one_line(child.stderr.decode(errors="replace")[:500]) or f"status {child.returncode}"
        raise Unsupported(f"a failure of the C++ compiler ({named}): {log}")


def _whole(path: Path) -> bool:
    """Loading a damaged library would crash the process."""
    try:
        return path.with_suffix(".sha256").read_bytes() == _digest(path.read_bytes()).encode()
    except FileNotFoundError:
        return False


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _hardware() -> tuple[object, ...]:
    """What native code depends on. Machines that share a home folder share the cache."""
    features = sorted(name for name, has in torch.cpu.get_capabilities().items() if has is True)
    return platform.system(), platform.machine(), platform.libc_ver(), features
