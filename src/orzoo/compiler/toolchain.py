"""Which C++ compilers are at hand, and how each is run."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from orzoo.compiler.errors import Unsupported
from orzoo.utils.text import one_line

# Nothing here changes a result: products are not fused with sums, and nothing is reordered. They
# follow the flags in `CXX`, and so overrule them.
FLAGS = (
    *("-O3", "-fno-fast-math", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
    *("-fwrapv", "-fno-strict-aliasing", "-std=c++17", "-shared", "-fPIC", "-w"),
    *(("-march=native", "-mprefer-vector-width=512") if platform.machine() == "x86_64" else ()),
)
# An OpenMP runtime that is not there must fail the build, and not only its loading.
_THREADS, _ONE_THREAD = ("-fopenmp", "-Wl,-z,defs"), ("-fopenmp-simd",)
# zig would first build its own C and C++ libraries. The process has all that a kernel calls.
_ZIG = ("cc", "-nostdlib", "-fno-exceptions", "-fno-sanitize=all", "-s")
# GCC's passes that take much of a build, and gain a step nothing. `tree-vrp` must stay:
# without it, a grid's step takes two fifths longer.
_SPARED = (
    *("tree-pre", "tree-partial-pre", "code-hoisting", "gcse", "gcse-after-reload"),
    *("schedule-insns2", "tree-loop-distribution", "split-loops", "unswitch-loops"),
)
_PATIENCE = 300  # seconds


class Toolchain(NamedTuple):
    command: tuple[str, ...]
    threads: bool  # whether it links OpenMP's runtime
    flags: tuple[str, ...] = ()

    def build(self, source: str) -> bytes:
        """A shared library. Raises `Unsupported` if the compiler fails."""
        try:
            with tempfile.TemporaryDirectory(prefix="orzoo-") as folder:
                return self._run(source, folder)
        except subprocess.TimeoutExpired:
            log = f"no result in {_PATIENCE} seconds"
        except subprocess.CalledProcessError as error:
            log = error.stderr.decode(errors="replace")[:500] or f"status {error.returncode}"
        except OSError as error:
            log = str(error)
        named = shlex.join(self.command)
        raise Unsupported(f"a failure of the C++ compiler ({named}): {one_line(log)}")

    def _run(self, source: str, folder: str) -> bytes:
        made, threads = Path(folder, "kernel.so"), _THREADS if self.threads else _ONE_THREAD
        # What a compiler leaves goes with the folder. zig's cache would grow in the home folder.
        places = dict.fromkeys(("TMPDIR", "ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), folder)
        subprocess.run(
            [*self.command, *FLAGS, *self.flags, *threads, "-o", made, "-x", "c++", "-"],
            input=source.encode(),
            env=os.environ | places,
            capture_output=True,
            timeout=_PATIENCE,
            check=True,
        )
        return made.read_bytes()


def chosen() -> tuple[str, ...]:
    """The words of `CXX`. It is a command, as for make, so it may have flags or a launcher."""
    given = os.environ.get("CXX", "").strip()
    try:
        return (given,) if shutil.which(given) else tuple(shlex.split(given))
    except ValueError:  # an open quotation
        return (given,)


def toolchains() -> list[Toolchain]:
    """Those to try, the best first. Only GCC's OpenMP runtime is also torch's."""
    linux = sys.platform == "linux"
    if command := chosen():
        found = [Toolchain(command, threads=True)] * linux + [Toolchain(command, threads=False)]
    else:
        quicker = tuple(f"-fno-{name}" for name in _SPARED if linux)  # a Mac's g++ is clang
        found = [Toolchain(("g++",), linux, quicker), Toolchain(("clang++",), threads=False)]
        if (wheel := find_spec("ziglang")) and wheel.origin:
            found.append(Toolchain((str(Path(wheel.origin).with_name("zig")), *_ZIG), False))
    return [one for one in found if _installed(one.command[0])]


def missing() -> Unsupported:
    """The reason to give if there is no toolchain."""
    if command := chosen():
        return Unsupported(f"a missing C++ compiler: install {command[0]}, or unset CXX")
    return Unsupported(
        'a missing C++ compiler: run pip install ".[compiler]" in your clone of orzoo'
    )


def _installed(program: str) -> bool:
    if (path := shutil.which(program)) is None:
        return False
    return sys.platform != "darwin" or not path.startswith("/usr/bin/") or _has_developer_tools()


@cache
def _has_developer_tools() -> bool:
    """Without them, a Mac's compilers are stubs that open a dialog. This query opens none."""
    try:
        answer = subprocess.run(["/usr/bin/xcode-select", "-p"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return False
    return Path(os.fsdecode(answer.stdout.strip())).is_dir()
