"""The moves made so far, at three bits each, so that a step need not copy a long record."""

import torch
from torch import Tensor

from orzoo.core.tensors import lengthened, maybe
from orzoo.grid.state import GridState

_BITS, _PER_WORD = 3, 21
_LEAST_WORDS, _MOST_WORDS = 16, 32  # in a page


def blank(like: Tensor, moves: int) -> dict[str, Tensor]:
    """If it can, a page holds all the expected `moves`, since `file` is not compiled."""
    no, words = torch.zeros_like(like), max(moves // _PER_WORD + 1, _LEAST_WORDS)
    page = no[:, None].expand(-1, min(words, _MOST_WORDS), -1)
    return {"recent": page, "page_full": no[:, 0].bool(), "history": no[..., None]}


def record(state: GridState, moves: Tensor, live: Tensor) -> dict[str, Tensor]:
    """Add `moves` [B, A], which are 0 except in the `live` rows. `file` must follow."""
    page = state.recent.shape[1] * _PER_WORD
    place = state.time % page
    slot, word = (place % _PER_WORD)[:, None], place // _PER_WORD
    at = word[:, None, None].expand(-1, 1, moves.shape[1])
    bits = state.recent.gather(1, at)[:, 0] * (slot > 0) + (moves << slot * _BITS)
    full = live & (place == page - 1)
    return {"recent": state.recent.scatter(1, at, bits[:, None]), "page_full": full}


def file(state: GridState) -> GridState:
    """Move the pages that the last step has filled to `history`."""
    if not maybe(state.page_full) or not len(full := state.page_full.nonzero()):
        return state
    words = state.time[full] // _PER_WORD + torch.arange(
        -state.recent.shape[1], 0, device=full.device
    )
    history = lengthened(state.history, int(words.max()) + 1).clone()
    history[full, :, words] = state.recent[full[:, 0]]
    return state.replace(history=history)


def moves_of(state: GridState) -> Tensor:
    """[A, time]: the moves of a one-row state."""
    time, page = int(state.time), state.recent[0].T
    filed = time // _PER_WORD // page.shape[1] * page.shape[1]
    words = torch.cat([state.history[0, :, :filed], page], 1)
    shifts = torch.arange(_PER_WORD, device=words.device) * _BITS
    return ((words[..., None] >> shifts) & (2**_BITS - 1)).flatten(1)[:, :time]
