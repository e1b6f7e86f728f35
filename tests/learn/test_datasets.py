"""Offline datasets that a trained policy plays."""

import shutil

import pytest

import orzoo
from orzoo import InputError, offline
from orzoo.learn.policy import WEIGHTS
from tests.learn.support import SMALL, trained


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def collect(policy):
    return offline.collect("CVRP", policy, 3, **SMALL)


def test_a_dataset_is_known_by_its_weights_however_they_are_spelled():
    shutil.copy(WEIGHTS / "CVRP.safetensors", "m.safetensors")
    spellings = ("attention", "Attention", "m.safetensors", "./m.safetensors")
    collections = [collect(policy) for policy in spellings]
    assert [one.played for one in collections] == [3, 0, 3, 0]
    assert len({one.record["policy"]["source"][0]["md5"] for one in collections}) == 1
    shutil.copy(trained("other.safetensors"), "m.safetensors")
    assert collect("m.safetensors").played == 3


def test_weights_that_change_meanwhile_are_not_stored_under_the_old_name(tmp_path):
    shutil.copy(WEIGHTS / "CVRP.safetensors", "m.safetensors")
    collection = collect("m.safetensors")
    shutil.rmtree("data")
    shutil.copy(trained("other.safetensors"), "m.safetensors")
    with pytest.raises(InputError, match="has changed during the collection"):
        collection.load()
    assert not list(tmp_path.glob("data/*"))


@pytest.mark.parametrize("name", ["attention", "greedy", "random"])
def test_a_policy_of_another_batch_is_refused(name):
    with pytest.raises(InputError, match="give its name or path"):
        collect(orzoo.make_policy(name, orzoo.make_batch("CVRP", 3, **SMALL)))
