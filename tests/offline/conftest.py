import functools
import http.server
import socket
import sys
import threading
from types import SimpleNamespace

import pytest

from orzoo.benchmarks import download


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The default folder of datasets, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("ORZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "data"


@pytest.fixture
def no_network(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it went to the network"))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the folder `root` at `url`, and notes in `asked` what was requested."""
    root, asked = tmp_path / "served", []
    root.mkdir()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "PAUSES", (0.0, 0.0))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path[1:])
            if served.busy:
                served.busy -= 1
                self.send_error(503)
            else:
                super().do_GET()

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{listening.server_port}"
        served = SimpleNamespace(root=root, url=url, asked=asked, busy=0)
        yield served
        listening.shutdown()
