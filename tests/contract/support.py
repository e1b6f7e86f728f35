"""The contract is run on every id. Each family describes itself in tests/<family>/contract.py."""

import importlib

import pytest
import torch

import orzoo
from orzoo.registry import FAMILY_OF

NAMES = list(FAMILY_OF)
# One id of each family, for checks of the runner that are too slow to repeat for all.
LEADS = ["CVRPTW", "Grid", "GraphColoring", "LondonDispatch"]

every_id = pytest.mark.parametrize("name", NAMES)
each_family = pytest.mark.parametrize("name", LEADS)
both_ways = pytest.mark.parametrize("simultaneous", [False, True], ids=["turns", "together"])


def slowly(names=NAMES, quick=LEADS):
    """For a slow check: `make test` runs it on `quick`, and `make test-all` on every name."""
    cases = [pytest.param(n, marks=[pytest.mark.exhaustive] * (n not in quick)) for n in names]
    return pytest.mark.parametrize("name", cases)


def family(name):
    package = type(FAMILY_OF[name]).__module__.split(".")[1]
    return importlib.import_module(f"tests.{package}.contract")


def small(name, **options):
    return family(name).small(name) | options


def make(name, size=5, **options):
    return orzoo.make_batch(name, size, **small(name, **options))


def finish(batch, seed=0, policy="random"):
    """Every step of an episode, the reset first, and the actions between them."""
    steps, actions = [batch.reset(seed)], []
    act = orzoo.make_policy(policy, batch)
    while not steps[-1].done.all():
        actions.append(act(steps[-1]))
        steps.append(batch.step(actions[-1]))
    return steps, actions


def total(steps):
    return sum(step.reward.double() for step in steps)


def assert_same(left, right, rows=slice(None), other_rows=slice(None), tolerance=0.0):
    """Two steps show the same: numbers within the tolerance, all else exactly."""

    def shown(step):
        names = ("action_mask", "agent", "reward", "agent_rewards", "terminated", "truncated")
        seen = step.observation if isinstance(step.observation, dict) else {"": step.observation}
        return {name: getattr(step, name) for name in names} | seen | step.info

    torch.testing.assert_close(
        {name: value[rows].cpu() for name, value in shown(left).items()},
        {name: value[other_rows].cpu() for name, value in shown(right).items()},
        rtol=tolerance,
        atol=tolerance,
    )
