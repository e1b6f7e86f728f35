"""The moves made so far, at three bits each, so that a step need not copy a long record."""

import torch
from torch import Tensor

from orzoo.core.tensors import lengthened, maybe
from orzoo.grid.state import GridState

_BITS, _PER_WORD = 3, 21


def blank(like: Tensor) -> dict[str, Tensor]:
    no = torch.zeros_like(like)
    return {"recent": no, "word_full": no[:, 0].bool(), "history": no[..., None]}


def record(state: GridState, moves: Tensor, live: Tensor) -> dict[str, Tensor]:
    """Add `moves` [B, A], which are 0 except in the `live` rows. `file` must follow."""
    slot = state.time % _PER_WORD
    recent = state.recent * (slot > 0)[:, None] + (moves << slot[:, None] * _BITS)
    return {"recent": recent, "word_full": live & (slot == _PER_WORD - 1)}


def file(state: GridState) -> GridState:
    """Move the words that the last step has filled to `history`."""
    if not maybe(state.word_full) or not len(full := state.word_full.nonzero().squeeze(1)):
        return state
    word = state.time[full] // _PER_WORD - 1
    history = lengthened(state.history, int(word.max()) + 1).clone()
    history[full, :, word] = state.recent[full]
    return state.replace(history=history)


def moves_of(state: GridState) -> Tensor:
    """[A, time]: the moves of a one-row state."""
    time = int(state.time)
    words = torch.cat([state.history[0, :, : time // _PER_WORD], state.recent[0, :, None]], 1)
    shifts = torch.arange(_PER_WORD, device=words.device) * _BITS
    return ((words[..., None] >> shifts) & (2**_BITS - 1)).flatten(1)[:, :time]
