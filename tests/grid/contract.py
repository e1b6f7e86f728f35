"""What the contract suite needs to know about Grid."""

from orzoo.grid import check


def small(name):
    """Options for a quick game, on a map that is not square, in which episodes end both ways."""
    return {"size": (4, 6), "density": 0.2, "num_agents": 3, "obs_radius": 2}


def other_size(name):
    return small(name) | {"size": (9, 7), "num_agents": 4, "on_goal": "lifelong"}


def assert_sound(batch, row):
    """The checker finds no broken rule in a finished row, and agrees with its metrics."""
    report, results = check(batch.instance(row), batch.solution(row)), batch.results()[row]
    assert [found.rule for found in report.violations] == ["unfinished"] * results["unfinished"] * (
        not batch.game.lifelong
    )
    assert results["throughput"] == report.throughput
    if report.feasible:
        assert results["sum_of_costs"] == report.sum_of_costs
        assert results["makespan"] == report.makespan
    else:
        assert results["sum_of_costs"] > report.sum_of_costs
