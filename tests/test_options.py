"""Options as `orzoo list` and the reference show them."""

import pytest

import orzoo
from orzoo.registry import described_options


@pytest.mark.parametrize("env_id", [one for one in orzoo.ids() if one.startswith("orzoo/")])
def test_every_option_has_one_line_of_help(env_id):
    lines = {name: len(one.help.splitlines()) for name, one in described_options(env_id).items()}
    assert lines == dict.fromkeys(lines, 1)
