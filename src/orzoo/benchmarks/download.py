"""Checked downloads, of benchmarks and of datasets. Imported late, as requests is slow to load."""

import hashlib
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from itertools import islice
from pathlib import Path

import requests
from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

from orzoo.utils.files import replacing
from orzoo.utils.http import shown_host
from orzoo.utils.text import say

PAUSES = (1.0, 2.0)  # seconds before each further attempt
BACKOFFS = 6  # pauses for a busy server: as long as it says, or else doubling from the last above
LONGEST_WAIT, _NOTICED = 900, 3  # seconds
TIMEOUT = (3.05, 30.0)  # seconds to connect, and seconds of silence once connected

_HASHES = {32: ("md5", "MD5"), 64: ("sha256", "SHA-256")}  # by their hex digits

Report = Callable[[int], object]  # is told how many bytes have come


class Failed(Exception):
    """The message follows "cannot download FILE from"."""

    def __init__(
        self, reason: str, passing: bool = False, busy: bool = False, wait: float | None = None
    ) -> None:
        super().__init__(reason)
        self.passing = passing  # whether another attempt may go better
        self.busy, self.wait = busy, wait  # whether the server asks for a pause, and its seconds


def download(
    url: str,
    digest: str,
    most: int,
    target: Path,
    report: Report,
    session: requests.Session | None = None,
) -> None:
    """Put at `target` a file of that MD5 or SHA-256 and `most` bytes at most, or change nothing.

    Downloads that share a `session` share a connection.
    """
    if (host := shown_host(url)) is None:
        raise Failed("its url: that is no HTTP address")
    # urllib3's own retries would miss a broken or wrong transfer, and wait out an offline machine.
    pauses, backoffs = iter(PAUSES), (PAUSES[-1] * 2**k for k in range(BACKOFFS))
    with nullcontext(session) if session else requests.Session() as session:
        while True:
            try:
                return _attempt(session, url, digest, most, target, report)
            except Failed as failure:
                pause = next(backoffs if failure.busy else pauses, None)
                if pause is None or not (failure.passing or failure.busy):
                    raise Failed(f"{host}: {failure}") from None
                pause = failure.wait or pause
                if pause > LONGEST_WAIT:
                    raise Failed(f"{host}: {failure}, and to wait {pause:,.0f} s") from None
                if pause > _NOTICED:
                    say(host, f"{failure}; waiting {pause:.0f} s")
                time.sleep(pause)


def _attempt(
    session: requests.Session, url: str, wanted: str, most: int, target: Path, report: Report
) -> None:
    algorithm, label = _HASHES[len(wanted)]
    digest = hashlib.new(algorithm, usedforsecurity=False)
    try:
        with session.get(url, stream=True, timeout=TIMEOUT) as answer:
            if not answer.ok:
                raise _refused(answer)
            with replacing(target) as scratch, scratch.open("wb") as file:
                for chunk in answer.iter_content(2**16):
                    if file.tell() + len(chunk) > most:
                        raise Failed(f"the server sent more than {most:,} bytes")
                    file.write(chunk)
                    digest.update(chunk)
                    report(file.tell())
                if digest.hexdigest() != wanted:
                    raise Failed(f"what arrived does not have the listed {label}", passing=True)
    except requests.RequestException as error:
        raise _diagnosed(error) from None


def _refused(answer: requests.Response) -> Failed:
    status, wait = answer.status_code, None
    with suppress(InvalidHeader):
        wait = Retry().get_retry_after(answer.raw)
    with suppress(requests.RequestException):  # an unread page would cost the connection
        list(islice(answer.iter_content(2**16), 2))
    passing = status == 408 or status >= 500
    busy = status == 429 or (wait is not None and (passing or status == 403))
    return Failed(f"the server answered HTTP {status}", passing, busy, wait)


def _diagnosed(error: requests.RequestException) -> Failed:
    """In our own words, as the error's would show the whole URL."""
    if isinstance(error, requests.exceptions.SSLError):
        return Failed("no trusted TLS connection")
    if error.args and isinstance(error.args[0], MaxRetryError):  # it failed before any answer
        return Failed("no connection")
    return Failed("the transfer broke off", passing=True)
