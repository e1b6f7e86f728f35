"""The CUDA back end on CPU tensors: its own source and launcher, over a stand-in for the driver."""

import ctypes
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import torch

from orzoo.compiler.cache import binary
from orzoo.compiler.cuda import card
from orzoo.compiler.cuda.step import CudaStep
from orzoo.compiler.prelude import BINARY, UNARY

HERE = Path(__file__).parent
STREAM = 0x7F12_3456_789A  # too wide for an int
RISING, FALLING, SHUFFLED = range(3)
_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-w", "-ffp-contract=off", "-fno-strict-aliasing")
_LIBM = "".join(
    f"{kind} {name}{suffix}({', '.join([kind] * count)}) noexcept;\n"
    for count, names in enumerate((UNARY, BINARY, ["fma"]), 1)
    for name in names
    for kind, suffix in (("float", "f"), ("double", ""))
)


def built(source, *flags):
    def build(source):
        command = ["g++", *_FLAGS, *flags, "-x", "c++", "-", "-o", made := folder / "built.so"]
        run = subprocess.run(command, input=source.encode(), capture_output=True, check=False)
        assert not run.returncode, run.stderr.decode()[:2000]
        return made.read_bytes()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return binary(source, build, "emulated", _FLAGS, flags)


def for_the_cpu(source, architecture):
    """In place of NVRTC."""
    entries = "ENTRY(run, Call)" + "ENTRY(sample, Draw)" * ("struct Draw" in source)
    text = f'{(HERE / "lanes.h").read_text()}extern "C" {{\n{_LIBM}}}\n{source}{entries}'
    library = built(text, "-O0")
    return len(library).to_bytes(8, "little") + library


class Driver:
    """The stand-in's variables, as attributes."""

    def __init__(self, folder):
        path = folder / "libcuda.so"
        path.write_bytes(built((HERE / "libcuda.cpp").read_text(), "-O2", "-fcf-protection=none"))
        vars(self).update(path=str(path), library=ctypes.CDLL(str(path)))

    def __getattr__(self, name):
        return ctypes.c_long.in_dll(self.library, name).value

    def __setattr__(self, name, value):
        ctypes.c_long.in_dll(self.library, name).value = value


def emulate(monkeypatch, driver):
    """From now on `compile=True` takes the CPU for a GPU."""
    driver.order, driver.failing_launch = SHUFFLED, -1
    card.card_of.cache_clear()
    monkeypatch.setattr(CudaStep, "device_type", "cpu")
    monkeypatch.setattr(card, "DRIVER", driver.path)
    monkeypatch.setattr(card, "cubin", for_the_cpu)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=STREAM))
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
