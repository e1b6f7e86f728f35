"""Random instances, and the fixed validation and test sets."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch

from orzoo.core.errors import InputError, one_of, whole
from orzoo.core.random import Stream, seed_keys
from orzoo.maenvs.instances import InstanceDict, as_dict
from orzoo.routing.instance import Instance
from orzoo.routing.loading import FIXED_SETS, SET_SIZE, load
from orzoo.routing.problems import PROBLEMS
from orzoo.routing.sources import generate
from orzoo.routing.table import Columns, stack

BatchSize = int | Sequence[int] | None


def as_size(batch_size: BatchSize) -> torch.Size:
    """From 8, [8] or torch.Size([8])."""
    one_axis = isinstance(batch_size, Sequence) and len(batch_size) == 1
    return torch.Size([whole("batch_size", batch_size[0] if one_axis else batch_size)])  # type: ignore[index]


def as_seed(seed: int | None) -> int:
    """`None` takes fresh entropy from the system."""
    return int(np.random.default_rng().integers(2**63)) if seed is None else whole("seed", seed, 0)


class Generator:
    """What both generators share: a seed, a batch size, and a set of named instances."""

    problem: ClassVar[str]

    def __init__(
        self,
        instance_type: str,
        set_of_instances: Iterable[str] | None,
        device: torch.device | str,
        batch_size: BatchSize,
        seed: int | None,
    ) -> None:
        self.instance_type, self.device = instance_type, device
        names = [set_of_instances] if isinstance(set_of_instances, str) else set_of_instances
        self.set_of_instances = set(names or ())
        self.batch_size = as_size(1 if batch_size is None else batch_size)
        self._loaded: dict[str, Instance] = {}
        self._set_seed(seed)

    def get_instance(self, instance_name: str, num_agents: int | None = None) -> InstanceDict:
        """The named instance, in every row of the batch."""
        columns = stack([self._named(instance_name, num_agents)], torch.device(self.device))
        return as_dict(str(instance_name), self._tiled(columns), self._rounding(instance_name))

    def _set_seed(self, seed: int | None) -> None:
        self.seed, self._draws = as_seed(seed), 0

    def _begin(
        self, sample_type: str | None, batch_size: BatchSize, n_augment: Any, seed: int | None
    ) -> Stream:
        """The numbers of the next draw, with a row for each distinct instance."""
        if seed is not None:
            self._set_seed(seed)
        if batch_size is not None:
            self.batch_size = as_size(batch_size)
        copies = whole("n_augment", n_augment) if sample_type == "augment" else 1
        if self.batch_size[0] % copies:
            raise InputError(f"n_augment {copies} does not divide batch_size {self.batch_size[0]}")
        rows = torch.arange(self.batch_size[0] // copies, device=self.device)
        self._draws += 1
        key = seed_keys([self.seed], rows.device).expand_as(rows)
        return Stream.of(key, rows, torch.full_like(rows, self._draws - 1))

    def _shuffled(self, stream: Stream) -> list[str]:
        names = sorted(self.set_of_instances, key=str)
        return [names[index] for index in stream.uniform("names", len(names))[0].argsort()]

    def _tiled(self, columns: Columns) -> Columns:
        rows = torch.arange(self.batch_size[0], device=self.device) % len(columns["x"])
        return {name: column[rows] for name, column in columns.items()}

    def _named(self, name: str, num_agents: int | None = None) -> Instance:
        if name not in self._loaded:
            instance, *more = self._load(name)
            if more:
                raise InputError(f"{name} is a set of instances; name one, such as {name}/0")
            self._loaded[name] = instance
        instance = self._loaded[name]
        if num_agents is None:
            return instance
        return instance.with_fleet(whole("num_agents", num_agents) * instance.num_depots)

    def _load(self, name: str) -> list[Instance]:
        return load(name, PROBLEMS[self.problem])

    def _rounding(self, name: str) -> str | None:
        return None

    def _refuse_options(self, options: dict[str, Any]) -> None:
        for key, value in options.items():
            if value is not None:
                raise InputError(f"{key} is for new random instances; a named one has its own")


class InstanceGenerator(Generator):
    """Draws new instances, or with `set_of_instances` members of the fixed sets."""

    def __init__(
        self,
        instance_type: str = "validation",
        set_of_instances: Iterable[str] | None = None,
        device: torch.device | str = "cpu",
        batch_size: BatchSize = None,
        seed: int | None = None,
    ) -> None:
        one_of("instance_type", instance_type, ("validation", "test"))
        super().__init__(instance_type, set_of_instances, device, batch_size, seed)

    @classmethod
    def get_list_of_benchmark_instances(cls) -> dict[str, dict[str, list[str]]]:
        """The names of the fixed instances, by size and then "validation" or "test"."""
        sets: dict[str, dict[str, list[str]]] = {}
        for name in FIXED_SETS:
            split, size = name.split("/")
            sets.setdefault(size, {})[split] = [f"{name}/{row}" for row in range(SET_SIZE)]
        return sets

    def sample_instance(
        self,
        num_agents: int | None = None,
        num_nodes: int | None = None,
        capacity: float | None = None,
        service_times: float | None = None,
        instance_name: str | None = None,
        sample_type: str = "random",
        batch_size: BatchSize = None,
        n_augment: int | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> InstanceDict:
        """A batch of instances. `options` are the problem's other generator options."""
        one_of("sample_type", sample_type, ("random", "augment", "saved"))
        stream = self._begin(sample_type, batch_size, n_augment, seed)
        options |= {"capacity": capacity, "service_times": service_times}
        if instance_name is not None or self.set_of_instances:
            self._refuse_options(options)
            names = self._shuffled(stream) if instance_name is None else [instance_name]
            columns = self._saved(names[: len(stream.key)], num_agents, num_nodes)
        elif sample_type == "saved":
            raise InputError('sample_type="saved" needs an instance_name or a set_of_instances')
        else:
            problem = PROBLEMS[self.problem]
            known = [key for key in problem.generator_options() if key in problem.options()]
            options |= {"num_agents": num_agents, "num_nodes": num_nodes}
            what = f"{self.problem} generator option"
            given = {one_of(what, k, known): v for k, v in options.items() if v is not None}
            columns = generate(problem.configured(given).generator, stream)
        return as_dict(instance_name or "random_instance", self._tiled(columns))

    def _saved(self, names: list[str], num_agents: int | None, num_nodes: int | None) -> Columns:
        """A batch has one size, so those unlike the first are left for another draw."""
        first, *_ = drawn = [self._named(name, num_agents) for name in names]
        if num_nodes not in (None, first.num_nodes):
            raise InputError(f"num_nodes is {num_nodes}, but {first.name} has {first.num_nodes}")
        size = first.num_nodes, first.num_vehicles
        alike = [one for one in drawn if (one.num_nodes, one.num_vehicles) == size]
        return stack(alike, torch.device(self.device))
