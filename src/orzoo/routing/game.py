"""A routing problem as a `Game`: its engine, its observer and its source of instances."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orzoo.core.game import Field, Outcome, Spec, Turn
from orzoo.core.random import Stream
from orzoo.core.tensors import Instances, Tensors, positions
from orzoo.routing.engine import Engine
from orzoo.routing.feature_list import FeatureList
from orzoo.routing.features import Sight
from orzoo.routing.instance import VEHICLE_FIELDS, Instance
from orzoo.routing.move import Move, Side, distance, node_of
from orzoo.routing.observer import Observer
from orzoo.routing.problems import Problem
from orzoo.routing.selectors import Selector
from orzoo.routing.sources import Given, Source
from orzoo.routing.table import Columns, instance_at, prepare

# The column that stands for a field of `Instance`, where their names differ.
_FIELD_OF = {"opens": "time_window", "given_speeds": "speed_factor"}


class RoutingGame:
    def __init__(
        self,
        name: str,
        problem: Problem,
        source: Source,
        features: FeatureList,
        selector: Selector,
        *,
        simultaneous: bool = False,
        force_visit: bool = False,
        rounding: str = "exact",
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.problem, self.source, self.rounding = problem, source, rounding
        self.terms = problem.terms()
        plain = source.sample
        # Published solutions meet deadlines exactly, which float32 cannot be trusted to see.
        self._precision = torch.float64 if source.origins or rounding != "exact" else dtype
        ends = plain.get("end_depot", plain["vehicle_depot"])
        self._one_end = bool((ends == ends[:, :1]).all())
        fleet = [plain[name] for name in VEHICLE_FIELDS if name in plain]
        full = plain["num_vehicles"] == ends.shape[1]
        self.fleet_alike = all((one == one[:, :1]).all() for one in fleet)  # padding aside
        self._alike = bool(full.all()) and self.fleet_alike

        present = {_FIELD_OF.get(column, column) for column in plain}
        rules = tuple(rule for rule in problem.rules if rule.applies(present))
        padded = bool((plain["num_nodes"] < plain["x"].shape[1]).any())
        self.observer = Observer(features, force_visit, "release_time" in plain, padded)
        counts = self.observer.needs_counts
        self.engine = Engine(rules, problem.objective, selector, simultaneous, force_visit, counts)

        self._table = self._prepared(plain)
        self.spec = self._describe(name, dtype)

    def _prepared(self, plain: Columns) -> Tensors:
        table = prepare(plain, self._precision, self.rounding, self._one_end, self._alike)
        return self.observer.constants(table)

    def _describe(self, name: str, dtype: torch.dtype) -> Spec:
        table, engine, source = self._table, self.engine, self.source
        nodes, vehicles = table.x.shape[1], table.end.shape[1]
        widest = self._prepared(source.whole) if isinstance(source, Given) else table
        fields = self.observer.fields(widest, nodes, self.terms.hard_horizon, dtype)
        parts = [Field((nodes,)), *fields.values()]
        low, high = (
            np.concatenate([np.broadcast_to(getattr(f, end), f.shape).ravel() for f in parts])
            for end in ("low", "high")
        )
        moves = engine.most_moves(nodes, vehicles)
        return Spec(
            name,
            ("dispatcher",) if engine.joint else tuple(f"vehicle_{k}" for k in range(vehicles)),
            nodes * vehicles if engine.joint else nodes,
            engine.simultaneous,
            fields,
            Field(low.shape, low, high),
            max_cycles=moves if engine.joint else moves - vehicles,
            illegal_penalty=self._typical_step(),
            dtype=dtype,
            sizes=(nodes, vehicles, moves),
            objective="objective",
            maximize=self.terms.objective == "prize",
            shortfall=None if self.terms.optional_customers else "unserved",
            tapes=self._all_our_own(),
            about={"rounding": self.rounding},
        )

    def _all_our_own(self) -> bool:
        """A user's rule, selector or feature runs as written, and can be stepped through."""
        columns = (column for group in self.observer.features.values() for column in group)
        pieces = (*self.engine.rules, self.engine.objective, self.engine.selector)
        ours = all(
            getattr(piece, "__module__", "").startswith("orzoo.routing.") for piece in pieces
        )
        return ours and all(isinstance(column.source, str) for column in columns)

    def _typical_step(self) -> float:
        table, objective = self._table, self.problem.objective
        everything = Instances(table, positions(table.slack[:, 0]))
        move = Move.of(everything, Tensors())
        depot = Side("node", everything, Tensors(), table.vehicle_depot[:, :1])
        step = distance(move.instance, node_of(depot), node_of(move.node)) * objective.travel_weight
        if "distance_cost" in table:
            step = step * table.distance_cost.mean()
        if objective.kind == "prize":
            step = move.node.prize
        return float(f"{(step * table.customer).sum() / table.customer.sum():.2g}") or 1.0

    def draw(self, stream: Stream) -> Instances:
        if self.source.fixed:
            return Instances(self._table, self.source.index(stream))
        return Instances(self._prepared(self.source.draw(stream)), positions(stream.key))

    def reset(self, instances: Instances, stream: Stream) -> Tensors:
        return self.engine.reset(instances, stream)

    def acting(self, state: Tensors) -> Tensor:
        return self.engine.acting(state)

    def action_mask(self, instances: Instances, state: Tensors) -> Tensor:
        return self.engine.action_mask(instances, state)

    def observe(
        self, instances: Instances, state: Tensors, agent: Tensor | None = None
    ) -> dict[str, Tensor]:
        if self.engine.simultaneous:
            return self.observer.observe(instances, state, None)
        own = agent is None or self.engine.joint
        return self.observer.observe(instances, state, state.who if own else agent)

    def step(self, instances: Instances, state: Tensors, turn: Turn) -> Outcome:
        return self.engine.step(instances, state, turn)

    def done(self, state: Tensors) -> Tensor:
        return self.engine.done(state)

    def close(self, instances: Instances, state: Tensors) -> Outcome:
        return self.engine.close(instances, state)

    def metrics(self, instances: Instances, state: Tensors) -> dict[str, Tensor]:
        move = Move.of(instances, state)
        unserved = self.engine.unserved(move.node)
        return {
            "objective": self.problem.objective.value(move.vehicle, move.node, unserved),
            "distance": state.length.sum(1),
            "longest_route": state.length.amax(1),
            "vehicles": state.stops.count_nonzero(1),
            "unserved": unserved.count_nonzero(1),
        }

    def overview(self, instances: Instances, state: Tensors) -> Tensor:
        """Who is still to be served, then all that the next vehicle sees."""
        seen = self.observer.observe(instances, state, state.who, everything=True)
        parts = [state.pending * self._known(instances, state), *map(seen.get, self.spec.fields)]
        return torch.cat([part.flatten(1).float() for part in parts], 1)  # type: ignore[union-attr]

    def instance(self, instances: Instances, state: Tensors) -> Instance:
        row = int(instances.index)
        known: dict[str, Any] = {"name": self.spec.name, "rounding": self.rounding}
        if self.source.origins:
            origin = self.source.origins[int(instances.origin)]
            if origin.num_nodes == int(instances.num_nodes) and "speed_factor" not in state:
                return origin
            known |= {"name": origin.name, "unlimited_fleet": origin.unlimited_fleet}
        if "speed_factor" in state:
            known["speed_factor"] = state.speed_factor[0].tolist()
        return instance_at(instances.table, row, **known)

    def moves(self, state: Tensors) -> Iterator[tuple[int, int]]:
        """The vehicle and the action of each move of a one-row state, in order."""
        for entry in state.log[0, : int(state.moves)].tolist():
            yield divmod(entry, state.pending.shape[1])

    def solution(self, instances: Instances, state: Tensors) -> list[list[int]]:
        homes = instances.vehicle_depot[0].tolist()
        routes: list[list[int]] = [[] for _ in range(int(instances.num_vehicles))]
        for vehicle, node in self.moves(state):
            routes[vehicle].append(node)
        for route, home in zip(routes, homes, strict=False):
            while route and route[-1] == home:
                route.pop()
        return routes

    def render(self, instances: Instances, state: Tensors) -> np.ndarray:
        from orzoo.routing.view import Scene, draw

        instance = self.instance(instances, state)
        homes, ends = instances.vehicle_depot[0].tolist(), instances.end[0].tolist()
        paths = [[home] for home in homes[: instance.num_vehicles]]
        for vehicle, node in self.moves(state):
            if node != homes[vehicle]:
                paths[vehicle].append(node)
            elif len(paths[vehicle]) > 1 and paths[vehicle][-1] != ends[vehicle]:
                paths[vehicle].append(ends[vehicle])

        def nodes(values: Tensor) -> list[Any]:
            return values[0, : instance.num_nodes].tolist()

        def fleet(values: Tensor) -> list[Any]:
            return values[0, : instance.num_vehicles].tolist()

        acting = state.able[0].nonzero()[:, 0].tolist()
        named = instance.name != self.spec.name
        scene = Scene(
            instance,
            f"{self.spec.name}: {instance.name}" if named else self.spec.name,
            paths,
            served=nodes(instances.customer > state.pending),
            hidden=nodes((self._known(instances, state) < state.pending) & bool(acting)),
            active=fleet(state.active > 0),
            acting=acting if self.engine.simultaneous or not acting else [int(state.who)],
            clock=fleet(state.clock),
            load=fleet(state.load) if "load" in state else None,
            distance=float(state.length.sum()),
        )
        return draw(scene)

    def _known(self, instances: Instances, state: Tensors) -> Tensor:
        move = Move.of(instances, state, state.who)
        return Sight(move, move.vehicle).known
