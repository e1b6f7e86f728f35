"""Time the dispatch tools on the hardest task, and the RL game at two batch sizes, on one thread.

The tools are timed over a day of a plain dispatcher: it looks, tries to append each pending request
to each route, and ticks. The two batches play the test split and take turns round by round.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from statistics import median
from typing import Any

import torch

import orzoo
from orzoo.dispatch import Episode, load_tasks

SIZES, ROUNDS, STEPS = (1, 256), 5, 100


def time_tools() -> dict[str, list[float]]:
    """Milliseconds for each call, by tool."""
    episode = Episode(max(load_tasks(), key=lambda task: task.difficulty))
    times, tried = defaultdict(list), set()

    def call(name: str, **arguments: Any) -> dict[str, Any]:
        began = time.perf_counter()
        reply = episode.call(name, arguments)
        times[name].append(1000 * (time.perf_counter() - began))
        return reply.data

    while not episode.finished:
        for request in call("list_pending_requests")["requests"]:
            if request["id"] in tried:
                continue
            tried.add(request["id"])
            for vehicle in call("get_state").get("vehicles", []):
                stops = len(vehicle["route"])
                ids = {"request_id": request["id"], "vehicle_id": vehicle["id"]}
                places = {"pickup_position": stops, "dropoff_position": stops + 1}
                if "error" not in call("assign", **ids, **places):
                    break
        call("tick", minutes=15)
    return times


def rates(policy: str, size: int) -> Iterator[float]:
    """Decisions per second of CPU time in each round, resets included."""
    batch = orzoo.make_batch("LondonDispatch", size, split="test", autoreset=True)
    step, act = batch.reset(0), orzoo.make_policy(policy, batch)
    while True:
        began = time.process_time()
        for _ in range(STEPS):
            step = batch.step(act(step))
        yield size * STEPS / (time.process_time() - began)


def main() -> None:
    torch.set_num_threads(1)
    times = time_tools()
    for name, own in {**times, "all": list(chain(*times.values()))}.items():
        print(f"{name:<22}{len(own):>4} calls, median {median(own):.1f} ms")
    for policy in ("random", "greedy"):
        batches = [rates(policy, size) for size in SIZES]
        rounds = [[next(batch) for batch in batches] for _ in range(ROUNDS)]
        single, many = map(median, zip(*rounds, strict=True))
        ratio = median(many / single for single, many in rounds)
        print(f"{policy}: {single:,.0f} decisions/s alone, {many:,.0f} at {SIZES[1]}, {ratio:.0f}x")


if __name__ == "__main__":
    main()
