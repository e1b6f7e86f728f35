"""The moves made so far, at three bits each, so that a step need not copy a long record."""

import torch
from torch import Tensor

from orzoo.core.tensors import lengthened, maybe
from orzoo.grid.state import GridState

_BITS, _PER_WORD, _WORDS = 3, 21, 16  # a page holds an episode on a small map
_PER_PAGE = _PER_WORD * _WORDS


def blank(like: Tensor) -> dict[str, Tensor]:
    no = torch.zeros_like(like)
    page = no[:, None].expand(-1, _WORDS, -1)
    return {"recent": page, "page_full": no[:, 0].bool(), "history": no[..., None]}


def record(state: GridState, moves: Tensor, live: Tensor) -> dict[str, Tensor]:
    """Add `moves` [B, A], which are 0 except in the `live` rows. `file` must follow."""
    place = state.time % _PER_PAGE
    slot, word = (place % _PER_WORD)[:, None], place // _PER_WORD
    at = word[:, None, None].expand(-1, 1, moves.shape[1])
    bits = state.recent.gather(1, at)[:, 0] * (slot > 0) + (moves << slot * _BITS)
    full = live & (place == _PER_PAGE - 1)
    return {"recent": state.recent.scatter(1, at, bits[:, None]), "page_full": full}


def file(state: GridState) -> GridState:
    """Move the pages that the last step has filled to `history`."""
    if not maybe(state.page_full) or not len(full := state.page_full.nonzero()):
        return state
    words = (state.time[full] // _PER_PAGE - 1) * _WORDS + torch.arange(_WORDS, device=full.device)
    history = lengthened(state.history, int(words.max()) + 1).clone()
    history[full, :, words] = state.recent[full[:, 0]]
    return state.replace(history=history)


def moves_of(state: GridState) -> Tensor:
    """[A, time]: the moves of a one-row state."""
    time = int(state.time)
    words = torch.cat([state.history[0, :, : time // _PER_PAGE * _WORDS], state.recent[0].T], 1)
    shifts = torch.arange(_PER_WORD, device=words.device) * _BITS
    return ((words[..., None] >> shifts) & (2**_BITS - 1)).flatten(1)[:, :time]
