"""A GPU through CUDA's driver API, in the context and on the stream that torch uses."""

import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any

import torch

from orzoo.compiler.cuda.nvrtc import cubin
from orzoo.compiler.cuda.warp import LANES
from orzoo.compiler.errors import Unsupported

DRIVER = "libcuda.so.1"
_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_PORTABLE_AND_MAPPED = 3
_PAGE = 4096  # bytes


class Card:
    """Whatever the driver refuses raises `Unsupported`."""

    def __init__(self, device: torch.device) -> None:
        if torch.version.hip:
            raise Unsupported("a GPU that does not run CUDA")
        try:
            self._driver = ctypes.CDLL(DRIVER)
        except OSError as error:
            raise Unsupported(f"a missing CUDA driver: {error}") from None
        self.device, self._context = device, c_void_p()
        self._modules: dict[str, c_void_p] = {}
        self._free_flags: list[tuple[int, int]] = []
        number, digits = c_int(), (c_int(), c_int())
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(number), device.index or 0)
        for digit, attribute in zip(digits, _CAPABILITY, strict=True):
            self._call("cuDeviceGetAttribute", byref(digit), attribute, number)
        self.architecture = f"sm_{digits[0].value}{digits[1].value}"
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), number)

    def kernel(self, source: str, name: str) -> c_void_p:
        """It stays loaded, since a launch or a graph may still need it."""
        if source not in self._modules:
            code, module = cubin(source, self.architecture), c_void_p()
            self._in_context("cuModuleLoadData", byref(module), code)
            self._modules[source] = module
        kernel = c_void_p()
        self._in_context("cuModuleGetFunction", byref(kernel), self._modules[source], name.encode())
        return kernel

    def launch(self, kernel: c_void_p, blocks: int, words: ctypes.Array[c_uint64]) -> None:
        """A warp for each block. The `words` are its one argument, and are copied at once."""
        stream = c_void_p(torch.cuda.current_stream(self.device).cuda_stream)
        sizes, arguments = (blocks, 1, 1, LANES, 1, 1, 0), (c_void_p * 1)(ctypes.addressof(words))
        self._in_context("cuLaunchKernel", kernel, *sizes, stream, arguments, None)

    def flags(self) -> tuple[ctypes.Array[c_int], int]:
        """Two zeros in the host's memory, and the address at which a kernel can set them.

        They are never freed, since a kernel may outlast its batch.
        """
        if not self._free_flags:
            here, there = c_void_p(), c_uint64()
            self._in_context("cuMemHostAlloc", byref(here), c_size_t(_PAGE), _PORTABLE_AND_MAPPED)
            self._in_context("cuMemHostGetDevicePointer_v2", byref(there), here, 0)
            start = ctypes.memset(here, 0, _PAGE)
            self._free_flags = [(start + at, there.value + at) for at in range(0, _PAGE, 8)]
        on_host, on_device = self._free_flags.pop()
        return (c_int * 2).from_address(on_host), on_device

    def _in_context(self, name: str, *arguments: Any) -> None:
        """This thread may have no context yet, or another GPU's."""
        self._call("cuCtxPushCurrent_v2", self._context)
        try:
            self._call(name, *arguments)
        finally:
            self._driver.cuCtxPopCurrent_v2(byref(c_void_p()))

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._driver, name)(*arguments):
            self._driver.cuGetErrorName(status, byref(said := c_char_p()))
            raise Unsupported(f"a failure of {name}: {(said.value or b'%d' % status).decode()}")


@cache
def card_of(device: torch.device) -> Card:
    return Card(device)
