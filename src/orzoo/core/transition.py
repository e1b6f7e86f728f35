"""One step of any game under the runner's rules. This is the function that gets compiled."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from orzoo.core.game import Game, Turn
from orzoo.core.state import GameState
from orzoo.core.tensors import Instances, Tensors, as_bool, chosen, maybe, positions

Kernel = Callable[[Instances, Tensors, Tensors], tuple[Tensors, Tensors]]


@dataclass(frozen=True)
class Transition:
    game: Game
    terminate_on_illegal: bool
    sparse: bool

    @property
    def pays_cut(self) -> bool:
        """Whether an episode that is cut short is paid in full there.

        It is then `terminated` as well as `truncated`, or a learner would add the rest again.
        """
        return self.game.spec.charges_cut or self.sparse

    def begin(self, instances: Instances, state: Tensors) -> Tensors:
        """Add the runner's fields to a game's first state."""
        assert not any(name in state for name in GameState.declared), "a game uses a reserved name"
        nobody = torch.zeros_like(self.game.acting(state), dtype=torch.float32)
        no = nobody.any(1)
        state = state.replace(
            instance=instances.index, deciding=nobody, decisions=nobody, terminated=no, done=no
        )
        if self.sparse:
            owed = nobody.to(self.game.spec.dtype)
            state = state.replace(owed=owed, owed_penalty=owed.sum(1))
        return state.map(Tensor.contiguous)

    def __call__(
        self, instances: Instances, state: Tensors, inputs: Tensors
    ) -> tuple[Tensors, Tensors]:
        """`inputs` holds `action` [B, 1 or A], `max_cycles` and `illegal_penalty` (no axes)."""
        return self.settle(instances, *self.play(instances, state, inputs))

    def play(
        self, instances: Instances, state: Tensors, inputs: Tensors
    ) -> tuple[Tensors, Tensors]:
        """All of a step but what the end of an episode adds."""
        game = self.game
        mask = game.action_mask(instances, state)
        if game.spec.simultaneous:
            legal = mask.gather(2, inputs.action[..., None]).squeeze(2)
        else:
            legal = mask.gather(1, inputs.action)
        plays = state.deciding * legal
        minus_illegal = plays - state.deciding
        decisions = state.decisions + state.deciding
        spent = decisions * state.deciding >= inputs.max_cycles
        outcome = game.step(instances, state, Turn(inputs.action, plays.bool(), spent))
        after, penalty = outcome.state, minus_illegal * inputs.illegal_penalty
        reward = outcome.reward + penalty
        if outcome.penalty is not None:
            penalty = penalty + outcome.penalty

        terminated, deciding = game.done(after), game.acting(after).float()
        anyone_illegal = minus_illegal.sum(1).bool()
        if self.terminate_on_illegal:
            terminated = terminated | state.terminated | anyone_illegal
            deciding = deciding * ~terminated[:, None]
        goes_on = deciding.sum(1, keepdim=True)
        done = goes_on.logical_not().squeeze(1)
        mask = game.action_mask(instances, after)
        outputs = {"truncated": done ^ terminated, "ending": done ^ state.done}
        outputs |= {"terminated": done if self.pays_cut else terminated, "done": done}
        if game.spec.simultaneous:
            outputs["mask"] = _or_first(mask, deciding[..., None])
            outputs["illegal_action"] = minus_illegal.bool()
            outputs["conflict"] = (
                minus_illegal > 0 if outcome.conflict is None else outcome.conflict
            )
        else:
            outputs["mask"] = _or_first(mask, goes_on)
            outputs["illegal_action"], outputs["agent"] = anyone_illegal, chosen(deciding)

        reward, penalty = reward.to(game.spec.dtype), penalty.sum(1).to(game.spec.dtype)
        if self.sparse:
            after = after.replace(
                owed=state.owed + reward, owed_penalty=state.owed_penalty + penalty
            )
            reward, penalty = torch.zeros_like(reward), torch.zeros_like(penalty)
        after = after.replace(
            deciding=deciding, decisions=decisions, terminated=terminated, done=done
        )
        outputs |= {"reward": reward.sum(1), "agent_rewards": reward, "penalty": penalty}
        return after, Tensors(**outputs, **game.observe(instances, after))

    def settle(
        self, instances: Instances, state: Tensors, outputs: Tensors
    ) -> tuple[Tensors, Tensors]:
        """Pay the rows that have just ended what closing costs, and what was held back."""
        ending = outputs.ending
        if self.game.spec.settles_apart:
            state = self.game.tidy(state)  # type: ignore[attr-defined]
        if not maybe(ending):
            return state, outputs
        closed, dtype = (
            self.game.finalize(instances, state.replace(done=ending)),
            outputs.reward.dtype,
        )
        reward = closed.reward.to(dtype)
        penalty = None if closed.penalty is None else closed.penalty.sum(1).to(dtype)
        if self.sparse:
            reward = reward + state.owed
            penalty = state.owed_penalty if penalty is None else penalty + state.owed_penalty
        reward = outputs.agent_rewards + reward * ending[:, None]
        outputs = outputs.replace(reward=reward.sum(1), agent_rewards=reward)
        if penalty is not None:
            outputs = outputs.replace(penalty=outputs.penalty + penalty * ending)
        return state, outputs


def _or_first(mask: Tensor, deciding: Tensor) -> Tensor:
    """The mask of an agent that decides; action 0 alone for the others."""
    first = (positions(mask, torch.float32) == 0).float()
    return as_bool(torch.addcmul(first, mask - first, deciding))
