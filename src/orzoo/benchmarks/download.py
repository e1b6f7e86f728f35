"""Checked downloads. Imported only when a file is missing, because pooch is slow to import."""

import os
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pooch
import requests
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress
from urllib3.exceptions import MaxRetryError

from orzoo.benchmarks.catalogue import File
from orzoo.core.errors import InputError
from orzoo.core.files import replacing
from orzoo.core.urls import shown_host

PAUSES = (1.0, 2.0)  # seconds before each further attempt
TIMEOUT = (3.05, 30.0)  # seconds to connect, and seconds of silence once connected


class _WrongContent(Exception):
    """The server sent something else than the catalogue's file."""


class _Sink:
    """Takes what pooch reads and reports it. An answer longer than the file is cut off."""

    def __init__(self, size: int, report: Callable[[int], None]) -> None:
        self.data, self.size, self.report = bytearray(), size, report

    def write(self, chunk: bytes) -> None:
        self.data += chunk
        if len(self.data) > self.size:
            raise _WrongContent
        self.report(len(self.data))

    def flush(self) -> None:
        pass


def download(targets: Mapping[File, Path], label: str) -> None:
    """Put each file at its path, whole or not at all. `label` is what the user asked for."""
    columns = "{task.description}", BarColumn(), DownloadColumn()
    with Progress(
        *columns,
        console=Console(stderr=True, quiet=not sys.stderr.isatty()),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as progress:
        task = progress.add_task(f"Fetching {label}", total=sum(file.size for file in targets))

        def report(before: int, received: int) -> None:
            progress.update(task, completed=before + received)

        done = 0
        for file, target in targets.items():
            _download(file, target, label, partial(report, done))
            done += file.size


def _download(file: File, target: Path, label: str, report: Callable[[int], None]) -> None:
    url = _url(file)

    def attempt() -> None:
        sink = _Sink(file.size, report)
        pooch.HTTPDownloader(chunk_size=2**16, timeout=TIMEOUT)(url, sink, None)
        with replacing(target) as scratch:
            scratch.write_bytes(sink.data)
            if pooch.file_hash(str(scratch)) != file.sha256:
                raise _WrongContent

    if reason := failure_of(attempt):
        raise InputError(
            f"cannot download {file.family}/{target.name} from {shown_host(url)}: {reason}; "
            f"if you have the files, run: orzoo fetch {label} --from DIR"
        )


def failure_of(attempt: Callable[[], None]) -> str | None:
    """Try a download, again if that may help. The answer is why it failed, if it did."""
    # pooch's own retries would also wait out a machine that is offline, and log to stderr.
    pauses = list(PAUSES)
    while True:
        try:
            attempt()
            return None
        except (requests.RequestException, _WrongContent) as error:
            reason, passing = _diagnose(error)
            if not (pauses and passing):
                return reason
        time.sleep(pauses.pop(0))


def _url(file: File) -> str:
    if not (mirror := os.environ.get("ORZOO_MIRROR")):
        return file.url
    url = mirror.rstrip("/") + urlsplit(file.url).path
    if shown_host(url) is None:
        raise InputError("ORZOO_MIRROR must be a base URL such as https://example.org/mirror")
    return url


def _diagnose(error: Exception) -> tuple[str, bool]:
    """What went wrong, and whether another attempt may go better."""
    if isinstance(error, _WrongContent):
        return "what arrived does not have the expected SHA-256", True
    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"the server answered HTTP {status}", status in (408, 429) or status >= 500
    if isinstance(error, requests.exceptions.SSLError):
        return "no trusted TLS connection", False
    if error.args and isinstance(error.args[0], MaxRetryError):  # it failed before any answer
        return "no connection", False
    return "the transfer broke off", True
