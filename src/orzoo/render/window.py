"""Where frames go: a window, a GIF or a PNG. A frame is a uint8 RGB array of shape [H, W, 3]."""

import os
import time
from collections import deque
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np

from orzoo.render.canvas import WHITE, import_pygame
from orzoo.utils.errors import InputError
from orzoo.utils.files import PathLike, replacing
from orzoo.utils.validate import check_number

_UNSEEN_DRIVERS = ("dummy", "offscreen")

_open_windows: WeakSet["Window"] = WeakSet()


class Window:
    """Shows frames at up to `fps` a second. It opens on the first one.

    pygame has one display per process. Several Windows take turns in it, it stays until the last
    of them is closed, and a user who closes it closes them all.
    """

    def __init__(self, title: str, fps: float) -> None:
        self.title = title
        self.fps = _rate(fps)
        self.closed = False
        self._image: Any = None
        self._due = 0.0

    def show(self, frame: np.ndarray) -> None:
        """Show a frame once its time has come. A closed window drops it."""
        if self.closed:
            return
        height, width, _ = _checked(frame).shape
        self._idle(self._due)
        if not self.closed:
            self._due = time.monotonic() + 1 / self.fps
            self._image = import_pygame().image.frombytes(frame.tobytes(), (width, height), "RGB")
            self._open()
            self._paint()

    def wait(self) -> None:
        """Keep the last frame up until the user closes the window, if anyone can see it."""
        if self._is_up() and import_pygame().display.get_driver() not in _UNSEEN_DRIVERS:
            self._paint()
            self._idle(float("inf"))

    def close(self) -> None:
        """Close for good. Closing again does nothing."""
        self.closed, self._image = True, None
        if self in _open_windows:
            _open_windows.remove(self)
            if not _open_windows:
                import_pygame().display.quit()

    def _is_up(self) -> bool:
        # Other code in the process may have shut pygame's display.
        return self in _open_windows and import_pygame().display.get_surface() is not None

    def _open(self) -> None:
        pygame = import_pygame()
        if pygame.display.get_surface() is None:
            # SDL would otherwise catch SIGTERM, and `kill` would only close the window.
            os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
            try:
                pygame.display.init()
                driver = pygame.display.get_driver()
                # With no screen SDL falls back, silently, to a driver that shows nothing.
                if driver in _UNSEEN_DRIVERS and driver not in os.getenv("SDL_VIDEODRIVER", ""):
                    raise pygame.error("no screen was found")
                pygame.display.set_mode(self._image.get_size(), pygame.RESIZABLE)
            except pygame.error as error:
                pygame.display.quit()
                raise InputError(
                    f"no display for a window ({error}); render to a .gif or .png file, "
                    'or use render_mode="rgb_array"'
                ) from None
        _open_windows.add(self)

    def _paint(self) -> None:
        pygame = import_pygame()
        screen, image = pygame.display.get_surface(), self._image
        place = image.get_rect().fit(screen.get_rect())
        if place.size != image.get_size():
            image = pygame.transform.smoothscale(image, place.size)
        screen.fill(WHITE)
        screen.blit(image, place)
        if pygame.display.get_caption()[:1] != (self.title,):
            pygame.display.set_caption(self.title)
        pygame.display.flip()

    def _idle(self, until: float) -> None:
        """Answer the window's events, at least once, until that time or until it is closed."""
        pygame = import_pygame()
        while self._is_up():
            events = {event.type for event in pygame.event.get()}
            if pygame.QUIT in events:
                for window in list(_open_windows):
                    window.close()
                return
            if events & {pygame.VIDEOEXPOSE, pygame.VIDEORESIZE}:
                self._paint()
            if (left := until - time.monotonic()) <= 0:
                return
            time.sleep(min(left, 0.03))


def picture_format(path: PathLike) -> str:
    """Return "gif" or "png", by the suffix, and refuse a path that `save_frames` would."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".gif", ".png"):
        raise InputError(f"{path}: a picture's name must end in .gif (animated) or .png (the end)")
    if Path(path).is_dir():
        raise InputError(f"{path}: is a folder")
    return suffix[1:]


def save_frames(path: PathLike, frames: Iterable[np.ndarray], fps: float) -> None:
    """Write a looping GIF, or the last frame as a PNG, atomically. Frames are not kept.

    Args:
        path: Ends in .gif or .png.
        frames: uint8 [H, W, 3] each.
        fps: Frames a second.
    """
    from PIL import Image

    from orzoo.render.gif import write_gif

    kind, fps, rest = picture_format(path), _rate(fps), map(_checked, frames)
    if (first := next(rest, None)) is None:
        raise InputError(f"{path}: there is no frame to save")
    stream = chain([first], rest)
    try:
        with replacing(path) as scratch, scratch.open("wb") as file:
            if kind == "gif":
                write_gif(file, stream, fps)
            else:
                Image.fromarray(deque(stream, maxlen=1)[0]).save(file, "PNG", optimize=True)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error


def _rate(fps: float) -> float:
    return check_number("fps", fps, least=0.01)


def _checked(frame: np.ndarray) -> np.ndarray:
    if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
        raise InputError(f"a frame must be uint8 [H, W, 3], not {frame.dtype} {list(frame.shape)}")
    return frame
