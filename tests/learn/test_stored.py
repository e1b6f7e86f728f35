"""A checkpoint that a released version wrote must always play, and resume."""

import shutil

import pytest

import orzoo
from orzoo import learn
from tests.learn.support import played
from tests.support import ROOT

STORED = ROOT / "tests/stored/attention-v1.safetensors"


def test_a_checkpoint_of_version_1_plays_as_it_did():
    record = learn.describe(STORED)
    assert (record.env_id, record.iteration, record.settings.width) == ("orzoo/CVRP-v0", 1, 16)
    batch = orzoo.make_batch(record.env_id, **record.options, capacity=26.5)
    assert played(batch, STORED).item() == pytest.approx(-2.9805, abs=1e-4)
    assert batch.solution(0) == [[3, 2, 1, 4, 5], []]


def test_one_that_was_trained_before_vehicles_could_wait_plays():
    path = STORED.with_stem("attention-v1-dynamic")
    batch = orzoo.make_batch("DVRPTW", 8, **learn.describe(path).options)
    played(batch, path, samples=1)
    assert not batch.last.truncated.any()
    assert batch.metrics()["vehicles"].any()


def test_it_resumes(tmp_path):
    record = learn.train("CVRP", shutil.copy(STORED, tmp_path), resume=True, iterations=2)
    assert [row["iteration"] for row in record.curve] == [0, 1, 2]
    assert record.curve[1]["return"] == -3.4037
