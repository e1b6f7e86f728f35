"""MAEnvs4VRP's reset and step over TensorDict, around an `EpisodeBatch`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from tensordict import TensorDict
from torch import Tensor

from orzoo.maenvs.episode import EpisodeBatch
from orzoo.maenvs.generators import BatchSize, InstanceGenerator, as_seed, as_size
from orzoo.maenvs.instances import InstanceDict
from orzoo.maenvs.observations import Observations
from orzoo.maenvs.parts import AgentSelector, DenseReward, is_ours, refuse_dead_overrides
from orzoo.maenvs.published import BenchmarkInstanceGenerator
from orzoo.maenvs.solutions import broken_rules
from orzoo.maenvs.state import EnvironmentState
from orzoo.routing.composing import as_rules
from orzoo.routing.problems import PROBLEMS, Problem
from orzoo.routing.rules import Releases, Rule
from orzoo.routing.selectors import SELECTORS
from orzoo.utils.errors import InputError
from orzoo.utils.validate import check_bool, check_number, one_of

_FORMER_HOOKS = [f"_update_{n}" for n in ("feasibility", "state", "done", "cur_agent", "solution")]


class Environment(EnvironmentState):
    """A batch of episodes. `options` are those of the problem's rules, such as `late_weight`."""

    problem: ClassVar[str]

    def __init_subclass__(cls) -> None:
        refuse_dead_overrides(cls, _FORMER_HOOKS, ("step",), "pass a Rule in extra_rules")

    def __init__(
        self,
        instance_generator_object: InstanceGenerator | BenchmarkInstanceGenerator,
        obs_builder_object: Observations,
        agent_selector_object: AgentSelector,
        reward_evaluator: DenseReward,
        seed: int | None = None,
        device: torch.device | str | None = None,
        batch_size: BatchSize = None,
        *,
        extra_rules: Sequence[Rule] = (),
        **options: Any,
    ) -> None:
        problem = PROBLEMS[self.problem]
        elsewhere = (*problem.generator_options(), "unserved_weight", "wait")
        for key in options:
            one_of("rule option", key, [key for key in problem.options() if key not in elsewhere])
        problem = problem.configured(options)
        problem = replace(problem, rules=(*problem.rules, *as_rules(extra_rules)))
        self._problem = replace(problem, rules=tuple(map(_without_waiting, problem.rules)))
        self.env_name, self.env_nsteps = self.problem.lower(), 0
        self.inst_generator = generator = instance_generator_object
        self.obs_builder, self.agent_selector = obs_builder_object, agent_selector_object
        self.reward_evaluator = reward_evaluator
        self.device = generator.device = generator.device if device is None else device
        self.batch_size = as_size(generator.batch_size if batch_size is None else batch_size)
        generator.batch_size = self.batch_size
        self._set_seed(seed)
        self._introduce()

    def reset(
        self,
        num_agents: int | None = None,
        num_nodes: int | None = None,
        capacity: float | None = None,
        service_times: float | None = None,
        instance_name: str | None = None,
        sample_type: str | None = "random",
        instance_dict: InstanceDict | None = None,
        force_visit: bool = False,
        batch_size: BatchSize = None,
        n_augment: int | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> TensorDict:
        """Begin episodes on `instance_dict`, or on what the generator makes of the arguments."""
        if seed is not None:
            self._set_seed(seed)
        instance = instance_dict
        if instance is None:
            known = self._problem.generator_options()
            some = {"capacity": capacity, "service_times": service_times}
            options |= {
                key: value for key, value in some.items() if key in known or value is not None
            }
            instance = self.inst_generator.sample_instance(
                num_agents=num_agents,
                num_nodes=num_nodes,
                instance_name=instance_name,
                sample_type=sample_type,  # type: ignore[arg-type]
                batch_size=self.batch_size if batch_size is None else as_size(batch_size),
                n_augment=n_augment,
                seed=seed,
                **options,
            )
        elif options:
            raise InputError(f"{next(iter(options))} is for the generator, not for instance_dict")
        self._begin(instance, check_bool("force_visit", force_visit), instance_dict is None)
        self._introduce()
        self._select()
        nothing = torch.zeros(self.batch_size, device=self.device)
        td = TensorDict(
            {"reward": nothing, "penalty": nothing.clone()}, self.batch_size, self.device
        )
        observations = self.observe(is_reset=True)
        self._first = observations.select("node_static_obs", strict=False)
        return self._report(td, observations)

    def step(self, td: TensorDict) -> TensorDict:
        """Play `td["action"]`, choose the next vehicle and observe. Updates `td` and returns it."""
        episode = self._episode
        if "action" not in td:
            raise InputError('set td["action"], or call sample_action(td), before step')
        action = episode.step(td["action"])
        self._stale = True
        td["reward"], td["penalty"] = self.reward_evaluator.get_reward(action)
        self._select()
        observations = self._first.copy().update(self.observe())
        self.env_nsteps += 1
        td["is_last_step"] = episode.is_last_step.clone()
        return self._report(td, observations)

    def sample_action(self, td: TensorDict) -> TensorDict:
        """Write a uniformly random legal `td["action"]`, int64 [B, 1]."""
        td["action"] = self._episode.batch.sample_action()[:, None]
        return td

    def observe(self, is_reset: bool = False) -> TensorDict:
        """The builder's observations, with `action_mask` and `agents_mask`."""
        batch = self._episode.batch
        observations = self.obs_builder.get_observations(is_reset=is_reset)
        observations["action_mask"] = batch.last.action_mask.clone()
        observations["agents_mask"] = batch.state.active > 0
        return observations

    def check_solution_validity(self) -> None:
        """Raise if the checker finds a broken rule in `td_state`. Unserved customers break none."""
        for problem in broken_rules(self):
            raise AssertionError(problem)

    def _set_seed(self, seed: int | None) -> None:
        """Without a seed the generator keeps its own."""
        self.seed, self._resets = as_seed(seed), 0
        if seed is not None:
            self.inst_generator._set_seed(seed)

    def _begin(self, instance: InstanceDict, force_visit: bool, generated: bool) -> None:
        problem = self._priced()
        episode = EpisodeBatch(
            self.problem,
            problem,
            instance,
            SELECTORS[getattr(self.agent_selector, "_selector", "sequential")],
            reward=getattr(self.reward_evaluator, "_reward", "dense"),
            force_visit=force_visit,
            device=self.device,
            seed=self.seed + (self._resets << 128),  # far from any other seed's episodes
        )
        # Rows from our own generators are valid and alike, so the first speaks for all.
        if not (generated and is_ours(type(self.inst_generator))):
            for row in range(1, len(episode.data)):
                episode.vet(self.problem, problem, row)
        self._playing, self._td_state, self._stale = episode, None, True
        self._resets, self.env_nsteps, self.force_visit = self._resets + 1, 0, force_visit
        self.batch_size, self.n_digits = episode.data.batch_size, instance.get("n_digits")
        self.num_nodes = episode.data["coords"].shape[1]
        self.num_agents = episode.columns["vehicle_depot"].shape[1]
        self.num_depots = int(episode.columns["num_depots"][0])

    def _priced(self) -> Problem:
        """The problem, with the reward's price for unserved customers."""
        price = getattr(self.reward_evaluator, "pending_penalty", None)
        if price is None:
            return self._problem
        weight = -check_number("pending_penalty", price, -1e9, 0.0)
        return self._problem.configured({"unserved_weight": weight})

    def _introduce(self) -> None:
        for part in (self.agent_selector, self.obs_builder, self.reward_evaluator):
            part.set_env(self)

    def _select(self) -> None:
        mover = self._episode.agent
        self._episode.hand_over(self.agent_selector._next_agent())
        self._stale = self._stale or not torch.equal(mover, self._episode.agent)

    def _report(self, td: TensorDict, observations: TensorDict) -> TensorDict:
        agent, now = self._episode.agent, self._episode.batch.state
        shown: dict[str, Tensor] = {
            "agent_step": now.stops.gather(1, agent).int(),
            "cur_agent_idx": agent.clone(),
            "cur_node_idx": now.at.gather(1, agent),
            "done": now.done.clone(),
        }
        return td.update(shown).set("observations", observations)


def _without_waiting(rule: Rule) -> Rule:
    """In MAEnvs4VRP a vehicle with nothing to do can only retire."""
    return replace(rule, wait=False) if isinstance(rule, Releases) else rule
