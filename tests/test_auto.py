"""What `compile="auto"`, the default, does."""

import subprocess
import sys

import gymnasium
import pettingzoo
import pytest

import orzoo
from orzoo.compiler import stepper
from orzoo.routing import Rule
from tests.contract.support import small

TINY = small("GraphColoring")


@pytest.fixture(autouse=True)
def as_a_user(monkeypatch):
    monkeypatch.delenv("ORZOO_COMPILE")
    monkeypatch.setattr(stepper, "_SAID", set())


def compiles(name="GraphColoring", **options):
    batch = orzoo.make_batch(name, **small(name, **options))
    batch.reset(0)
    batch.step(batch.sample_action())
    return batch.compiled


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "make",
    [
        gymnasium.make,
        gymnasium.make_vec,
        lambda name, **options: pettingzoo.make("aec", name, **options),
        lambda name, **options: pettingzoo.make("parallel", name, **options),
    ],
)
def test_every_api_compiles_unasked(make):
    env = make("orzoo/GraphColoring-v0", **TINY)
    env.reset(seed=0)
    assert env.unwrapped.batch.compiled


@pytest.mark.filterwarnings("error")
def test_the_environment_turns_off_auto_alone(monkeypatch):
    assert (compiles(), compiles(compile="auto"), compiles(compile=False)) == (True, True, False)
    monkeypatch.setenv("ORZOO_COMPILE", "0")
    assert (compiles(), compiles(compile="auto"), compiles(compile=True)) == (False, False, True)


@pytest.mark.filterwarnings("error")
def test_an_instance_with_one_vehicle_compiles():
    batch = orzoo.make_batch("Routing", 3, instance={"distance": [[0, 1], [1, 0]]})
    batch.reset(0)
    assert batch.compiled
    assert len(batch.spec.agents) == 1


def test_with_a_users_rule_it_says_once_how_to_go_faster():
    class Short(Rule):
        def allows(self, move):
            return move.vehicle.stops < 2

    with pytest.warns(UserWarning, match="Pass compile=True") as said:
        assert not any(compiles("CVRP", extra_rules=[Short()]) for _ in range(3))
    assert len(said) == 1


def test_without_a_compiler_it_says_once_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("ORZOO_CACHE", str(tmp_path))
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.warns(UserWarning, match="install no-such-compiler") as said:
        assert not any(compiles(num_nodes=size) for size in (3, 3, 4))
    assert len(said) == 1


def test_a_build_that_is_interrupted_is_made_at_the_next_reset(monkeypatch):
    def interrupted(step):
        raise KeyboardInterrupt

    batch = orzoo.make_batch("GraphColoring", **TINY)
    with monkeypatch.context() as patch:
        patch.setattr(stepper.NativeStep, "load", interrupted)
        with pytest.raises(KeyboardInterrupt):
            batch.reset(0)
    batch.reset(0)
    assert batch.compiled


def test_a_seed_gives_the_same_bits_with_a_cold_cache_and_a_warm_one(monkeypatch, tmp_path):
    code = """import gymnasium, hashlib, orzoo
envs, digest = gymnasium.make_vec("orzoo/CVRPTW-v0", 256, num_nodes=9), hashlib.md5()
digest.update(envs.reset(seed=0)[0])
for _ in range(300):
    for array in envs.step(envs.batch.sample_action().numpy())[:4]:
        digest.update(array)
print(digest.hexdigest(), bool(envs.batch._stepper._begin))"""
    monkeypatch.setenv("ORZOO_CACHE", str(tmp_path))
    cold, warm = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(2))
    assert cold == warm
    assert cold.split()[1] == b"True"
