"""Torch's elementwise operations and reductions in C++."""

import math
from typing import Any

import torch

from orzoo.compiler.trace import Unsupported

PRELUDE = """\
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <type_traits>
#define SMALL template <class T> static inline __attribute__((always_inline)) T
#define CAST __builtin_bit_cast
// By bits, since `?:` may become a branch, and then its loop is not vectorised.
SMALL pick(int32_t first, T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
  if constexpr (std::is_integral_v<T>) return b ^ ((a ^ b) & T(-first));
  else return CAST(T, pick(first, CAST(Bits, a), CAST(Bits, b)));
}
SMALL most(T a, T b) { return pick((a > b) | (a != a), a, b); }
SMALL least(T a, T b) { return pick((a < b) | (a != a), a, b); }
SMALL bounded(T a, T nan, T high, T low) {
  return pick(a != a, nan, pick(a == INFINITY, high, pick(a == -INFINITY, low, a)));
}
SMALL inside(T place, T length, int& fault) {
  const int32_t outside = (place < 0) | (place >= length);
  fault |= outside;
  return pick(outside, T(0), place);
}
SMALL quotient(T a, T b, int& fault) {
  fault |= b == 0;
  return b == 0 || b == -1 ? -a : a / b - ((a % b != 0) & ((a < 0) != (b < 0)));
}
SMALL left(T a, T by) { return uint64_t(by) < 8 * sizeof(T) ? T(uint64_t(a) << by) : 0; }
SMALL right(T a, T by) { return uint64_t(by) < 8 * sizeof(T) ? a >> by : -(a < 0); }
"""

# Flags are as wide as floats until they are handed out, since a loop of one width vectorises best.
TYPES = {
    torch.bool: "int32_t",
    torch.uint8: "uint8_t",
    torch.int8: "int8_t",
    torch.int16: "int16_t",
    torch.int32: "int32_t",
    torch.int64: "int64_t",
    torch.float32: "float",
    torch.float64: "double",
}

# Their operands are converted to the result's type. `fault` makes the call raise.
ARITHMETIC = {
    "add": "{self} + {alpha} * {other}",
    "sub": "{self} - {alpha} * {other}",
    "rsub": "{other} - {alpha} * {self}",
    "mul": "{self} * {other}",
    "div": "{self} / {other}",
    "addcmul": "{self} + {value} * {tensor1} * {tensor2}",
    "neg": "-{self}",
    "reciprocal": "1 / {self}",
    "sign": "({self} > 0) - ({self} < 0)",
    "relu": "most({self}, {zero})",
    "maximum": "most({self}, {other})",
    "minimum": "least({self}, {other})",
    "clamp": "least(most({self}, {min}), {max})",
    "clamp_min": "most({self}, {min})",
    "clamp_max": "least({self}, {max})",
    "where": "pick({condition} != 0, {self}, {other})",
    "masked_fill": "pick({mask} != 0, {value}, {self})",
    "nan_to_num": "bounded({self}, {nan}, {posinf}, {neginf})",
    "bitwise_and": "{self} & {other}",
    "bitwise_or": "{self} | {other}",
    "bitwise_xor": "{self} ^ {other}",
    "bitwise_not": "~{self}",
    **dict.fromkeys(("lshift", "bitwise_left_shift"), "left({self}, {other})"),
    **dict.fromkeys(("rshift", "bitwise_right_shift"), "right({self}, {other})"),
    **dict.fromkeys(("clone", "to_copy"), "{self}"),
    "copy": "{src}",
    "fill": "{value}",
    **{name: f"std::{name}({{self}})" for name in ("abs", "sqrt", "exp", "log", "sin", "cos")},
}
FOR_FLOATS = {name: f"std::{name}({{self}})" for name in ("floor", "ceil", "tanh")}
FOR_INTEGERS = {
    "floor_divide": "quotient({self}, {other}, fault)",
    "remainder": "{self} - {other} * quotient({self}, {other}, fault)",
}
FOR_FLAGS = {"bitwise_not": "{self} ^ 1", "add": "{self} | ({alpha} & {other})"}

# Their operands are converted to a common type, and the result is a flag.
TESTS = {
    "eq": "{self} == {other}",
    "ne": "{self} != {other}",
    "lt": "{self} < {other}",
    "le": "{self} <= {other}",
    "gt": "{self} > {other}",
    "ge": "{self} >= {other}",
    "isnan": "{self} != {self}",
    "isinf": "std::isinf({self})",
    "logical_not": "{self} == 0",
    "logical_and": "({self} != 0) & ({other} != 0)",
    "logical_or": "({self} != 0) | ({other} != 0)",
}

# How two values combine, and the value that changes nothing.
REDUCTIONS = {
    "sum": ("{0} + {1}", 0),
    "any": ("{0} | {1}", 0),
    "all": ("{0} & {1}", 1),
    **dict.fromkeys(("amax", "max"), ("most({0}, {1})", -math.inf)),
    **dict.fromkeys(("amin", "min"), ("least({0}, {1})", math.inf)),
}


def elementwise(name: str, dtype: torch.dtype) -> str | None:
    """The formula of an operation whose result has this type."""
    own = FOR_FLOATS if dtype.is_floating_point else FOR_INTEGERS
    return (FOR_FLAGS if dtype == torch.bool else own).get(name) or ARITHMETIC.get(name)


def type_of(dtype: torch.dtype) -> str:
    if dtype not in TYPES:
        raise Unsupported(f"the type {dtype}")
    return TYPES[dtype]


def converted(value: str, dtype: torch.dtype) -> str:
    return f"int32_t({value} != 0)" if dtype == torch.bool else f"{type_of(dtype)}({value})"


def literal(number: Any, dtype: torch.dtype) -> str:
    """A Python number in a type. Where that has no infinity, its bound stands for it."""
    if isinstance(number, float) and math.isinf(number) and not dtype.is_floating_point:
        low, high = (
            (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        )
        number = high if number > 0 else low
    if isinstance(number, float):
        text = number.hex().replace("inf", "INFINITY").replace("nan", "NAN")
    else:
        text = f"int64_t({int(number) % 2**64}ULL)"
    return converted(text, dtype)
