"""Auto-reset in each mode, beside `reset()` after as many steps as an episode has."""

from dataclasses import replace

from _sides import Side, coloring, grid, routing

BATCHES, SHARE_A_PROCESS = (64, 1024), True
SIDES = {}
for ours in (routing("CVRPTW"), coloring(20), grid(256, max_cycles=256)):
    SIDES[ours.name] = Side(ours)
    for mode in ("same_step", "next_step"):
        automatic = replace(ours.given(autoreset=mode), resets=False)
        SIDES[f"{ours.name} {mode}"] = Side(automatic, ours.name)
