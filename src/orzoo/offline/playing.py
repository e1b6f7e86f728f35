"""Which seed a trajectory has, and playing the episodes of some seeds."""

import zlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from orzoo.core.batch import Batch, Step
from orzoo.core.layout import Layout
from orzoo.offline.behavior import Behavior
from orzoo.offline.task import Task

SPLITS = ("train", "val")
MOST_EPISODES = 2**31

_MOST_NUMBERS = 2**21  # in the observations of one batch that is not recorded


def seeds_of(name: str, label: str, split: str, start: int, stop: int) -> range:
    """They lie far above those that people type, and below 2**53, so that JSON keeps them."""
    family = 2**20 + zlib.crc32(f"{name}/{label}".encode()) % 2**20
    first = (family * len(SPLITS) + SPLITS.index(split)) * MOST_EPISODES
    return range(first + start, first + stop)


def layout_of(batch: Batch) -> Layout:
    """Of the flat observation on the Gymnasium face."""
    return Layout(batch.spec, joint=batch.spec.simultaneous)


def play(batch: Batch, behavior: Behavior) -> Iterator[tuple[Step, Tensor, Step]]:
    """Each step of a batch that has just been reset: before, the action, and after."""
    step, policy = batch.last, behavior.on(batch)
    while not step.done.all():
        with torch.no_grad():
            action = policy(step)
        before, step = step, batch.step(action)
        yield before, torch.tensor(np.asarray(action).copy()), step


def returns(task: Task, behavior: Behavior, seeds: range) -> np.ndarray:
    """float64 [episodes]"""
    batch, totals = task.batch(), []
    rows = max(1, _MOST_NUMBERS // layout_of(batch).size)
    for start in range(0, len(seeds), rows):
        batch.batch_size = len(part := seeds[start : start + rows])
        batch.reset(part)
        totals.append(sum(after.reward.double() for *_, after in play(batch, behavior)))
    return np.concatenate(totals)
