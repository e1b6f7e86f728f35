"""The folder that holds datasets, and the downloads that its `data_map.json` lists."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from orzoo.utils.errors import InputError
from orzoo.utils.files import PathLike, expanded, read_text
from orzoo.utils.parsing import parse_json
from orzoo.utils.progress import progress

MOST_BYTES = 50 * 10**9  # of one download

_MAP = "data_map.json"


class Listed(NamedTuple):
    url: str
    md5: str


class Folder:
    def __init__(self, path: PathLike) -> None:
        self.path = expanded(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file; name a folder")

    def names(self) -> list[str]:
        if not self.path.is_dir():
            return []
        with os.scandir(self.path) as entries:
            return sorted(entry.name for entry in entries if entry.is_file())

    @cached_property
    def listed(self) -> dict[str, Listed]:
        """By file name."""
        for name in self.names():
            if name.lower() == _MAP:
                return _read_map(self.path / name)
        return {}

    def download(self, name: str) -> None:
        from orzoo.benchmarks.download import download
        from orzoo.utils.http import Failed

        with progress() as bar:
            job = bar.add_task(name, total=None)

            def report(received: int) -> None:
                bar.update(job, description=f"{name}: {received / 1e6:,.0f} MB")

            try:
                download(*self.listed[name], MOST_BYTES, self.path / name, report)
            except Failed as failure:
                raise InputError(f"cannot download {name} from {failure}") from None


def _read_map(path: Path) -> dict[str, Listed]:
    entries = parse_json(read_text(path), path)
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
