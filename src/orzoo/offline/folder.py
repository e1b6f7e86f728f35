"""The folder that holds datasets, and the downloads that its `data_map.json` lists."""

import json
import re
import time
import warnings
import zipfile
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from orzoo.core.errors import InputError
from orzoo.core.files import PathLike, expanded, read_text

# What NumPy raises on a broken archive.
UNREADABLE = (
    *(ValueError, KeyError, TypeError, EOFError, NotImplementedError),
    *(zipfile.BadZipFile, zlib.error),
)

_MAP = "data_map.json"
_SCRATCH = re.compile(r"\..+\.[0-9a-f]{32}\.npz")  # as `replacing` names them
_ABANDONED = 600  # seconds


class Listed(NamedTuple):
    url: str
    md5: str


class Folder:
    def __init__(self, path: PathLike) -> None:
        self.path = expanded(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; name a folder")

    def names(self) -> list[str]:
        return sorted(file.name for file in self.path.iterdir()) if self.path.is_dir() else []

    @cached_property
    def listed(self) -> dict[str, Listed]:
        """By file name."""
        for name in self.names():
            if name.lower() == _MAP:
                return _read_map(self.path / name)
        return {}

    def download(self, name: str) -> None:
        from orzoo.offline.download import download  # pooch is slow to import

        download(*self.listed[name], self.path / name)

    def sweep(self) -> None:
        """Remove the scratch files of writers that were killed."""
        for name in filter(_SCRATCH.fullmatch, self.names()):
            with suppress(OSError):
                if time.time() - (self.path / name).stat().st_mtime > _ABANDONED:
                    (self.path / name).unlink()


def report_damage(path: Path, cause: object) -> None:
    warnings.warn(f"{path} is damaged, and is not used: {cause}", stacklevel=2)


def _read_map(path: Path) -> dict[str, Listed]:
    try:
        entries = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not JSON ({error.msg})") from None
    if not isinstance(entries, dict):
        raise InputError(f'{path}: expected {{"FILE": {{"url": ..., "md5": ...}}, ...}}')
    listed = {}
    for name, entry in entries.items():
        pairs = entry.items() if isinstance(entry, dict) else ()
        fields = {key.strip().lower(): str(value).strip() for key, value in pairs}
        if "url" not in fields or not re.fullmatch("[0-9a-fA-F]{32}", fields.get("md5", "")):
            raise InputError(f'{path}: {name} needs a "url", and an "md5" of 32 hex digits')
        if re.search(r"[/\\:\0]", name):
            raise InputError(f"{path}: {name} is not a plain file name")
        listed[name.strip()] = Listed(fields["url"], fields["md5"].lower())
    return listed
