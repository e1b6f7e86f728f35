"""The addresses that users give for mirrors and services."""

from contextlib import suppress
from urllib.parse import urlsplit

import requests


def shown_host(url: str) -> str | None:
    """All that messages show of a URL, which may hold a password or a key.

    None if it is no HTTP address that could be requested.
    """
    with suppress(ValueError):
        requests.Request("GET", url).prepare()
        if (parts := urlsplit(url)).scheme in ("http", "https"):
            return parts.netloc.rpartition("@")[2]
    return None
