"""Operations-research problems as fast, checked reinforcement-learning environments."""

from importlib.metadata import version

from orzoo import learn, offline
from orzoo.adapters.preprocessing import preprocess, to_vec_env
from orzoo.adapters.registry import register
from orzoo.core.batch import Batch
from orzoo.core.state import State
from orzoo.core.timestep import Step
from orzoo.policies import make_policy
from orzoo.registry import ids, make_batch
from orzoo.utils.errors import InputError, MissingExtra
from orzoo.utils.process import survive_forks

__version__ = version("orzoo")
__all__ = [
    "Batch",
    "InputError",
    "MissingExtra",
    "State",
    "Step",
    "ids",
    "learn",
    "make_batch",
    "make_policy",
    "offline",
    "preprocess",
    "to_vec_env",
]

register()
survive_forks()
