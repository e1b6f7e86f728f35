"""Writing a GIF frame by frame; Pillow's `save` would hold the whole film in memory."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image

from orzoo.utils.errors import InputError

HOLD_SECONDS = 2.5  # how long the last frame stays
_CLEAR = 255  # the palette index of a pixel that stays as it was
_EXACT = 127  # how many of a patch's colours are kept exactly, when not all fit


def write_gif(file: BinaryIO, frames: Iterable[np.ndarray], fps: float) -> None:
    """Write uint8 [H, W, 3] frames as a GIF that rests on the last one and then loops."""
    delay = max(2, round(100 / fps)) * 10  # GIFs count hundredths, and players slow down under 2
    held: tuple[Image.Image, tuple[int, int]] | None = None

    def emit(image: Image.Image, offset: tuple[int, int], duration: float) -> None:
        options = {"transparency": _CLEAR, "disposal": 1, "include_color_table": True}
        # Pillow collects the bytes in a list that lives until the next garbage collection.
        chunks = GifImagePlugin.getdata(image, offset, duration=duration, **options)
        file.writelines(chunks)
        chunks.clear()

    for patch in _patches(frames):
        if held is None:
            screen = Image.new("P", patch[0].size)
            file.writelines(GifImagePlugin.getheader(screen, info={"loop": 0})[0])
        else:
            emit(*held, delay)
        held = patch
    if held is not None:
        emit(*held, max(delay, 1000 * HOLD_SECONDS))
    file.write(b";")


def _patches(frames: Iterable[np.ndarray]) -> Iterator[tuple[Image.Image, tuple[int, int]]]:
    """For each frame, the pixels that changed as a palette image, and its offset."""
    before = None
    for frame in frames:
        packed = np.asarray(Image.fromarray(frame).convert("RGBX")).view("<u4")[..., 0]
        if before is not None and packed.shape != before.shape:
            raise InputError("the frames of a GIF must all have one size")
        changed = np.ones(packed.shape, bool) if before is None else packed != before
        changed[0, 0] |= not changed.any()  # a patch cannot be empty
        before = packed
        rows, columns = np.flatnonzero(changed.any(1)), np.flatnonzero(changed.any(0))
        box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        indices = np.full(changed[box].shape, _CLEAR, np.uint8)
        indices[changed[box]], palette = _quantize(packed[changed])
        image = Image.fromarray(indices)
        image.putpalette(palette.tobytes())
        yield image, (int(columns[0]), int(rows[0]))


def _quantize(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices and a palette. The commonest colours stay exact, so flat areas never flicker."""
    values, inverse, counts = np.unique(pixels, return_inverse=True, return_counts=True)
    colors = values.view(np.uint8).reshape(-1, 4)[:, :3]
    order = np.argsort(-counts, kind="stable")
    common, rare = np.split(order, [_CLEAR if len(values) <= _CLEAR else _EXACT])
    palette, index = np.zeros((256, 3), np.uint8), np.empty(len(values), np.uint8)
    palette[: len(common)], index[common] = colors[common], np.arange(len(common))
    if len(rare):
        reduced = Image.fromarray(colors[rare][None]).quantize(_CLEAR - _EXACT)
        shades = np.reshape(reduced.getpalette() or [], (-1, 3))[: _CLEAR - _EXACT]
        palette[_EXACT : _EXACT + len(shades)] = shades
        index[rare] = _EXACT + np.asarray(reduced)[0]
    return index[inverse], palette
