import sys

import pytest

from orzoo.compiler.cuda.card import card_of
from tests.cuda.emulation import Driver, emulate


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the CUDA back end is for Linux")
    return Driver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def emulated(driver, monkeypatch):
    emulate(monkeypatch, driver)
    yield driver
    card_of.cache_clear()
    assert driver.library.contexts_pushed() == 0
