"""Putting an application on a port."""

import socket
import sys
from typing import Any

import uvicorn

from orzoo.utils.errors import InputError

MOST_BYTES = 65_536  # in a request; a tool call needs a few hundred


def listen(app: Any, host: str, port: int, path: str = "") -> None:
    """Serve until interrupted. The address goes to standard error, as port 0 means any."""
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {shown}:{port}: {error.strerror}") from None
    with listener:
        # asyncio does not set this on a socket that it is handed, and replies would wait 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(f"serving at http://{shown}:{listener.getsockname()[1]}{path}", file=sys.stderr)
        # Connections outlast the clients' own idle limits, so none closes under a call.
        config = uvicorn.Config(
            app, log_level="warning", timeout_keep_alive=60, timeout_graceful_shutdown=5
        )
        uvicorn.Server(config).run([listener])
