"""Refusing to compile."""


class Unsupported(Exception):
    """Why a function cannot be compiled, in words that follow "because of"."""


def lacking(name: str) -> Unsupported:
    if name in ("local_scalar_dense", "_local_scalar_dense", "is_nonzero"):
        return Unsupported("a branch on a tensor's value, or the operation item")
    return Unsupported(f"the operation {name}")
