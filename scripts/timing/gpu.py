"""On a GPU, compiled beside eager, with same-step auto-reset and by the wall clock."""

from functools import partial

import torch
from _sides import Ours, Play, Side, coloring, routing

import orzoo

BATCHES = (64, 1024, 8192, 65536)
SHARE_A_PROCESS = True
_CARD = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"


def on_the_card(ours: Ours, compile: bool, size: int) -> Play:
    options = ours.options | {"compile": compile, "autoreset": True}
    batch = orzoo.make_batch(ours.name, size, device="cuda", **options)
    batch.reset(seed=0)

    def play() -> int:
        for _ in range(ours.steps):
            step = batch.step(batch.sample_action())
            _ = step.observation, step.reward, step.done
        torch.cuda.synchronize()
        assert batch.compiled == compile
        return ours.steps * size

    return play


SIDES = {}
for ours in (routing("CVRPTW"), coloring(20)):
    eager, compiled = (f"{ours.name} {how} on {_CARD}" for how in ("eager", "compiled"))
    SIDES[eager] = Side(partial(on_the_card, ours, False), threads=1)
    SIDES[compiled] = Side(partial(on_the_card, ours, True), eager, threads=1)
