"""Graph colouring as a `Game`: its rules, its observations and its source of graphs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orzoo.coloring.instance import Graph
from orzoo.coloring.rules import ByTurns, Together, neighbors, standing
from orzoo.coloring.sources import Given, Source, stacked
from orzoo.coloring.viewer import Scene
from orzoo.core.game import Field, Outcome, Spec, Turn
from orzoo.core.random import Stream
from orzoo.core.tensors import Instances, Tensors, positions
from orzoo.utils.errors import InputError

NAME = "GraphColoring"
VIEWS = ("global", "local")


class ColoringGame:
    def __init__(
        self,
        source: Source,
        device: torch.device,
        *,
        simultaneous: bool,
        order: str,
        view: str,
        viewer: Callable[[Scene], Any],
    ) -> None:
        self.source, self.view, self.viewer = source, view, viewer
        self.rules = (Together if simultaneous else ByTurns)(order)
        size = source.num_nodes
        if isinstance(source, Given):
            self._table = self._prepared(*stacked(source.origins, size, device))
        last = max(size - 1, 1)  # Gymnasium warns of a range of one value
        colors, node = Field((size,), -1, last, torch.int32), Field((), 0, last, torch.int32)
        flags = Field((size,), dtype=torch.bool)
        fields = {
            "global": {
                "adj_matrix": Field((size, size), dtype=torch.bool, constant=True),
                "colors": colors,
                "current_node_index": node,
            },
            "local": {
                "node_index": node,
                "neighbors": flags,
                "neighbor_colors": colors,
                "colors_in_use": flags,
            },
        }
        self.spec = Spec(
            NAME,
            tuple(f"node_{number}" for number in range(size)),
            size,
            simultaneous,
            fields[view],
            Field((size * size + 2 * size,), -1, last),
            max_cycles=size,
            illegal_penalty=1.0,
            forfeit_penalty=0.0,  # `close` already brings the return to -n
            dtype=torch.float32,
            objective="num_colors",
            shortfall="uncolored",
            info=("num_colors", "valid"),
            user_generators=() if isinstance(source, Given) else source.user_code,
            tapes=size <= 1000,  # above that there is little to gain, and noting takes memory
            render_fps=min(60, max(2, size / 5)),
        )

    def _prepared(self, adj_matrix: Tensor, num_nodes: Tensor) -> Tensors:
        table = Tensors(adj_matrix=adj_matrix, num_nodes=num_nodes)
        if self.rules.order == "index":
            return table
        return table.replace(standing=standing(adj_matrix))

    def generate(self, stream: Stream) -> Instances:
        if isinstance(self.source, Given):
            return Instances(self._table, self.source.index(stream))
        return Instances(self._prepared(*self.source(stream)), positions(stream.key))

    def reset(self, instances: Instances, stream: Stream) -> Tensors:
        return self.rules.reset(instances)

    def acting(self, state: Tensors) -> Tensor:
        return self.rules.acting(state)

    def action_mask(self, instances: Instances, state: Tensors) -> Tensor:
        return state.free

    def observe(
        self, instances: Instances, state: Tensors, agent: Tensor | None = None
    ) -> dict[str, Tensor]:
        colors, used = state.colors.clamp(min=-1), state.used
        info = {"num_colors": state.count[:, 0].long(), "valid": self.done(state)}
        if self.spec.simultaneous:
            colors, used = colors[:, None], used[:, None]
            node = positions(colors).expand_as(state.colors)
        else:
            agent = state.node if agent is None or self.view == "global" else agent
            node = agent[:, 0]
        if self.view == "global":
            return {"colors": colors.int(), "current_node_index": node.int(), **info}
        around = instances.adj_matrix if agent is None else neighbors(instances, agent)
        return {
            "node_index": node.int(),
            "neighbors": around,
            "neighbor_colors": ((colors + 1) * around - 1).int(),
            "colors_in_use": used,
            **info,
        }

    def step(self, instances: Instances, state: Tensors, turn: Turn) -> Outcome:
        return self.rules.step(instances, state, turn)

    def done(self, state: Tensors) -> Tensor:
        return state.left[:, 0] == 0

    def finalize(self, instances: Instances, state: Tensors) -> Outcome:
        return self.rules.finalize(instances, state)

    def metrics(self, instances: Instances, state: Tensors) -> dict[str, Tensor]:
        return {
            "num_colors": state.count[:, 0].long(),
            "valid": self.done(state),
            "uncolored": state.left[:, 0].long(),
        }

    def global_state(self, instances: Instances, state: Tensors) -> Tensor:
        """The adjacency matrix, the colours, and who acts."""
        colors = state.colors.clamp(min=-1)
        return torch.cat([instances.adj_matrix.flatten(1), colors, state.deciding], 1)

    def instance(self, instances: Instances, state: Tensors) -> Graph:
        row = int(instances.index)
        if isinstance(self.source, Given):
            return self.source.origins[row]
        size = int(instances.num_nodes)
        return Graph(instances.table.adj_matrix[row, :size, :size])

    def solution(self, instances: Instances, state: Tensors) -> list[int]:
        return state.colors[0, : int(instances.num_nodes)].long().tolist()

    def render(self, instances: Instances, state: Tensors) -> np.ndarray:
        acting = state.deciding[0].nonzero()[:, 0].tolist()
        scene = Scene(self.instance(instances, state), self.solution(instances, state), acting)
        frame = self.viewer(scene)
        if not isinstance(frame, np.ndarray) or (frame.dtype, frame.shape[2:]) != (np.uint8, (3,)):
            raise InputError("the viewer must return a uint8 array of shape [height, width, 3]")
        return frame
