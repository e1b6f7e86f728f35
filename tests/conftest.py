import json
import os
import shlex
import sys
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings

from orzoo.cli import main
from tests.support import DATA

os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ["ORZOO_COMPILE"] = "0"  # a build takes seconds; the tests of compiled code ask for it

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

torch.set_num_threads(1)  # the tests run side by side, on small tensors


def pytest_terminal_summary(terminalreporter):
    if not DATA.is_dir():
        terminalreporter.write_line(
            "../shared is absent, so the tests that need it were skipped: those of published "
            "instances and solutions, of reference episodes, and of Ray workers.",
            yellow=True,
        )


@pytest.fixture(autouse=True)
def forget_users_modules(tmp_path_factory):
    """Or the next test that writes a `mine.py` would import this test's."""
    known = set(sys.modules)
    yield
    for name in sys.modules.keys() - known:
        file = "." not in name and getattr(sys.modules[name], "__file__", None)
        if file and file.startswith(str(tmp_path_factory.getbasetemp())):
            del sys.modules[name]


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder. It gives `out`, `err` and, with --json, `result`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line, status=0):
        ended = main(shlex.split(line))
        out, err = capsys.readouterr()
        assert ended == status, err
        result = json.loads(out) if out and "--json" in line else None
        return SimpleNamespace(out=out, err=err, result=result)

    return run
