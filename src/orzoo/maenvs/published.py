"""The literature's instances, under MAEnvs4VRP's names for their families."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import torch

from orzoo import benchmarks
from orzoo.maenvs.generators import BatchSize, Generator
from orzoo.maenvs.instances import (
    InstanceDict,
    as_columns,
    data_of,
    instance_in,
    rounding_of,
)
from orzoo.routing.instance import Instance
from orzoo.routing.sources import Given
from orzoo.utils.errors import InputError
from orzoo.utils.validate import check_int, one_of


class _Family(NamedTuple):
    catalogue: str
    rounding: str | None = None  # where it is not the catalogue's
    prefixes: tuple[str, ...] = ("",)
    upper: bool = False


_PLAIN = {"X": _Family("cvrplib_x")}
_TIMED = {"Solomon": _Family("solomon"), "Homberger": _Family("homberger", "trunc1", upper=True)}
_MULTI_TASK = {**_PLAIN, **_TIMED, "VRPB": _Family("vrpb")}
_FAMILIES: dict[str, dict[str, _Family]] = {
    **dict.fromkeys(("CVRP", "HCVRP"), _PLAIN),
    **dict.fromkeys(("CVRPTW", "CVRPSTW", "SDVRPTW", "DVRPTW", "DSVRPTW"), _TIMED),
    **dict.fromkeys(("MTVRP", "MTDVRP", "GMTVRP", "GMTDVRP"), _MULTI_TASK),
    "PDPTW": {"Li&Lim": _Family("lilim")},
    "MDVRPTW": {"Vidal": _Family("vidal"), "Cordeau": _Family("cordeau")},
    "TOP": {"Chao": _Family("top")},
    "TOPTW": {
        "Solomon": _Family("toptw", "trunc1", ("c", "r")),
        "Cordeau": _Family("toptw", "trunc2", ("pr",)),
    },
    "PCVRP": {},
    "PCVRPTW": {"PyVRP": _Family("pcvrptw")},
}


class BenchmarkInstanceGenerator(Generator):
    """Published instances and parts of them. A name is one of `instance_type`, or a file's path.

    The defaults are the problem's first family and all its instances, fetched on first use.
    """

    def __init__(
        self,
        instance_type: str | None = None,
        set_of_instances: Iterable[str] | None = None,
        device: torch.device | str = "cpu",
        batch_size: BatchSize = None,
        seed: int | None = None,
    ) -> None:
        listed = self.get_list_of_benchmark_instances()
        if instance_type is None or not listed:
            instance_type = next(iter(listed), "")
        else:
            one_of("instance_type", instance_type, listed)
        names = listed.get(instance_type) if set_of_instances is None else set_of_instances
        super().__init__(instance_type, names, device, batch_size, seed)
        if not self.set_of_instances:
            raise InputError("set_of_instances needs a benchmark's name or a file's path")

    @classmethod
    def get_list_of_benchmark_instances(cls) -> dict[str, list[str]]:
        """The names of the instances, by `instance_type`."""
        listed = {}
        for label, family in _FAMILIES[cls.problem].items():
            names = [name.partition("/")[2] for name in benchmarks.names(family.catalogue)]
            names = [name for name in names if name.startswith(family.prefixes)]
            listed[label] = [name.upper() for name in names] if family.upper else names
        return listed

    def sample_instance(
        self,
        num_agents: int | None = None,
        num_nodes: int | None = None,
        capacity: float | None = None,
        service_times: float | None = None,
        instance_name: str | None = None,
        sample_type: str | None = "random",
        batch_size: BatchSize = None,
        n_augment: int | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> InstanceDict:
        """One instance, cut to at most `num_nodes`: random customers in each row, or the first."""
        one_of("sample_type", sample_type, ("random", "augment", "saved", None))
        self._refuse_options(options | {"capacity": capacity, "service_times": service_times})
        distinct = self._begin(sample_type, batch_size, n_augment, seed)
        name = self._shuffled()[0] if instance_name is None else instance_name
        full = self.get_instance(name, num_agents)
        columns = as_columns(data_of(full)[:1], full["num_agents"])
        instance = instance_in(columns, 0, name=full["name"], rounding=rounding_of(full))
        if num_nodes is not None:
            num_nodes = min(check_int("num_nodes", num_nodes), instance.num_nodes)
        subset = "random" if sample_type in ("random", "augment") else "first"
        source = Given([instance], torch.device(self.device), False, num_nodes, subset)
        columns = source.sample if source.fixed else source.generate(self._stream(distinct))
        return self._filled(f"{instance.name}_samp", columns, instance.rounding)

    def _load(self, name: str) -> list[Instance]:
        family = _FAMILIES[self.problem].get(self.instance_type)
        if family is None or "/" in str(name) or Path(name).is_file():
            return super()._load(name)
        found = super()._load(f"{family.catalogue}/{name}")
        return [one.replace(rounding=family.rounding or one.rounding) for one in found]
