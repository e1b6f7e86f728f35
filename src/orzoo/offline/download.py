"""A checked download of a file that `data_map.json` lists."""

from pathlib import Path
from types import SimpleNamespace

import pooch

from orzoo.benchmarks.download import TIMEOUT, failure_of
from orzoo.core.errors import InputError
from orzoo.core.files import replacing
from orzoo.core.progress import progress
from orzoo.core.urls import shown_host


def download(url: str, md5: str, target: Path) -> None:
    """Put the file at `target`, whole and with that MD5, or leave what is there."""
    if (host := shown_host(url)) is None:
        raise InputError(f"cannot download {target.name}: its url is no HTTP address")
    failure = f"cannot download {target.name} from {host}"

    def attempt() -> None:
        with replacing(target) as scratch, progress() as bar:
            job = bar.add_task(target.name, total=None)

            def write(chunk: bytes) -> None:
                file.write(chunk)
                bar.update(job, description=f"{target.name}: {file.tell() / 1e6:,.0f} MB")

            with scratch.open("wb") as file:
                sink = SimpleNamespace(write=write, flush=file.flush)
                pooch.HTTPDownloader(chunk_size=2**20, timeout=TIMEOUT)(url, sink, None)
            if pooch.file_hash(str(scratch), "md5") != md5:
                raise InputError(f"{failure}: what arrived does not have the listed MD5")

    if reason := failure_of(attempt):
        raise InputError(f"{failure}: {reason}")
