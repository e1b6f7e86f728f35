"""Every routing problem with 101 nodes and 25 vehicles: beside CVRPTW, and beside itself eager."""

from _sides import VEHICLES, Side, routing

from orzoo.routing.problems import PROBLEMS

SHARE_A_PROCESS = True
_DEPOTS = {"num_depots": 5, "num_agents": VEHICLES // 5}  # the vehicles are counted per depot
SIDES = {}
for name in PROBLEMS:
    ours = routing(name, **(_DEPOTS if name in ("MDVRPTW", "MTDVRP", "GMTDVRP") else {}))
    SIDES[f"{name} compiled"] = Side(ours, "CVRPTW compiled")
    SIDES[f"{name} eager"] = Side(ours.given(compile=False), f"{name} compiled")
