"""With default options, every mandatory customer of a static problem can be served."""

import pytest

import orzoo
from orzoo.routing import check
from orzoo.routing.problems import PROBLEMS
from tests.contract.support import finish, slowly

STATIC = [
    name
    for name, problem in PROBLEMS.items()
    if not (problem.terms().optional_customers or "release_time" in problem.reads())
]


def assert_each_can_be_served_alone(batch, rows):
    batch.reset(seed=0)
    for row in range(rows):
        instance = batch.instance(row)
        pickups = [-1] * instance.num_nodes if instance.pickup_of is None else instance.pickup_of
        stops = [[pickup, node] for node, pickup in enumerate(pickups) if pickup >= 0]
        stops = stops or [[node] for node in instance.customers]
        barred = []
        for depot in range(instance.num_depots):
            fleet = instance.with_fleet(1).replace(vehicle_depot=depot).with_fleet(len(stops))
            barred.append({one.route for one in check(fleet, stops, batch.game.terms).violations})
        assert not set.intersection(*barred)


@pytest.mark.parametrize("name", STATIC)
def test_each_customer_can_be_served_alone(name):
    assert_each_can_be_served_alone(orzoo.make_batch(name, 32, features={}), 32)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CVRPTW", {"horizon": 1.0, "capacity": 8}),
        ("CVRP", {"capacity": 5.5}),
        ("CVRPSTW", {"speed": 0.4}),
        ("MDVRPTW", {"horizon": 0.7}),
        ("PDPTW", {"horizon": 1.5, "speed": 0.7, "capacity": 4}),
        ("GMTVRP", {"variant_preset": "vrpmbltw", "speed": 0.4}),
        ("MTVRP", {"instance": "test/servs_50_agents_25"}),
    ],
)
def test_also_in_a_short_day_or_a_small_vehicle(name, options):
    assert_each_can_be_served_alone(orzoo.make_batch(name, 16, features={}, **options), 16)


def unserved_by_expert(name, rows, **options):
    batch = orzoo.make_batch(name, rows, features={}, **options)
    finish(batch, policy="expert")
    return batch.metrics()["unserved"].float().mean()


@slowly(STATIC, ["PDPTW", "MTVRP"])
def test_the_default_fleet_serves_everyone(name):
    assert unserved_by_expert(name, 2 if name == "PDPTW" else 6) == 0


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "rows", "options"),
    [
        ("MTVRP", 12, {"num_nodes": 51}),
        ("GMTDVRP", 6, {"num_nodes": 103}),
        ("CVRP", 1, {"num_nodes": 1001, "capacity": 150}),
        ("CVRP", 2, {"num_nodes": 101, "capacity": 12}),
        ("CVRPTW", 2, {"num_nodes": 301}),
        ("SDVRPTW", 2, {"num_nodes": 41, "capacity": 11}),
    ],
)
def test_and_at_other_sizes(name, rows, options):
    assert unserved_by_expert(name, rows, **options) == 0


def test_the_fleet_grows_with_the_size_unless_it_is_given():
    def fleet(name, **options):
        return len(orzoo.make_batch(name, features={}, **options).spec.agents)

    assert [fleet("CVRP", num_nodes=n) for n in (21, 51, 101)] == [fleet("CVRPTW")] * 3 == [20] * 3
    assert fleet("CVRP", num_nodes=1001) > 1000 * 5 / 150
    assert fleet("CVRP", num_nodes=1001, num_agents=20) == fleet("TOP", num_nodes=1001) == 20
