"""Small instances, and playing chosen moves on them."""

import orzoo
from tests.routing.contract import assert_sound


def line(*places, **fields):
    """An instance on a line, with one vehicle unless told otherwise. Node 0 is at 0."""
    return {"coords": [[x, 0] for x in (0, *places)], "num_vehicles": 1, **fields}


def without_waiting(name):
    """The option for MAEnvs4VRP's rule, in a problem that has calls."""
    return {"wait": False} if name in ("DVRPTW", "DSVRPTW") else {}


def start(name, instance, size=1, **options):
    batch = orzoo.make_batch(name, size, instance=instance, **options)
    batch.reset(seed=0)
    return batch


def play(batch, *actions):
    """The steps of a batch of one. In a simultaneous game an action is a list, by vehicle."""
    return [batch.step([action]) for action in actions]


def bits(mask):
    return "".join(str(int(flag)) for flag in mask.flatten())


def mask_after(name, instance, *actions, **options):
    """The mask, as 0s and 1s, after some legal moves."""
    batch = start(name, instance, on_illegal="raise", **options)
    play(batch, *actions)
    return bits(batch.last.action_mask)


def outcome(name, instance, policy="expert", **options):
    """The results of one episode, which the checker has found sound."""
    batch = start(name, instance, on_illegal="raise", **options)
    act = orzoo.make_policy(policy, batch)
    while not batch.last.done.all():
        batch.step(act(batch.last))
    assert_sound(batch, 0)
    return batch.results()[0]


def earned(steps):
    return sum(step.reward.item() for step in steps)


def random_steps(batch, seed=0):
    """Each step of a random episode, the reset first, while the batch stands at that step."""
    step = batch.reset(seed)
    yield step
    while not step.done.all():
        step = batch.step(batch.sample_action())
        yield step
