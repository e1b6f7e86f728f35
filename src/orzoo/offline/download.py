"""A checked download of a file that `data_map.json` lists."""

import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO

import pooch
import requests

from orzoo.benchmarks import download as plumbing
from orzoo.core.errors import InputError
from orzoo.core.files import replacing
from orzoo.core.urls import shown_host
from orzoo.offline.progress import progress


def download(url: str, md5: str, target: Path) -> None:
    """Put the file at `target`, whole and with that MD5, or leave what is there."""
    if (host := shown_host(url)) is None:
        raise InputError(f"cannot download {target.name}: its url is no HTTP address")
    failure = f"cannot download {target.name} from {host}"
    for pause in (*plumbing.PAUSES, None):
        try:
            with replacing(target) as scratch, progress() as bar:
                job = bar.add_task(f"fetching {target.name} (MB)", total=None)
                with scratch.open("wb") as file:
                    _fetch(url, file, lambda size, bar=bar, job=job: bar.advance(job, size / 1e6))
                if pooch.file_hash(str(scratch), "md5") != md5:
                    raise InputError(f"{failure}: what arrived does not have the listed MD5")
            return
        except requests.RequestException as error:
            reason, passing = plumbing._diagnose(error)
            if pause is None or not passing:
                raise InputError(f"{failure}: {reason}") from None
            time.sleep(pause)


def _fetch(url: str, file: BinaryIO, report: Callable[..., None]) -> None:
    sink = SimpleNamespace(write=lambda chunk: report(file.write(chunk)), flush=file.flush)
    pooch.HTTPDownloader(chunk_size=2**20, timeout=plumbing.TIMEOUT)(url, sink, None)
