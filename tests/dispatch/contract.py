"""What the contract suite needs to know about dispatch."""

import random
from functools import cache

from tests.dispatch.support import STREET, assert_checked, breakdown, day, drop, jam, ride, van


@cache
def _short_day(seed, requests):
    """Three ticks. All requests but one are there from the start, and each is a decision."""
    rng = random.Random(seed)
    rides = [
        ride(
            *rng.sample(STREET[:4], 2),
            pickup=(rng.randrange(40), rng.randrange(60, 120)),
            passengers=rng.randint(1, 4),
            priority=rng.randint(1, 5),
            released_at=50 * (number == requests - 1),
        )
        for number in range(requests)
    ]
    return day(
        *rides,
        fleet=[van(), van("accessible_van_8")],
        events=[[breakdown(45)], [drop(20, 3)], []][seed % 3],
        traffic=[jam(30, 1, 1, radius_km=1, duration_minutes=40)] * (seed % 3 == 2),
        horizon=180,
        tick_minutes=60,
        id=f"short-{seed}",
        or_tools_baseline_cost=50,
    )


def small(name):
    """Options for a quick game: short days, with a breakdown, a capacity drop or a slowdown."""
    return {"tasks": [_short_day(seed, 6) for seed in range(9)]}


def other_size(name):
    return {"tasks": [_short_day(seed, 8) for seed in range(9, 12)]}


def assert_sound(batch, row):
    assert_checked(batch.instance(row), batch.solution(row), batch.results()[row])
