"""A checkpoint as a policy: greedy, sampled, or the best of many rollouts."""

import copy
import math
from pathlib import Path

import torch
from torch import Tensor

from orzoo.core.batch import Batch
from orzoo.core.tensors import outside_inference
from orzoo.core.timestep import Step
from orzoo.learn.checkpoint import load
from orzoo.learn.inputs import Reader, turned
from orzoo.learn.model import Memory
from orzoo.learn.rollout import luck_of, next_luck, pick, roll_out
from orzoo.utils.errors import InputError
from orzoo.utils.files import PathLike
from orzoo.utils.memory import check_memory
from orzoo.utils.validate import check_bool, check_int

WEIGHTS = Path(__file__).parent / "weights"
_MOST_MOVES = 2**16  # rollouts times nodes, at once


class Attention:
    """With `samples` or `symmetries` it plays ahead on a copy, and then follows the best rollout.

    It reads from the state what has been played, so it copes with resets, forks and actions that
    were not its own.
    """

    def __init__(
        self, batch: Batch, path: PathLike | None, samples: int = 0, symmetries: bool = False
    ) -> None:
        """Without a `path` it takes the weights that come with the package."""
        self._batch, self._reader = batch, Reader(batch)
        self.path = path or _shipped(self._reader)
        checkpoint = load(self.path)
        self._model = checkpoint.model(self._reader)
        self._samples = check_int("samples", samples, least=0)
        self._views = 8 if check_bool("symmetries", symmetries) else 1
        self._rollouts = max(1, self._samples) * self._views
        check_memory(f"{self._rollouts:,} rollouts at once", 4 * self._rollouts * batch.layout.size)
        if self._rollouts > 1 and self._reader.has_surprises:
            raise InputError(
                "the best of several rollouts would use releases or luck that lie in the future; "
                "take at most one sample here, and no symmetries"
            )
        self._reader.as_trained(checkpoint.record.options, path or "attention")
        self._static: Tensor | None = None  # what `_memory` or `_plans` were made for
        self._memory: Memory
        self._plans: Tensor  # as the state's log of moves
        self._ahead: Reader | None = None
        self._luck: tuple[Tensor, Tensor] | None = None  # the episodes' keys, and their numbers

    @outside_inference
    @torch.no_grad()
    def __call__(self, step: Step) -> Tensor:
        static, known = self._reader.static(), self._static
        if known is None or known.shape != static.shape:
            changed = torch.ones_like(step.done)
            self._plans = torch.zeros_like(self._batch.state.log)
        else:
            changed = (static != known).flatten(1).any(1)
        action = self._decide(static, changed) if self._rollouts == 1 else self._follow(changed)
        self._static = static
        return action

    def _decide(self, static: Tensor, changed: Tensor) -> Tensor:
        if changed.any():
            self._memory = self._model.encode(self._reader.nodes(static))
        luck = self._next_luck() if self._samples else None
        choices = self._reader.choices().grouped(len(static))
        return pick(self._model(self._memory, choices)[:, 0], luck)

    def _next_luck(self) -> Tensor:
        """[B]. An episode's numbers are drawn once, for all its moves."""
        key = self._batch.stream().key
        if self._luck is None or not torch.equal(key, self._luck[0]):
            self._luck = key, luck_of(self._batch)[:, 0]
        return next_luck(self._batch, self._luck[1])

    def _follow(self, changed: Tensor) -> Tensor:
        state, mask = self._batch.state, self._batch.last.action_mask

        def planned() -> Tensor:
            return self._plans.gather(1, state.moves).long() % mask.shape[1]

        played = torch.arange(state.log.shape[1], device=mask.device) < state.moves
        astray = ((self._plans != state.log) & played).any(1) | ~mask.gather(1, planned())[:, 0]
        rows = ((changed | astray | ~played[:, 0]) & ~state.done).nonzero()[:, 0]
        if len(rows):
            for some in rows.split(max(1, _MOST_MOVES // (self._rollouts * mask.shape[1]))):
                self._plans[some] = self._best(some)
        return planned()[:, 0] * ~state.done

    def _best(self, rows: Tensor) -> Tensor:
        """The log of the best rollout from each of these rows."""
        if self._ahead is None:
            self._ahead = copy.copy(self._reader)
            self._ahead.batch = copy.copy(self._batch)
            self._ahead.batch.autoreset = False
        ahead = self._ahead.batch
        ahead.max_cycles = self._batch.max_cycles
        ahead.state = self._batch.state[rows.repeat_interleave(self._rollouts)]
        nodes = self._reader.nodes(self._reader.static()[rows])
        nodes = turned(nodes) if self._views > 1 else nodes
        luck = luck_of(self._batch, self._rollouts, rows).flatten(0, 1) if self._samples else None
        returns = roll_out(self._model, self._ahead, nodes, luck).returns.view(len(rows), -1)
        if shortfall := ahead.spec.shortfall:  # as `orzoo run` ranks episodes
            missed = ahead.metrics()[shortfall].view_as(returns)
            returns = returns.masked_fill(missed > missed.amin(1, keepdim=True), -math.inf)
        logs = ahead.state.log.view(*returns.shape, -1)
        return logs.take_along_dim(returns.argmax(1)[:, None, None], 1)[:, 0]


def _shipped(reader: Reader) -> Path:
    name, files = reader.batch.spec.name, {path.stem: path for path in sorted(WEIGHTS.iterdir())}
    if name == "Routing":  # it plays whichever problem its instance is
        name = next((k for k in files if load(files[k]).record.features == reader.features), name)
    if name not in files:
        raise InputError(
            f"attention comes with weights for {' and '.join(files)}; make some for {name} with "
            f"`orzoo train {name}`, and give the checkpoint's path as the policy"
        )
    return files[name]
