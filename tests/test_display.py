import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageSequence

from orzoo.render import window as display
from orzoo.render.canvas import Canvas, import_pygame
from orzoo.render.gif import HOLD_SECONDS
from orzoo.render.window import Window, save_frames
from orzoo.utils.errors import InputError

pygame = import_pygame()


def frame(step, size=(30, 40)):
    """White, with a coloured square that moves."""
    pixels = np.full((*size, 3), 255, np.uint8)
    pixels[5:10, step : step + 5] = (step, 100, 200)
    return pixels


def read_gif(path):
    with Image.open(path) as image:
        pages = ImageSequence.Iterator(image)
        return [(np.array(page.convert("RGB")), page.info["duration"]) for page in pages]


def on_screen():
    return pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)


@pytest.fixture
def window():
    window = Window("test", fps=1000)
    yield window
    window.close()


def test_a_gif_plays_its_frames_exactly_and_rests_on_the_last(tmp_path):
    frames = [frame(step) for step in (0, 7, 7, 20)]
    save_frames(tmp_path / "new" / "a.GIF", iter(frames), fps=10)
    pages, durations = zip(*read_gif(tmp_path / "new" / "a.GIF"), strict=True)
    assert np.array_equal(pages, frames)
    assert durations == (100, 100, 100, 1000 * HOLD_SECONDS)


def test_flat_areas_stay_exact_in_a_frame_of_many_colours(tmp_path):
    pixels = frame(3, size=(60, 40))
    pixels[30:] = np.random.default_rng(0).integers(0, 256, (30, 40, 3))
    save_frames(tmp_path / "a.gif", [pixels], fps=10)
    [(page, _)] = read_gif(tmp_path / "a.gif")
    assert np.array_equal(page[:30], pixels[:30])
    assert np.abs(page[30:].astype(int) - pixels[30:]).mean() < 15


def test_a_gif_stores_only_what_changes(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    frames = [np.vstack([frame(step, size=(30, 200)), noise]) for step in range(20)]
    save_frames(tmp_path / "one.gif", frames[:1], fps=10)
    save_frames(tmp_path / "all.gif", frames, fps=10)
    assert (tmp_path / "all.gif").stat().st_size < 1.5 * (tmp_path / "one.gif").stat().st_size


def test_a_png_is_the_last_frame(tmp_path):
    save_frames(tmp_path / "a.png", map(frame, range(3)), fps=10)
    with Image.open(tmp_path / "a.png") as image:
        assert np.array_equal(image, frame(2))


@pytest.mark.parametrize("name", ["a.gif", "a.png"])
def test_an_interrupted_save_keeps_the_old_file(tmp_path, name):
    def frames():
        yield from map(frame, range(3))
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        save_frames(tmp_path / name, frames(), fps=10)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "frames", "fps", "cause"),
    [
        ("a.mp4", [frame(0)], 10, r"must end in \.gif"),
        ("folder.gif", [frame(0)], 10, "is a folder"),
        ("file/a.gif", [frame(0)], 10, r"a\.gif: "),
        ("a.gif", [], 10, "no frame"),
        ("a.gif", [frame(0)], 0, "fps must be"),
        ("a.gif", [frame(0) / 255], 10, "must be uint8"),
        ("a.gif", [frame(0), frame(0, size=(20, 20))], 10, "one size"),
    ],
)
def test_a_save_that_cannot_work_says_why(tmp_path, name, frames, fps, cause):
    (tmp_path / "folder.gif").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=cause):
        save_frames(tmp_path / name, frames, fps)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_window_shows_the_frame_and_does_not_wait_for_nobody(window):
    window.show(frame(3))
    window.wait()
    assert np.array_equal(on_screen(), frame(3))
    assert pygame.display.get_caption()[0] == "test"


def test_a_window_that_the_user_closed_stays_closed(window):
    window.show(frame(0))
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    window.show(frame(1))
    window.show(frame(2))
    window.wait()
    assert window.closed
    assert not pygame.display.get_init()


def test_wait_ends_when_the_user_closes_the_window(window, monkeypatch):
    window.show(frame(0))
    monkeypatch.setattr(display, "_UNSEEN_DRIVERS", ())
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    window.wait()
    assert window.closed


def test_closing_one_window_leaves_the_other(window):
    other = Window("other", fps=1000)
    other.show(frame(0))
    window.show(frame(1))
    other.close()
    other.close()
    assert np.array_equal(on_screen(), frame(1))


def test_drawing_and_showing_survive_pygame_quit(window):
    def picture(text):
        canvas = Canvas(40, 30)
        canvas.text((2, 15), text)
        return canvas.pixels()

    window.show(picture("before"))
    pygame.quit()
    window.show(picture("after"))
    assert np.array_equal(on_screen(), picture("after"))
    assert on_screen().min() < 100


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a screen")
def test_with_no_screen_a_window_is_refused_and_nothing_is_printed(tmp_path):
    code = (
        "import numpy as np\n"
        "from orzoo.render.window import Window\n"
        "Window('', 1).show(np.zeros((9, 9, 3), np.uint8))"
    )
    screens = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "PYGAME_HIDE_SUPPORT_PROMPT")
    env = {key: value for key, value in os.environ.items() if key not in screens}
    env["XDG_RUNTIME_DIR"] = str(tmp_path)  # where Wayland looks for its default screen
    result = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert "InputError: no display for a window" in result.stderr
    assert result.stdout == ""
