"""A user's rule, from its fields to its verdicts."""

import json
from dataclasses import dataclass

import pytest

import orzoo
from orzoo.cli import main
from orzoo.routing import Capacity, Instance, Rule, write_instance, write_solution


@dataclass(frozen=True)
class Remembers(Rule):
    name: str

    def start(self, vehicle):
        return {self.name: vehicle.length}


class OneStop(Rule):
    def allows(self, move):
        return move.vehicle.stops < 1

    def charge(self, move):
        return move.leg / 4


class InOrder(Rule):
    """A customer's turn comes once anybody has served the one before."""

    def allows(self, move):
        before = (move.node.id - 1).clamp(min=0).expand_as(move.node.pending)
        return move.node.lookup("pending", before) == 0


def test_counts_are_right_under_a_rule_that_other_vehicles_moves_bear_on():
    features = {"nodes_dynamic": ["reachable_frac_agents"]}
    options = {"num_nodes": 4, "num_agents": 2, "features": features, "extra_rules": [InOrder()]}
    batch = orzoo.make_batch("CVRP", **options)
    steps = [batch.reset(seed=0), batch.step([1]), batch.step([2])]
    shares = [step.observation["node_dynamic_obs"].flatten().tolist() for step in steps]
    assert shares == [[1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1]]


class Revisits(Rule):
    """Customers stay pending, and it does not say so in `extra_moves`."""

    def visit(self, move):
        return {"pending": move.node.customer * 0}


@pytest.mark.parametrize("built", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_a_rule_that_needs_more_moves_than_it_declares_is_named(built):
    options = {"num_nodes": 4, "num_agents": 3, "selector": "random", "capacity": 999}
    batch = orzoo.make_batch("CVRP", extra_rules=[Revisits()], compile=built, **options)
    batch.reset(seed=0)

    def play():
        while not batch.step([1]).done:
            pass
        batch.results()

    with pytest.raises(orzoo.InputError, match="larger number from extra_moves in Revisits"):
        play()


@pytest.mark.parametrize("name", ["stops", "demand", "load"])
def test_memory_is_not_shared_by_accident(name):
    rules = [Remembers(name), "capacity"]
    with pytest.raises(orzoo.InputError, match=f"Remembers cannot name its field '{name}'"):
        orzoo.make_batch("Routing", rules=rules).reset(seed=0)


def test_two_own_rules_may_share_with_a_warning():
    with pytest.warns(UserWarning, match="Remembers shares its field 'mine'"):
        orzoo.make_batch("CVRP", extra_rules=[Remembers("mine")] * 2).reset(seed=0)


def test_a_kind_of_a_built_in_rule_shares_its_memory():
    class HalfFull(Capacity):
        def allows(self, move):
            return move.vehicle.load + move.node.demand <= move.vehicle.capacity / 2

    instance = Instance(coords=[[0, 0]] * 4, demand=[0, 3, 3, 2], capacity=10)
    batch = orzoo.make_batch("CVRP", instance=instance, extra_rules=[HalfFull()])
    batch.reset(seed=0)
    assert batch.step([1]).action_mask.tolist() == [[True, False, False, True]]


@pytest.mark.parametrize(("routes", "known"), [([[1, 2]], None), ([[1], [2]], 20)])
def test_a_solution_that_breaks_it_is_no_best_known(tmp_path, monkeypatch, capsys, routes, known):
    monkeypatch.chdir(tmp_path)
    write_instance("a.json", Instance(coords=[[0, 0], [3, 0], [3, 4]]))
    write_solution("a.sol", routes)

    def answer(line):
        main([*line.split(), "--set", f"extra_rules={__name__}:OneStop", "--json"])
        return json.loads(capsys.readouterr().out)

    (row,) = answer("eval CVRP --suite a.json")["rows"]
    assert (row["objective"], row["best_known"]) == (20, known)
    verdict = answer("check a.json a.sol")
    assert (verdict["feasible"], verdict["replayed"]) == (True, known is not None)
    assert verdict["objective"] == (known or 12)
    assert "the checker does not know OneStop" in verdict["notes"][-1]
