"""The observation builder: our features, and any that a subclass defines as methods."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from tensordict import TensorDict
from torch import Tensor

from orzoo.maenvs.parts import Part
from orzoo.maenvs.state import EnvironmentState
from orzoo.routing.observations.defaults import default_features
from orzoo.routing.observations.feature_list import Column, FeatureList, read_features
from orzoo.routing.observations.features import GROUPS, NORMS, Feature
from orzoo.routing.observations.observer import Observer
from orzoo.routing.problems import PROBLEMS
from orzoo.utils.errors import InputError

# For each group, the method that computes it, and how its features' methods begin.
_METHODS = {
    "nodes_static": ("compute_static_features", "get_feat_"),
    "nodes_dynamic": ("compute_dynamic_features", "get_feat_"),
    "agent": ("compute_agent_features", "get_feat_agent_"),
    "other_agents": ("compute_agents_features", "get_feat_agents_"),
    "all_agents": ("compute_all_agents_features", "get_feat_all_agents_"),
    "global": ("compute_global_features", "get_feat_global_"),
}


@dataclass(frozen=True)
class _Own(Feature):
    """A feature that is a subclass's method of the same name."""

    dim: int = 1


class Observations(Part):
    """Builds the observations that `feature_list` names. Changes to it count from the next reset.

    A subclass adds or replaces the feature `x` with a method `get_feat_x` (nodes, [B, N]),
    `get_feat_agent_x` ([B, 1]), `get_feat_agents_x` ([B, K]) or `get_feat_global_x` ([B, 1]).
    """

    problem: ClassVar[str]

    POSSIBLE_NODES_STATIC_FEATURES: ClassVar = list(GROUPS["nodes_static"][1])
    POSSIBLE_NODES_DYNAMIC_FEATURES: ClassVar = list(GROUPS["nodes_dynamic"][1])
    POSSIBLE_AGENT_FEATURES: ClassVar = list(GROUPS["agent"][1])
    POSSIBLE_OTHER_AGENTS_FEATURES: ClassVar = list(GROUPS["other_agents"][1])
    POSSIBLE_GLOBAL_FEATURES: ClassVar = list(GROUPS["global"][1])
    POSSIBLE_SELF_FEATURES: ClassVar = POSSIBLE_AGENT_FEATURES  # as its quickstart names these two
    POSSIBLE_AGENTS_FEATURES: ClassVar = POSSIBLE_OTHER_AGENTS_FEATURES

    def __init__(self, feature_list: dict[str, Any] | None = None) -> None:
        problem = PROBLEMS[self.problem]
        usual: dict[str, Any] = default_features(problem, problem.several_depots)
        usual["nodes_static"] = {
            column.label: {"feat": column.source, "norm": column.norm}
            for column in read_features(usual)["nodes_static"]
        }
        self.default_feature_list = usual
        self.feature_list = usual if feature_list is None else feature_list
        # Ported subclasses append to these. A feature needs only its method.
        self.possible_nodes_static_features = list(self.POSSIBLE_NODES_STATIC_FEATURES)
        self.possible_nodes_dynamic_features = list(self.POSSIBLE_NODES_DYNAMIC_FEATURES)
        self.possible_agent_features = list(self.POSSIBLE_AGENT_FEATURES)
        self.possible_agents_features = list(self.POSSIBLE_OTHER_AGENTS_FEATURES)
        self.possible_global_features = list(self.POSSIBLE_GLOBAL_FEATURES)

    def set_env(self, env: EnvironmentState) -> None:
        super().set_env(env)
        self._features = self._read()

    def get_observations(self, is_reset: bool = False) -> TensorDict:
        """Static features come at a reset only, unless customers are released over time."""
        static = is_reset or "release_time" in self.env._episode.columns
        seen = {
            GROUPS[group][0]: getattr(self, _METHODS[group][0])()
            for group in self._features
            if static or group != "nodes_static"
        }
        return TensorDict(seen, self.env.batch_size, self.env.device)

    def compute_static_features(self) -> Tensor:
        return self._group("nodes_static")

    def compute_dynamic_features(self) -> Tensor:
        return self._group("nodes_dynamic")

    def compute_agent_features(self) -> Tensor:
        return self._group("agent")

    def compute_agents_features(self) -> Tensor:
        return self._group("other_agents")

    def compute_all_agents_features(self) -> Tensor:
        return self._group("all_agents")

    def compute_global_features(self) -> Tensor:
        return self._group("global")

    def get_nodes_static_feat_dim(self) -> int:
        return self._width("nodes_static")

    def get_nodes_dynamic_feat_dim(self) -> int:
        return self._width("nodes_dynamic")

    def get_nodes_feat_dim(self) -> int:
        return self.get_nodes_static_feat_dim() + self.get_nodes_dynamic_feat_dim()

    def get_agent_feat_dim(self) -> int:
        return self._width("agent")

    def get_other_agents_feat_dim(self) -> int:
        return self._width("other_agents")

    def get_global_feat_dim(self) -> int:
        return self._width("global")

    def _width(self, group: str) -> int:
        return sum(getattr(column.source, "dim", 1) for column in self._read().get(group, ()))

    def _read(self) -> FeatureList:
        if not isinstance(self.feature_list, Mapping):
            return read_features(self.feature_list)
        marked = dict(self.feature_list)
        for group in marked.keys() & _METHODS:
            if isinstance(entries := marked[group], Mapping):
                marked[group] = {k: self._marked(group, v or k) for k, v in entries.items()}
            elif isinstance(entries, list | tuple):
                marked[group] = [self._marked(group, entry) for entry in entries]
        return read_features(marked)

    def _marked(self, group: str, entry: Any) -> Any:
        """An entry of the feature list, with the subclass's method in place of its name."""
        keys = dict(entry) if isinstance(entry, Mapping) else {"feat": entry}
        name, dim = f"{_METHODS[group][1]}{keys.get('feat')}", keys.pop("dim", 1)
        method = getattr(self, name, None)
        if method and getattr(method, "__func__", method) is not vars(Observations).get(name):
            keys["feat"] = _Own(name, method, dim=dim)
        return keys

    def _group(self, group: str) -> Tensor:
        columns = self._features[group]
        ours = tuple(column for column in columns if not isinstance(column.source, _Own))
        if len(ours) == len(columns):
            return self._observed(group, ours)
        rest = iter(self._observed(group, ours).split(1, -1) if ours else ())
        return torch.cat([next(rest) if c in ours else self._own(c) for c in columns], -1)

    def _observed(self, group: str, columns: tuple[Column, ...]) -> Tensor:
        episode = self.env._episode
        state, hides = episode.batch.state, "release_time" in episode.columns
        observer = Observer({group: columns}, self.env.force_visit, hides, padded=False)
        seen = observer.observe(episode.instances, state.rows, episode.agent, everything=True)
        return seen[GROUPS[group][0]].float().contiguous()

    def _own(self, column: Column) -> Tensor:
        """Normalised, and zero for retired vehicles and unreleased customers, as ours are."""
        context, group = self.env._episode.context(), column.group
        single = {"agent": context.me.active, "global": torch.ones_like(context.me.active)}
        shown = single.get(group, context.known if "nodes" in group else context.vehicle.active)
        values = getattr(self, column.feature.name)()
        wanted = shown.shape[: 1 if group in single else 2]
        if values.shape[: len(wanted)] != wanted:
            raise InputError(
                f"{column.feature.name} gave shape {list(values.shape)}, not {list(shown.shape)}"
            )
        values, shown = values.reshape(*shown.shape, -1).mT.float(), shown[:, None]
        values = NORMS[column.norm](values, shown) if column.norm else values
        values = torch.where(shown > 0, values, 0.0).mT
        return values[:, 0] if group in single else values


def _method(group: str, name: str) -> Callable[[Observations], Tensor]:
    def feature(self: Observations) -> Tensor:
        values = self._observed(group, (Column(name, group, name),))
        return values if values.ndim == 2 else values[..., 0]

    feature.__name__ = f"{_METHODS[group][1]}{name}"
    return feature


# So that an override can call `super()`, and a new feature can build on ours.
for _feature in (_method(group, name) for group in _METHODS for name in GROUPS[group][1]):
    setattr(Observations, _feature.__name__, _feature)
