"""Checked downloads, of benchmarks and of datasets. Imported late, as requests is slow to load."""

import hashlib
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import requests

from orzoo.utils.files import replacing
from orzoo.utils.http import Failed, refusal, retrying, shown_host

PAUSES = (1.0, 2.0)  # seconds before each further attempt
BACKOFFS = 6  # pauses for a busy server: as long as it says, or else doubling from the last above
TIMEOUT = (3.05, 30.0)  # seconds to connect, and seconds of silence once connected

_HASHES = {32: ("md5", "MD5"), 64: ("sha256", "SHA-256")}  # by their hex digits

Report = Callable[[int], object]  # is told how many bytes have come


def download(
    url: str,
    digest: str,
    most: int,
    target: Path,
    report: Report,
    session: requests.Session | None = None,
) -> None:
    """Put a checked file in place, or change nothing.

    Args:
        url: Where it is.
        digest: Its MD5 or SHA-256, in hex.
        most: Its size limit, in bytes.
        target: Where it goes.
        report: Is told how many bytes have come.
        session: Downloads that share one share a connection.

    Raises:
        Failed: With a message that follows "cannot download FILE from".
    """
    if (host := shown_host(url)) is None:
        raise Failed("its url: that is not an HTTP address")
    backoffs = (PAUSES[-1] * 2**k for k in range(BACKOFFS))
    with nullcontext(session) if session else requests.Session() as session:
        attempt = partial(_attempt, session, url, digest, most, target, report)
        try:
            retrying(attempt, host, PAUSES, backoffs=backoffs, reconnect=False)
        except Failed as failure:
            raise Failed(f"{host}: {failure}") from None


def _attempt(
    session: requests.Session, url: str, wanted: str, most: int, target: Path, report: Report
) -> None:
    algorithm, label = _HASHES[len(wanted)]
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with session.get(url, stream=True, timeout=TIMEOUT) as answer:
        if not answer.ok:
            raise refusal(answer)
        with replacing(target) as scratch, scratch.open("wb") as file:
            for chunk in answer.iter_content(2**16):
                if file.tell() + len(chunk) > most:
                    raise Failed(f"the server sent more than {most:,} bytes")
                file.write(chunk)
                digest.update(chunk)
                report(file.tell())
            if digest.hexdigest() != wanted:
                raise Failed(f"what arrived does not have the listed {label}", passing=True)
