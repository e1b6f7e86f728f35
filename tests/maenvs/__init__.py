import pytest

pytest.importorskip("tensordict", reason="the extra `maenvs` is not installed")
