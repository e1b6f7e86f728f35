import importlib

import pytest

from tests.support import ROOT


@pytest.fixture
def script(monkeypatch):
    """Imports a script, with its neighbours in reach."""
    pytest.importorskip("tensorboard")
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module
