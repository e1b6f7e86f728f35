"""One contender of `benchmark.py`: it reads how long to run, and answers with its rate.

A case has `ours(size, compile)` and `peer(size)`. Each returns a function that plays a stretch
and says how many environment steps that was. `IMPORTS` names each side's modules.
"""

import importlib
import json
import os
import resource
import sys
import time


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def main(name: str, side: str, size: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    case = importlib.import_module(name)
    for module in case.IMPORTS["peer" if side == "peer" else "ours"]:
        importlib.import_module(module)
    imported = peak_megabytes()
    play = case.peer(int(size)) if side == "peer" else case.ours(int(size), side == "compiled")
    for line in sys.stdin:
        began, steps = time.process_time(), 0
        while not steps or time.process_time() - began < float(line):
            steps += play()
        rate = steps / (time.process_time() - began)
        answer = {"rate": rate, "megabytes": peak_megabytes() - imported}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
