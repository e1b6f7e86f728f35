"""Operations-research problems as fast, checked reinforcement-learning environments."""

from importlib.metadata import version

from orzoo.adapters.preprocessing import preprocess, to_vec_env
from orzoo.adapters.registry import register
from orzoo.catalog import ids, make_batch, make_policy
from orzoo.core.batch import Batch, Step
from orzoo.core.errors import InputError, MissingExtra
from orzoo.core.state import State

__version__ = version("orzoo")
__all__ = [
    "Batch",
    "InputError",
    "MissingExtra",
    "State",
    "Step",
    "ids",
    "make_batch",
    "make_policy",
    "preprocess",
    "to_vec_env",
]

register()
