import pytest
import torch
from torch.testing import assert_close

import orzoo
from orzoo import InputError, benchmarks, maenvs
from orzoo.maenvs import cvrp, cvrptw, mtvrp, pdptw
from orzoo.routing import Instance, read_instance, read_solution, write_instance
from tests.maenvs.support import SMALL, follow, make
from tests.support import BENCHMARKS, needs_shared


def test_a_random_instance_has_the_quickstarts_layout():
    instance = cvrptw.InstanceGenerator().sample_instance(num_agents=2, num_nodes=10)
    data = instance.pop("data")
    assert instance == {"name": "random_instance", "num_nodes": 10, "num_agents": 2}
    assert {key: tuple(value.shape) for key, value in data.items()} == {
        "coords": (1, 10, 2),
        **dict.fromkeys(("demands", "tw_low", "tw_high", "service_time", "is_depot"), (1, 10)),
        **dict.fromkeys(("capacity", "depot_idx"), (1, 1)),
        **dict.fromkeys(("start_time", "end_time"), (1,)),
    }
    others = {key: value.dtype for key, value in data.items() if value.dtype != torch.float32}
    assert others == {"depot_idx": torch.int64, "is_depot": torch.bool}


def test_pairs_name_each_other():
    data = pdptw.InstanceGenerator().sample_instance(num_nodes=5)["data"][0]
    assert data["pickup_idx"].tolist() == [0, 0, 0, 1, 2]
    assert data["delivery_idx"].tolist() == [0, 3, 4, 0, 0]
    assert data["is_pickup"].tolist() == [0, 1, 1, 0, 0]


def test_augment_tiles_fewer_instances():
    gen = cvrptw.InstanceGenerator()
    tiled = gen.sample_instance(sample_type="augment", batch_size=6, n_augment=3, seed=4, **SMALL)
    two = gen.sample_instance(batch_size=2, seed=4, **SMALL)
    assert (tiled["data"] == torch.cat([two["data"]] * 3)).all()


def test_a_batch_is_drawn_from_the_fixed_set_without_repeats():
    names = cvrptw.InstanceGenerator.get_list_of_benchmark_instances()["servs_25_agents_10"]["test"]
    assert len(names) == 64
    gen = cvrptw.InstanceGenerator("test", set(names[:4]), batch_size=4)
    instance = gen.sample_instance()
    assert (instance["num_nodes"], instance["num_agents"]) == (26, 10)
    batch = orzoo.make_batch("cvrptw", 4, instance=names[:4])
    batch.reset()
    wanted = [batch.instance(row).demand.tolist() for row in range(4)]
    assert sorted(instance["data"]["demands"].tolist()) == sorted(wanted)
    one = gen.sample_instance(instance_name=names[2], sample_type="saved", num_agents=3)
    assert (one["num_agents"], one["data"]["demands"].tolist()) == (3, [wanted[2]] * 4)
    with pytest.raises(InputError, match="has 26"):
        gen.sample_instance(num_nodes=20)
    with pytest.raises(InputError, match="capacity is for new random instances"):
        gen.sample_instance(capacity=9)


def test_a_fixed_set_mixes_variants_but_not_sizes():
    names = {f"test/servs_25_agents_{k}/{row}" for k in (10, 25) for row in range(4)}
    data = mtvrp.InstanceGenerator("test", names, batch_size=8, seed=0).sample_instance()["data"]
    assert set(data.keys()) == set(mtvrp.InstanceGenerator().sample_instance()["data"].keys())
    assert len(data["coords"].unique(dim=0)) == 4
    assert (data[:4] == data[4:]).all()


def test_every_problem_lists_its_benchmarks_offline():
    def listed(name):
        return getattr(maenvs, name).BenchmarkInstanceGenerator.get_list_of_benchmark_instances()

    assert [name for name in maenvs.__all__ if not listed(name)] == ["pcvrp"]
    assert all(names for name in maenvs.__all__ for names in listed(name).values())
    assert {key: len(names) for key, names in listed("cvrptw").items()} == {
        "Solomon": 56,
        "Homberger": 300,
    }
    assert "C1_10_1" in listed("cvrptw")["Homberger"]
    with pytest.raises(InputError, match="did you mean 'Solomon'"):
        cvrptw.BenchmarkInstanceGenerator("Salomon")


def test_a_file_is_cut_to_its_first_or_random_customers(tmp_path):
    class Roomy(cvrp.BenchmarkInstanceGenerator):
        def get_instance(self, instance_name, num_agents=None):
            instance = super().get_instance(instance_name, num_agents)
            instance["data"]["capacity"] *= 2
            return instance

    path = tmp_path / "line.json"
    nodes = range(30)
    write_instance(path, Instance([[x, 0] for x in nodes], demand=nodes, capacity=50))
    gen = Roomy(set_of_instances={str(path)}, batch_size=2, seed=0)
    first = gen.sample_instance(num_agents=3, num_nodes=5, sample_type=None)
    assert (first["num_agents"], first["data"]["demands"].tolist()) == (3, [[0, 1, 2, 3, 4]] * 2)
    assert first["data"]["capacity"].tolist() == [[100], [100]]
    data = gen.sample_instance(num_nodes=5)["data"]
    assert_close(data["demands"], data["coords"][..., 0])
    one, other = data["demands"].tolist()
    assert (one[0], len(set(one)), one != other) == (0, 5, True)
    assert gen.sample_instance(num_nodes=99)["num_nodes"] == 30


@needs_shared
@pytest.mark.parametrize(
    ("problem", "family", "name", "catalogued", "digits", "cost"),
    [
        ("cvrptw", "Solomon", "C101", "solomon/C101", 10, 827.3),
        ("cvrp", "X", "X-n101-k25", "cvrplib_x/X-n101-k25", None, 27591),
        ("pdptw", "Li&Lim", "lc101", "lilim/lc101", None, 828.94),
    ],
)
def test_a_published_solution_earns_its_cost(
    problem, family, name, catalogued, digits, cost, tmp_path, monkeypatch
):
    monkeypatch.setenv("ORZOO_CACHE", str(tmp_path))
    benchmarks.fetch_from(BENCHMARKS, catalogued)
    published = read_instance(benchmarks.instance_path(catalogued))
    routes = read_solution(benchmarks.solution_path(catalogued), published).routes
    module = getattr(maenvs, problem)
    gen = module.BenchmarkInstanceGenerator(family, {name})
    assert (gen.get_instance(name)["name"], gen.sample_instance()["name"]) == (name, f"{name}_samp")
    env = make(module, gen=gen, obs=module.Observations({}), rew=module.SparseReward())
    td = env.reset(num_agents=len(routes))
    td = follow(env, td, [node for route in routes for node in (*route, 0)])
    assert (td["reward"].item(), td["penalty"].item()) == (pytest.approx(-cost, abs=0.005), 0)
    assert env.n_digits == digits
    env.check_solution_validity()


@pytest.mark.parametrize("options", [{}, {"num_nodes": 51}])
def test_the_default_fleet_is_that_of_the_batch(options):
    fleet = len(orzoo.make_batch("MTVRP", **options).spec.agents)
    assert orzoo.maenvs.mtvrp.InstanceGenerator().sample_instance(**options)["num_agents"] == fleet
