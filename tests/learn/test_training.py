import numpy as np
import pytest
import torch

import orzoo
from orzoo import InputError, learn
from orzoo.learn import reinforce
from orzoo.learn.inputs import Reader
from orzoo.learn.rollout import pick
from orzoo.routing import Feature, write_instance
from orzoo.routing.problems import PROBLEMS
from tests.learn.support import SMALL, TINY, played, same, trained, weights
from tests.routing.contract import assert_sound, small

PLACES = ["x_coordinate", "y_coordinate"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("name", [*PROBLEMS, "Routing"])
def test_every_problem_trains_and_its_checkpoint_plays_soundly(name, out):
    before = weights(trained(out, name, small(name), minutes=0))
    learn.train(name, out, resume=True)
    after = weights(out)
    for part in ("embed.weight", "layers.0.ask.weight", "situate.weight", "describe.weight"):
        assert not torch.equal(before[part], after[part])
    batch = orzoo.make_batch(name, 3, **small(name))
    for samples in (0, 1):
        played(batch, out, samples=samples)
        assert_sound(batch, 2)


def test_a_short_run_beats_the_greedy_rule(out):
    options = {"num_nodes": 11, "num_agents": 10}
    record = learn.train("CVRP", out, options, iterations=60, width=32, layers=1, validate_every=25)
    assert [row["iteration"] for row in record.curve] == [0, 25, 50, 60]
    assert record.curve[-1]["return"] > record.curve[0]["return"]
    assert 0 < record.environment_seconds < record.seconds
    batch = orzoo.make_batch("CVRP", 256, **options)
    assert played(batch, out).mean() > played(batch, "greedy").mean()


@pytest.mark.parametrize("name", ["CVRPTW", "DVRPTW"])
def test_the_gradient_is_that_of_reinforce_worked_step_by_step(name, monkeypatch):
    monkeypatch.setattr(reinforce, "_CPU_MOVES", 1000)
    batch, starts = orzoo.make_batch(name, 3, **small(name)), 4
    reader = Reader(batch)
    model = learn.Settings(**TINY).model(reader)
    actions, play = [], batch.step
    monkeypatch.setattr(batch, "step", lambda action: actions.append(action) or play(action))
    seen = reinforce.explore(model, reader, 7, starts)
    reinforce.add_gradient(model, seen)
    found = [part.grad.clone() for part in model.parameters()]

    batch.reset(7)
    batch.state = batch.state[torch.arange(3).repeat_interleave(starts)]
    log_chance, returns = 0, 0
    for action in torch.stack(actions)[..., None]:
        memory = model.encode(reader.nodes(reader.static()))
        log_chance += model(memory, reader.choices().grouped(12))[:, 0].gather(1, action)
        returns += play(action).reward
    returns = returns.view(3, starts)
    advantage = returns - returns.mean(1, keepdim=True)
    model.zero_grad()
    (-advantage / advantage.std() * log_chance.view(3, starts)).mean().backward()
    expected = [part.grad for part in model.parameters()]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


def test_an_undecided_policy_starts_each_rollout_at_another_customer():
    reader = Reader(orzoo.make_batch("CVRP", 5, **SMALL))
    model = learn.Settings(**TINY).model(reader).requires_grad_(False)
    for part in model.parameters():
        part.zero_()
    firsts = reinforce.explore(model, reader, 0, starts=8).actions[:, :8]
    assert firsts.tolist() == [list(range(1, 9))] * 5


def test_luck_picks_by_the_odds_and_never_a_barred_node():
    log_chances = torch.tensor([0, 0.25, 0, 0.75, 0]).log().expand(5, -1)
    assert pick(log_chances, torch.tensor([0, 0.2, 0.3, 0.99, 1])).tolist() == [1, 1, 3, 3, 3]
    assert pick(log_chances, None).tolist() == [3] * 5


def test_a_seed_repeats_and_global_randomness_is_left_alone(tmp_path):
    state = torch.get_rng_state()
    first, again, other = (
        weights(trained(tmp_path / name, seed=seed))
        for name, seed in zip("abc", (1, 1, 2), strict=True)
    )
    assert same(first, again)
    assert not same(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_an_interruption_inside_an_update_loses_only_that_update(out, tmp_path, monkeypatch):
    whole = trained(tmp_path / "whole", iterations=6)
    step, calls = torch.optim.Adam.step, iter(range(9))

    def interrupted(self):  # by now the other optimizer has changed its share of the weights
        if next(calls) == 3:
            raise KeyboardInterrupt
        step(self)

    monkeypatch.setattr(torch.optim.Adam, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        trained(out, iterations=6)
    assert learn.describe(out).iteration == 3
    assert learn.train("cvrp", out, resume=True).iteration == 6
    assert same(weights(out), weights(whole))


def test_a_finished_run_can_be_made_longer(out):
    record = learn.train("CVRP", trained(out), resume=True, iterations=3)
    assert [row["iteration"] for row in record.curve] == [0, 2, 3]
    assert record == learn.describe(out)


@pytest.mark.parametrize(
    ("name", "options", "settings", "cause"),
    [
        ("HCVRP", {}, {}, "with id 'orzoo/CVRP-v0', not with 'orzoo/HCVRP-v0'"),
        ("CVRP", {"num_nodes": 10}, {}, "with num_nodes 9, not with 10"),
        ("CVRP", {"capacity": 10}, {}, "with the default capacity, not with 10"),
        ("CVRP", {}, {"width": 32}, "with width 16, not with 32"),
        ("CVRP", {}, {"iterations": 1}, "has had 2 iterations already"),
        ("CVRP", {}, {"num_nodes": 9}, "the environment's go in `options`"),
    ],
)
def test_a_run_is_not_resumed_as_another(name, options, settings, cause, out):
    with pytest.raises(InputError, match=cause):
        learn.train(name, trained(out), options, resume=True, **settings)


def test_more_rollouts_than_memory_holds_are_refused(out):
    with pytest.raises(InputError, match="rollouts at once needs"):
        trained(out, starts=10**12)
    assert not out.exists()


def test_a_users_feature_is_trained_on_and_asked_for_again(out):
    far = Feature("far", lambda sight: sight.node.from_depots)
    options = SMALL | {"features": {"nodes_static": [*PLACES, far]}}
    trained(out, options=options)
    assert learn.describe(out).features == {"nodes_static": [*PLACES, "far"]}
    with pytest.raises(InputError, match="could not store the option features"):
        learn.train("CVRP", out, resume=True)
    assert learn.train("CVRP", out, options, resume=True, iterations=3).iteration == 3


def test_training_meets_more_of_a_list_than_one_batch_holds(out, monkeypatch):
    met, reset = set(), orzoo.Batch.reset

    def watched(batch, seed):
        step = reset(batch, seed)
        met.update(batch.state.instance.tolist())
        return step

    monkeypatch.setattr(orzoo.Batch, "reset", watched)
    trained(out, options={"instance": "validation/servs_25_agents_10", "num_nodes": 6})
    assert len(met) > TINY["instances"]


@pytest.mark.parametrize(
    "options", [{"num_nodes": 2}, {"num_nodes": 5, "capacity": 0.5}], ids=["one", "none servable"]
)
def test_an_instance_with_nothing_to_decide_leaves_finite_weights(options, out):
    assert all(part.isfinite().all() for part in weights(trained(out, options=options)).values())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_a_checkpoint_from_a_gpu_plays_on_both_devices(out):
    trained(out, options=SMALL | {"device": "cuda"})
    on_cpu, on_gpu = (
        played(orzoo.make_batch("CVRP", 8, device, **SMALL), out, symmetries=True).cpu()
        for device in ("cpu", "cuda")
    )
    torch.testing.assert_close(on_cpu, on_gpu, atol=1e-4, rtol=1e-4)


def test_a_run_goes_on_from_another_folder_with_its_own_instance(out, tmp_path, monkeypatch):
    batch = orzoo.make_batch("CVRP", 2, **SMALL)
    batch.reset(0)
    for row, folder in enumerate(("here", "there")):
        write_instance(tmp_path / folder / "stops.json", batch.instance(row))
    monkeypatch.chdir(tmp_path / "here")
    trained(out, options={"instance": "stops.json"})
    monkeypatch.chdir(tmp_path / "there")
    with pytest.raises(InputError, match="was trained with instance"):
        learn.train("CVRP", out, {"instance": "stops.json"}, resume=True)
    (tmp_path / "there" / "stops.json").unlink()
    assert learn.train("CVRP", out, resume=True, iterations=3).iteration == 3


def test_numpy_numbers_and_types_are_stored_as_plain_ones(out):
    trained(out, options={"num_nodes": np.int64(9), "dtype": torch.float64}, seed=np.int64(1))
    record = learn.train("CVRP", out, {"num_nodes": 9}, resume=True, iterations=3)
    assert (record.options, record.settings.seed) == ({"num_nodes": 9, "dtype": "torch.float64"}, 1)


def test_an_instance_that_is_given_as_a_mapping_is_stored_whole(out):
    instance = {"coords": np.eye(3, 2), "demand": [0, 1, 1], "capacity": [2, np.inf]}
    trained(out, options={"instance": instance})
    record = learn.train("CVRP", out, resume=True, iterations=3)
    assert record.options == {"instance": instance | {"coords": [[1, 0], [0, 1], [0, 0]]}}
