"""What all faces have in common."""

import re
from typing import Any

import numpy as np
from gymnasium import spaces

from orzoo.adapters.arrays import Observations, array, box
from orzoo.catalog import FAMILY_OF, make_batch, name_of
from orzoo.core.batch import RENDER_MODES, Step
from orzoo.core.errors import InputError
from orzoo.core.layout import Layout

METADATA: dict[str, Any] = {"render_modes": list(RENDER_MODES), "render_fps": 10}


class Face:
    """`batch` is the tensor environment underneath; `layout` names the parts of a flat vector."""

    metadata: dict[str, Any]
    render_mode: str | None

    def _open(
        self,
        env_id: str,
        size: int,
        options: dict[str, Any],
        *,
        joint: bool,
        autoreset: Any = False,
    ) -> None:
        """`joint`: one policy acts for all the agents of a simultaneous game."""
        for key, instead in (("batch_size", "num_envs"), ("autoreset", "autoreset_mode")):
            if options.pop(key, False):
                raise InputError(f"{key} is for orzoo.make_batch; gym.make_vec takes {instead}")
        kind = options.pop("observation", "flat")
        self.batch = make_batch(env_id, size, autoreset=autoreset, **options)
        spec = self.batch.spec
        self.layout = Layout(spec, joint and spec.simultaneous)
        self._observations = Observations(self.layout, kind)
        self.render_mode = self.batch.render_mode
        self.metadata = {**self.metadata, "render_fps": spec.render_fps}

    @property
    def max_cycles(self) -> int:
        """How many decisions each agent may make."""
        return self.batch.max_cycles

    @max_cycles.setter
    def max_cycles(self, value: int) -> None:
        self.batch.max_cycles = value

    @property
    def illegal_penalty(self) -> float:
        """What an illegal action costs."""
        return self.batch.illegal_penalty

    @illegal_penalty.setter
    def illegal_penalty(self, value: float) -> None:
        self.batch.illegal_penalty = value

    def unflatten(self, observation: Any) -> dict[str, Any]:
        """The named fields of flat observations, as views."""
        return self.layout.unflatten(observation)

    def _shown(self, step: Step) -> Step:
        if self.render_mode == "human":
            self.batch.render()
        return step

    def _team_action_space(self) -> spaces.Space:
        spec = self.batch.spec
        if spec.simultaneous:
            return spaces.MultiDiscrete([spec.num_actions] * len(spec.agents))
        return spaces.Discrete(spec.num_actions)

    def _team_info(self, step: Step) -> dict[str, np.ndarray]:
        """[B, ...] each. The keys are the same at every step."""
        info = {"action_mask": array(step.action_mask, np.int8), "agent": array(step.agent)}
        return info | {name: array(value) for name, value in step.info.items()}


class LoneFace(Face):
    """One episode at a time."""

    def metrics(self) -> dict[str, Any]:
        """The episode's results so far."""
        return self.batch.results()[0]

    def solution(self) -> Any:
        """What has been decided so far, as plain lists."""
        return self.batch.solution(0)

    def instance(self) -> Any:
        """The instance being played."""
        return self.batch.instance(0)

    def render(self) -> Any:
        return None if self.render_mode is None else self.batch.render()

    def close(self) -> None:
        self.batch.close()

    def _play(self, action: Any) -> Step:
        return self._shown(self.batch.step(np.asarray(action)[None]))


class AgentsFace(LoneFace):
    """What PettingZoo's two faces share."""

    def __init__(self, env_id: str, **options: Any) -> None:
        self.metadata = {**METADATA, "is_parallelizable": False}
        defaults = getattr(FAMILY_OF[name_of(env_id)], "agent_defaults", {})
        self._open(env_id, 1, {**defaults, **options}, joint=False)
        spec = self.batch.spec
        self.metadata["name"] = re.sub("(?<=[a-z])(?=[A-Z])", "_", spec.name).lower() + "_v0"
        self.possible_agents = list(spec.agents)
        self.agents: list[str] = []
        self._number = {agent: number for number, agent in enumerate(spec.agents)}
        self.observation_spaces = dict.fromkeys(spec.agents, self._observations.space())
        self.action_spaces: dict[str, spaces.Space] = {
            agent: spaces.Discrete(spec.num_actions) for agent in spec.agents
        }
        self.state_space = box(spec.overview)

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def state(self) -> np.ndarray:
        """The whole state as one vector, for a central critic."""
        state = self.batch.state
        overview = self.batch.game.overview(state.instances, state.rows)
        return array(overview[0], self.state_space.dtype)

    def _acting(self, step: Step) -> list[int]:
        if step.done:
            return []
        if self.batch.spec.simultaneous:
            return step.agent[0].nonzero()[:, 0].tolist()
        return [int(step.agent)]

    def _view(self, agent: int) -> dict[str, Any]:
        """One agent's named tensors."""
        step = self.batch.last
        if self.batch.spec.simultaneous:
            return {name: value[0, agent] for name, value in step.observation.items()}
        seen = step.observation if agent == int(step.agent) else self.batch.observe(agent)
        return {name: value[0] for name, value in seen.items()}

    def _infos(self, step: Step, mover: int | None = None) -> dict[str, dict[str, Any]]:
        """`mover` has just acted, in a game by turns."""
        spec, size = self.batch.spec, len(self._number)
        if spec.simultaneous:
            masks = array(step.action_mask[0], np.int8)
            flags = {name: step.info[name][0].tolist() for name in ("illegal_action", "conflict")}
        else:
            masks = np.zeros((size, spec.num_actions), np.int8)
            masks[:, 0] = 1
            masks[int(step.agent)] = step.action_mask[0].cpu().numpy()
            illegal = mover if step.info["illegal_action"] else None
            flags = {"illegal_action": [agent == illegal for agent in range(size)]}
        flags |= {name: step.info[name].tolist() * size for name in spec.info}
        return {
            agent: {"action_mask": masks[k], **{name: flag[k] for name, flag in flags.items()}}
            for agent, k in self._number.items()
        }

    def _rewards(self, step: Step) -> dict[str, float]:
        return dict(zip(self._number, step.agent_rewards[0].tolist(), strict=True))

    def _whole(self, agent: str, action: Any) -> int:
        """Refuses a bad action now, since it may be played only later."""
        value, size = np.asarray(action), self.batch.spec.num_actions
        if value.size != 1 or value.dtype.kind not in "iu":
            raise InputError(f"an action is a whole number, but {agent} gave {action!r}")
        if not 0 <= value.item() < size:
            raise InputError(
                f"action {action} of {agent} is out of range: actions are 0 to {size - 1}"
            )
        return value.item()
