"""Time orzoo beside a peer, in one interleaved run on one core.

    python scripts/benchmark.py cvrptw --peer ../maenvs4vrp

Each contender runs in a process of its own, and they take turns round by round. A rate is
environment steps per second of CPU time, with action sampling, masks, observations and resets
included. Rates are medians over the rounds, and ratios are medians of same-round pairs.
A case is a file in `timing/`, which says how both sides are set up.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median

CASES = Path(__file__).with_name("timing")


def start(case: str, side: str, size: int, peer: Path | None) -> subprocess.Popen:
    """`peer` is a folder to import the peer from, or the Python of a venv that has it."""
    python, env = sys.executable, {**os.environ, "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    if side == "peer" and peer is not None:
        if peer.is_dir():
            env["PYTHONPATH"] = str(peer)
        else:
            python = str(peer)
    command = [python, str(CASES / "_worker.py"), case, side, str(size)]
    return subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def ask(worker: subprocess.Popen, seconds: float) -> dict[str, float]:
    assert worker.stdin
    assert worker.stdout
    worker.stdin.write(f"{seconds}\n".encode())
    worker.stdin.flush()
    return json.loads(worker.stdout.readline() or sys.exit("a contender failed; see above"))


def main() -> None:
    cases = sorted(path.stem for path in CASES.glob("[!_]*.py"))
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("case", choices=cases)
    parser.add_argument("--peer", type=Path, help="its folder, or the Python of its venv")
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 64, 1024])
    parser.add_argument(
        "--paths", nargs="+", choices=["eager", "compiled"], default=["eager", "compiled"]
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="at least, per round")
    args = parser.parse_args()
    if args.peer and not args.peer.exists():
        parser.error(f"{args.peer} does not exist")

    sides = ["peer"] * bool(args.peer) + args.paths
    print(f"{'batch':>6} {'':<9}{'steps/s':>12}{'x peer':>8}{'MB above imports':>18}")
    for size in args.batch:
        with ExitStack() as stack:
            workers = {}
            for side in sides:
                workers[side] = stack.enter_context(start(args.case, side, size, args.peer))
                ask(workers[side], 0)  # builds, and warms up
            rounds = [
                {side: ask(worker, args.seconds) for side, worker in workers.items()}
                for _ in range(args.rounds)
            ]
        for side in sides:
            rate = median(one[side]["rate"] for one in rounds)
            pairs = [one[side]["rate"] / one["peer"]["rate"] for one in rounds if "peer" in one]
            ratio = f"{median(pairs):.1f}" if pairs else ""
            memory = rounds[-1][side]["megabytes"]
            print(f"{size:>6} {side:<9}{rate:>12,.0f}{ratio:>8}{memory:>18.0f}", flush=True)


if __name__ == "__main__":
    main()
