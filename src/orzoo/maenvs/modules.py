"""A module for each problem, whose classes are the shared ones with `problem` filled in."""

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from orzoo.maenvs import parts, plots
from orzoo.maenvs.environment import Environment
from orzoo.maenvs.generators import InstanceGenerator
from orzoo.maenvs.observations import Observations
from orzoo.maenvs.published import BenchmarkInstanceGenerator
from orzoo.maenvs.solutions import get_solution
from orzoo.routing.problems import PROBLEMS

_SHARED: tuple[Any, ...] = (
    parts.AgentSelector,
    parts.RandomSelector,
    parts.RoundRobin,
    parts.SmallestTimeAgentSelector,
    get_solution,
    plots.plot_env_instance_coords,
    plots.plot_env_random_batch_instances,
    plots.plot_instance_coords,
    plots.plot_random_batch_instances,
    plots.plot_solution,
)


def register(name: str) -> ModuleType:
    """Make `orzoo.maenvs.<name>`. Imports and pickles find it in `sys.modules`."""
    module = importlib.util.module_from_spec(ModuleSpec(f"{__package__}.{name.lower()}", None))

    def bound(base: type, **values: Any) -> type:
        about = {"__module__": module.__name__, "__doc__": base.__doc__}
        return type(base.__name__, (base,), about | values)

    named = (Environment, InstanceGenerator, BenchmarkInstanceGenerator, Observations)
    price = 0.0 - PROBLEMS[name].objective.unserved_weight
    members = [
        *(bound(base, problem=name) for base in named),
        *(bound(base, pending_penalty=price) for base in (parts.DenseReward, parts.SparseReward)),
        *_SHARED,
    ]
    public = {member.__name__: member for member in members}
    vars(module).update(public, __all__=sorted(public), __doc__=f"{PROBLEMS[name].summary}.")
    sys.modules[module.__name__] = module
    return module
