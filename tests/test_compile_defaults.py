"""What compiles unasked, and what must not: work that would not repay a build, and datasets."""

import json

import pytest

import orzoo
from orzoo.compiler import cache
from orzoo.testing import check_game
from tests.test_runner import TWO


@pytest.fixture
def builds(monkeypatch):
    """With compiling as the default, the sources that are asked for."""
    asked, content = [], cache._content
    monkeypatch.delenv("ORZOO_COMPILE", raising=False)
    monkeypatch.setattr(cache, "_LOADED", {})
    monkeypatch.setattr(cache, "_content", lambda *call: asked.append(call) or content(*call))
    return asked


@pytest.mark.parametrize(
    ("flag", "compiled"), [("", True), ("--no-compile", False), ("--set compile=false", False)]
)
def test_a_run_compiles_unless_told_not_to(builds, command, flag, compiled):
    result = command(f"run GraphColoring --json {flag}").result
    assert result["compiled"] == bool(builds) == compiled


@pytest.mark.parametrize(
    "lines",
    [
        ["eval CVRP --suite test/servs_25_agents_10/3 --suite validation/servs_25_agents_25/3"],
        ["run CVRP --instance two.json --no-compile --save best.sol", "check two.json best.sol"],
        ["run GraphColoring --instance one.col --no-compile --save best", "check one.col best"],
    ],
)
def test_a_suite_and_a_check_make_no_build(builds, command, tmp_path, lines):
    (tmp_path / "two.json").write_text(json.dumps(TWO))
    (tmp_path / "one.col").write_text("p edge 3 1\ne 1 2\n")
    for line in lines:
        command(line)
    assert not builds


def test_the_contract_builds_only_to_compare(builds):
    check_game("GraphColoring", ["rewards", "returns"], num_nodes=4)
    assert not builds


@pytest.mark.parametrize("options", [{}, {"compile": True}])
def test_a_dataset_is_played_eagerly(builds, tmp_path, options):
    env = orzoo.offline.make("CVRP", num_nodes=6, **options)
    train, _ = env.get_dataset(data_type="low", train_num=2, need_val=False, path=tmp_path)
    assert (len(train["index"]), builds) == (2, [])
