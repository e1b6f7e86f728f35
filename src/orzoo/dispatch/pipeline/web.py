"""What the clients of outside services share: pacing, retries, refusals and the cache."""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from time import sleep
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from filelock import FileLock

from orzoo.utils.errors import InputError
from orzoo.utils.files import cache_folder, read_text, write_text
from orzoo.utils.http import Failed, refusal, retrying, shown_host
from orzoo.utils.validate import check_number

T = TypeVar("T")

CACHE_VERSION = 1
PAUSES = (0.0, 2.0)  # seconds before each further attempt, besides the interval
TIMEOUT = (3.05, 45.0)  # seconds to connect, and seconds of silence once connected
LONGEST_WAIT = 60  # seconds that a server's Retry-After may ask for
_HEADERS = {"User-Agent": f"orzoo/{version('orzoo')} (London dispatch tasks)"}


class Unavailable(InputError):
    """The server is down or busy. The request itself may be sound."""


def host_of(service: str, url: str) -> str:
    """A service's host as messages show it. An address that is not a URL is refused.

    Args:
        service: Its name, for the refusal.
        url: Its address.
    """
    if (host := shown_host(url)) is None:
        raise InputError(f"the address of {service} must be a URL such as http://127.0.0.1:5000")
    return host


class Service:
    """A JSON service. All who share a cache ask it in turn, `interval` seconds apart.

    Args:
        name: Names it in messages and in the cache.
        url: Its base address.
        interval: Seconds before each request.
    """

    def __init__(self, name: str, url: str, interval: float) -> None:
        self.name, self.url, self.label = name, url, f"{name} at {host_of(name, url)}"
        self.interval = check_number("interval", interval, most=3600)

    def get(
        self, path: str, query: Mapping[str, Any], read: Callable[[Any], T], keep: bool = True
    ) -> T:
        """What `read` makes of the reply. Only a reply that it accepts is cached.

        Args:
            path: Follows the base address.
            query: The request's parameters.
            read: Checks the reply's JSON, and converts it.
            keep: Whether to cache the reply.
        """
        base = urlsplit(self.url)
        url = base._replace(path=base.path.rstrip("/") + path).geturl()
        folder = cache_folder() / "dispatch" / self.name.lower()
        file = folder / f"{_digest([CACHE_VERSION, url, query])}.json"
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f"{_digest(self.label)}.lock"):
            with suppress(ValueError, LookupError, TypeError):  # absent or damaged: ask again
                return read(json.loads(read_text(file))["reply"])
            reply = self._ask(url, query)
            result = read(reply)
            if keep:
                write_text(file, json.dumps({"format_version": CACHE_VERSION, "reply": reply}))
            return result

    def _ask(self, url: str, query: Mapping[str, Any]) -> Any:
        def attempt() -> requests.Response:
            sleep(self.interval)  # under the lock, so it follows whichever process asked last
            answer = requests.get(url, params=query, headers=_HEADERS, timeout=TIMEOUT)
            if not answer.ok:
                raise refusal(answer)
            return answer

        try:
            answer = retrying(attempt, self.label, PAUSES, longest=LONGEST_WAIT)
        except Failed as failure:
            kind = Unavailable if failure.passing else InputError
            raise kind(f"{self.label}: {failure}{_cause(failure.answer)}") from None
        try:
            return answer.json()
        except ValueError:
            raise InputError(f"{self.label} did not answer in JSON; check its address") from None


def _digest(key: Any) -> str:
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()


def _cause(answer: Any) -> str:
    """Open-Meteo gives a `reason`, OSRM a `message`, and Nominatim a `message` in an `error`."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        body = answer.json()
        cause = body.get("reason") or body.get("message") or body["error"]["message"]
        return f" ({' '.join(cause.split())[:200]})"
    return ""
