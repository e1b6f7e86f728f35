"""The smallest and the most hopeless days, on every API and with every policy."""

import gymnasium as gym
import pettingzoo
import pytest

import orzoo
from tests.contract.support import finish, total
from tests.dispatch.contract import assert_sound
from tests.dispatch.support import CALL, Desk, assert_checked, breakdown, day, ride, van

ID = "orzoo/LondonDispatch-v0"
ESTIMATED = {"distance_matrix_km": (), "duration_matrix_min": ()}


def short(*rides, fleet=1, **changes):
    """One tick."""
    return day(*rides, **{"fleet": fleet, "horizon": 60, "tick_minutes": 60} | changes)


def at_one_spot(count, name="Here"):
    return [{"idx": idx, "name": name, "lat": 51.4, "lon": -0.1} for idx in range(count)]


# Each with the kilometres in which greedy serves its one request, or None if it cannot.
DAYS = {
    "one request, one vehicle": (short(ride(1, 2)), 20),
    "one node": (short(ride(0, 0, service_time=0), nodes=at_one_spot(1), **ESTIMATED), 0),
    "equal coordinates": (short(ride(1, 2), nodes=at_one_spot(3), **ESTIMATED), 0),
    "odd names": (short(ride(1, 2), nodes=at_one_spot(6, "\0{0}\n\U0001f68c"), id=""), 20),
    "too large a party": (short(ride(1, 2, passengers=25)), None),
    "a closed window": (short(ride(5, 4, pickup=(0, 0))), None),
    "broken from the start": (short(ride(1, 2, passengers=20), events=[breakdown(0)]), None),
    "no shift": (short(ride(1, 2, passengers=20), fleet=[van(shift_end=0)]), None),
    "a day of one minute": (short(ride(1, 2), horizon=1), None),
}
every_day = pytest.mark.parametrize(("task", "km"), DAYS.values(), ids=DAYS)


def greedy_return(km):
    """An assignment, a delivery and the terminal reward after one call of 20; or one idle tick."""
    if km is None:
        return CALL - 1
    return 2 * CALL + 0.05 * (1 - km / 50) + 0.1 + 0.5 * (1.5 + 0.2 * 19 / 20)


def last_vehicle(mask):
    """Greedy, on these days."""
    return 6 * int(mask[6])


@every_day
@pytest.mark.parametrize("policy", ["random", "greedy", "expert"])
def test_every_policy_passes_the_checker(task, km, policy):
    if policy == "expert":
        pytest.importorskip("ortools")
    batch = orzoo.make_batch(ID, 6 if policy == "random" else 1, task=task)
    steps, _ = finish(batch, policy=policy)
    assert total(steps).tolist() == pytest.approx([one["return"] for one in batch.results()])
    for row in range(len(steps[0].done)):
        assert_sound(batch, row)
    if policy == "greedy" or (policy == "expert" and km is not None):
        result = batch.results()[0]
        assert (result["served"], result["km"]) == (km is not None, km or 0)
        assert result["return"] == pytest.approx(greedy_return(km))


@every_day
def test_every_api_pays_the_same(task, km):
    paid = {}

    env = gym.make(ID, task=task, render_mode="rgb_array")
    seen, info = env.reset(seed=0)
    before = env.render()
    assert seen in env.observation_space
    seen, paid["gym"], done, _, _ = env.step(last_vehicle(info["action_mask"]))
    assert done
    assert seen in env.observation_space
    assert (before != env.render()).any()
    action = last_vehicle(info["action_mask"])

    vector = gym.make_vec(ID, 2, task=task)
    vector.reset(seed=0)
    paid["vector"] = vector.step([action] * 2)[1][1]

    parallel = pettingzoo.make("parallel", ID, task=task)
    parallel.reset(seed=0)
    paid["parallel"] = parallel.step({"dispatcher": action})[1]["dispatcher"]

    aec = pettingzoo.make("aec", ID, task=task)
    aec.reset(seed=0)
    aec.step(action)
    paid["aec"] = aec.last()[1]

    compiled = orzoo.make_batch(ID, 1, task=task, compile=True)
    compiled.reset(0)
    paid["compile=True"] = compiled.step([action]).reward.item()

    desk = Desk(task)
    paid["tools"] = (desk.assign(0).reward if action else 0) + desk.tick(60).reward
    assert_checked(task, desk.solution(), desk.metrics())
    assert paid == pytest.approx(dict.fromkeys(paid, greedy_return(km)))
