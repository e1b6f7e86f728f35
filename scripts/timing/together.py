"""Simultaneous routing and colouring, compiled beside eager. A step moves every agent."""

from dataclasses import replace

from _sides import Ours, Side, routing

SHARE_A_PROCESS = True
_GAMES = (
    replace(routing("CVRPTW", simultaneous=True), steps=10),
    Ours("GraphColoring", 10, {"simultaneous": True}),
)
SIDES = {}
for ours in _GAMES:
    SIDES[f"{ours.name} eager"] = Side(ours.given(compile=False))
    SIDES[f"{ours.name} compiled"] = Side(ours, f"{ours.name} eager")
