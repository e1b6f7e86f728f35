"""Compiling CUDA C++ with NVRTC, which needs neither a GPU nor a toolkit."""

import ctypes
import sys
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import torch

from orzoo.compiler.cache import binary
from orzoo.compiler.errors import Unsupported
from orzoo.utils.text import one_line

# As on the CPU, products are not fused with sums, and quotients and roots are correctly rounded.
FLAGS = ("--std=c++17", "--fmad=false", "--prec-div=true", "--prec-sqrt=true", "--ftz=false", "-w")


def cubin(source: str, architecture: str) -> bytes:
    """Machine code for an architecture such as `sm_90`: from the cache, or built."""
    major, minor = c_int(), c_int()
    _nvrtc().nvrtcVersion(byref(major), byref(minor))
    flags = (*FLAGS, f"--gpu-architecture={architecture}")
    return binary(source, partial(build, flags=flags), "NVRTC", major.value, minor.value, flags)


def build(source: str, flags: tuple[str, ...]) -> bytes:
    nvrtc, program = _nvrtc(), c_void_p()

    def check(status: int, log: bytes = b"") -> None:
        if status:
            said = (log or nvrtc.nvrtcGetErrorString(status)).decode(errors="replace")
            raise Unsupported(f"a failure of NVRTC: {one_line(said[:500])}")

    def read(what: str) -> ctypes.Array[ctypes.c_char]:
        check(getattr(nvrtc, f"nvrtcGet{what}Size")(program, byref(size := c_size_t())))
        content = ctypes.create_string_buffer(size.value)
        check(getattr(nvrtc, f"nvrtcGet{what}")(program, content))
        return content

    check(nvrtc.nvrtcCreateProgram(byref(program), source.encode(), b"step.cu", 0, None, None))
    try:
        options = (c_char_p * len(flags))(*(flag.encode() for flag in flags))
        check(nvrtc.nvrtcCompileProgram(program, len(flags), options), read("ProgramLog").value)
        return read("CUBIN").raw
    finally:
        nvrtc.nvrtcDestroyProgram(byref(program))


@cache
def _nvrtc() -> ctypes.CDLL:
    """That of torch's own version of CUDA, whose code the driver is sure to load."""
    if sys.platform != "linux":
        raise Unsupported("a GPU on another system than Linux")
    major = (torch.version.cuda or "13").partition(".")[0]
    name, wheels = f"libnvrtc.so.{major}", find_spec("nvidia")
    folders = (wheels and wheels.submodule_search_locations) or ()
    for path in (path for folder in folders for path in Path(folder).glob(f"*/lib/{name}")):
        with suppress(OSError):
            for builtins in path.parent.glob(f"libnvrtc-builtins.so.{major}.*"):
                ctypes.CDLL(str(builtins))  # NVRTC asks for it by its name alone
            return _typed(ctypes.CDLL(str(path)))
    try:
        return _typed(ctypes.CDLL(name))
    except OSError:
        raise Unsupported(f"a missing {name}, which comes with torch's CUDA wheels") from None


def _typed(nvrtc: ctypes.CDLL) -> ctypes.CDLL:
    nvrtc.nvrtcGetErrorString.restype = c_char_p
    return nvrtc
