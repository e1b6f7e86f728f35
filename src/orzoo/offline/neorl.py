"""NeoRL's own files: `TASK-LEVEL-COUNT-SPLIT.npz`, with `-noise` on some."""

import hashlib
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from orzoo.core.errors import InputError, affordable
from orzoo.offline.dataset import Dataset, starts
from orzoo.offline.folder import UNREADABLE, Folder, report_damage

SIMULATORS = re.compile(
    r"ib|industrial.?benchmark|finance|citylearn(-v1)?|sp|sales.?promotion|ww|waterworks"
    r"|(halfcheetah|hopper|walker2d)-v3",
    re.IGNORECASE,
)

_NAME = re.compile(r"(.+)-(low|medium|high|expert)-(\d+)-(train|val)(-noise)?\.npz")
_ROWS = ("obs", "next_obs", "action", "reward", "done")


class Name(NamedTuple):
    episodes: int
    task: str
    level: str
    split: str

    @classmethod
    def parse(cls, text: str) -> "Name | None":
        match = None if text.startswith(".") else _NAME.fullmatch(text.lower())
        return match and cls(int(match[3]), text[: match.end(1)], match[2], match[4])

    def record(self) -> dict[str, Any]:
        about = {"task": self.task, "policy": {"name": self.level}, "part": self.split}
        return about | {"episodes": self.episodes, "score": None}


def load(task: str, level: str, split: str, episodes: int, folder: Folder) -> Dataset:
    """From the smallest sound file that has enough; else from the smallest that is listed."""

    def enough(files: list[str]) -> list[str]:
        names = [(name, file) for file in files if (name := Name.parse(file))]
        return [
            file
            for name, file in sorted(names)
            if (name.task.lower(), name.level, name.split) == (task.lower(), level, split)
            and name.episodes >= episodes
        ]

    damaged = ""
    for file in enough(folder.names()):
        try:
            return read(folder, file, episodes)
        except Damaged as cause:
            report_damage(folder.path / file, cause)
            damaged = f"{file} is damaged ({cause}), and "
    for file in enough(list(folder.listed))[:1]:
        folder.download(file)
        try:
            return read(folder, file, episodes)
        except Damaged as cause:
            raise InputError(f"cannot read {folder.path / file}: {cause}") from None
    raise InputError(
        f"{damaged}{folder.path} has no sound {task}-{level}-N-{split}.npz with N of {episodes} or "
        "more, nor a data_map.json that lists one; data is generated for orzoo's ids only"
    )


class Damaged(Exception):
    """The message is the cause."""


def read(folder: Folder, file: str, episodes: int) -> Dataset:
    """A file's first trajectories. One that is not listed has only its archive's checksums."""
    path, name = folder.path / file, Name.parse(file)
    assert name is not None
    listed = {key.lower(): entry for key, entry in folder.listed.items()}.get(file.lower())
    with path.open("rb") as content:
        md5 = hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if listed and md5 != listed.md5:
        raise Damaged("its MD5 is not the one in data_map.json")
    try:
        arrays = _arrays(path, episodes)
    except InputError:
        raise
    except (*UNREADABLE, OSError) as error:
        raise Damaged(error) from None
    mean = float(arrays["reward"].sum(dtype=np.float64) / episodes)
    sizes = {"episodes": episodes, "steps": len(arrays["obs"]), "mean_return": mean}
    return Dataset(arrays, name.record() | sizes | {"files": [file]})


def _arrays(path: Path, episodes: int) -> dict[str, np.ndarray]:
    with path.open("rb") as content, np.lib.npyio.NpzFile(content, allow_pickle=False) as file:
        assert file.zip is not None
        affordable(path.name, max((part.file_size for part in file.zip.infolist()), default=0))
        if missing := [key for key in (*_ROWS, "index") if key not in file]:
            raise Damaged(f"it has no {missing[0]}")
        marks, rows = np.ravel(file["index"]).astype(np.int64), len(file["done"])
        # NeoRL stores ends. A dataset that was loaded and saved again holds starts.
        ends = np.append(marks[1:], rows) if len(marks) and marks[0] == 0 else marks
        if not len(ends) or (np.diff(ends, prepend=0) <= 0).any() or ends[-1] > rows:
            raise Damaged(f"its index does not divide its {rows} rows into trajectories")
        if len(ends) < episodes:
            raise Damaged(f"it holds only {len(ends)} trajectories")
        arrays, steps = {}, ends[episodes - 1]
        for key in _ROWS:
            if len(whole := file[key]) != rows:
                raise Damaged(f"it has {len(whole)} rows of {key}, and {rows} of done")
            arrays[key] = whole if steps == rows else whole[:steps].copy()
            del whole  # before the next is read
    arrays["action"] = arrays["action"].reshape(steps, -1)
    arrays["reward"] = arrays["reward"].reshape(steps)
    arrays["done"] = arrays["done"].reshape(steps).astype(bool)
    return arrays | {"index": starts(ends[:episodes])}
