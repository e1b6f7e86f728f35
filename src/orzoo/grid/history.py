"""The moves made so far, at three bits each, so that a step need not copy a long record.

`recent` [B, A] collects a word of moves, which then goes to the end of `history` [B, A, words].
"""

import torch
from torch import Tensor

from orzoo.core.tensors import Tensors, lengthened

_BITS, _PER_WORD = 3, 21


def blank(like: Tensor) -> dict[str, Tensor]:
    return {"recent": torch.zeros_like(like), "history": like.new_zeros(*like.shape, 1)}


def record(state: Tensors, moves: Tensor, live: Tensor) -> dict[str, Tensor]:
    """Add `moves` [B, A], which are 0 except in the `live` rows."""
    slot = state.time % _PER_WORD
    recent, history = state.recent + (moves << slot[:, None] * _BITS), state.history
    if len(full := (live & (slot == _PER_WORD - 1)).nonzero().squeeze(1)):
        word = state.time[full] // _PER_WORD
        history = lengthened(history, int(word.max()) + 1).clone()
        history[full, :, word] = recent[full]
        recent[full] = 0
    return {"recent": recent, "history": history}


def moves_of(state: Tensors) -> Tensor:
    """[A, time]: the moves of a one-row state."""
    time = int(state.time)
    words = torch.cat([state.history[0, :, : time // _PER_WORD], state.recent[0, :, None]], 1)
    shifts = torch.arange(_PER_WORD, device=words.device) * _BITS
    return ((words[..., None] >> shifts) & (2**_BITS - 1)).flatten(1)[:, :time]
