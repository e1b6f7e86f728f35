"""One step of any game under the runner's rules. This is the function that gets compiled."""

from dataclasses import dataclass

import torch
from torch import Tensor

from orzoo.core.game import Game, Turn
from orzoo.core.tensors import Instances, Tensors, maybe, positions

RUNNER_FIELDS = (
    "instance",  # int64 [B], the row of the instance table
    "deciding",  # float32 0/1 [B, A]; a row of zeros is only observed, whatever its action
    "decisions",  # float32 [B, A], made so far
    "terminated",  # bool [B]
    "done",  # bool [B]
    "owed",  # [B, A], sparse reward only: what is held back until the end
    "owed_penalty",  # [B], likewise
)


@dataclass(frozen=True)
class Transition:
    game: Game
    terminate_on_illegal: bool
    sparse: bool

    def begin(self, instances: Instances, state: Tensors) -> Tensors:
        """Add the runner's fields to a game's first state."""
        assert not any(name in state for name in RUNNER_FIELDS), "a game uses a reserved name"
        nobody = torch.zeros_like(self.game.acting(state), dtype=torch.float32)
        no = nobody.any(1)
        state = state.replace(
            instance=instances.index, deciding=nobody, decisions=nobody, terminated=no, done=no
        )
        if self.sparse:
            owed = nobody.to(self.game.spec.dtype)
            state = state.replace(owed=owed, owed_penalty=owed.sum(1))
        return Tensors(**{name: value.contiguous() for name, value in vars(state).items()})

    def __call__(
        self, instances: Instances, state: Tensors, given: Tensors
    ) -> tuple[Tensors, Tensors]:
        """`given` holds `action` [B, 1 or A], `max_cycles` and `illegal_penalty` (no axes)."""
        game, dtype = self.game, self.game.spec.dtype
        mask = game.action_mask(instances, state)
        if game.spec.simultaneous:
            legal = mask.gather(2, given.action[..., None]).squeeze(2)
        else:
            legal = mask.gather(1, given.action)
        plays = state.deciding * legal
        illegal = state.deciding - plays
        decisions = state.decisions + state.deciding
        spent = decisions * state.deciding >= given.max_cycles
        outcome = game.step(instances, state, Turn(given.action, plays.bool(), spent))
        after, reward, penalty = outcome.state, outcome.reward, illegal * -given.illegal_penalty
        reward = reward + penalty
        if outcome.penalty is not None:
            penalty = penalty + outcome.penalty

        terminated = game.done(after)
        deciding = game.acting(after).float()
        if self.terminate_on_illegal:
            terminated = terminated | state.terminated | (illegal.sum(1) > 0)
            deciding = deciding * ~terminated[:, None]
        done = deciding.sum(1).logical_not()
        mask = game.action_mask(instances, after)
        some_done = maybe(done)
        if some_done and maybe(ending := (done & ~state.done)[:, None]):
            closed = game.close(instances, after)
            reward = reward + closed.reward * ending
            if closed.penalty is not None:
                penalty = penalty + closed.penalty * ending
        if game.spec.simultaneous:
            mask = _or_first(mask, deciding[..., None])
        elif some_done:
            mask = _or_first(mask, (~done).float()[:, None])

        reward, penalty = reward.to(dtype), penalty.sum(1).to(dtype)
        if self.sparse:
            owed, owed_penalty = state.owed + reward, state.owed_penalty + penalty
            reward, penalty = owed * done[:, None], owed_penalty * done
            after = after.replace(owed=owed - reward, owed_penalty=owed_penalty - penalty)
        after = after.replace(
            deciding=deciding, decisions=decisions, terminated=terminated, done=done
        )
        shown = {
            "mask": mask,
            "reward": reward.sum(1),
            "agent_rewards": reward,
            "penalty": penalty,
            "truncated": done ^ terminated,
        }
        if game.spec.simultaneous:
            shown["illegal_action"] = illegal > 0
            shown["conflict"] = illegal < 0 if outcome.conflict is None else outcome.conflict
        else:
            shown["illegal_action"] = illegal.sum(1).bool()
            shown["agent"] = (deciding * positions(deciding, torch.float32)).sum(1).long()
        return after, Tensors(**shown, **game.observe(instances, after))


def _or_first(mask: Tensor, deciding: Tensor) -> Tensor:
    """The mask of an agent that decides; action 0 alone for the others."""
    first = (positions(mask, torch.float32) == 0).float()
    return mask * deciding + first * (1 - deciding)
