import math
import pickle
import re

import numpy as np
import pytest

from orzoo.routing.instance import Instance
from orzoo.utils.errors import InputError

COORDS = [[0, 0], [1, 0], [2, 0], [3, 0], [4, 0]]
PAIRS = {"pickup_of": [-1, -1, 1, -1, 3], "demand": [0, 2, -2, 1, -1]}


def make(**fields):
    return Instance(**{"name": "tiny", "coords": COORDS, **fields})


def test_arrays_are_copied_and_read_only():
    coords = np.array(COORDS, float)
    instance = make(coords=coords)
    coords[1] = 9
    assert instance.coords.tolist() == COORDS
    with pytest.raises(ValueError, match="read-only"):
        instance.coords[1] = 9


def test_one_number_stands_for_every_vehicle():
    instance = make(num_vehicles=2.0, num_depots=2, capacity=7, vehicle_depot=1, end_depot=4)
    fleet = instance.capacity, instance.vehicle_depot, instance.end_depot
    assert [column.tolist() for column in fleet] == [[7, 7], [1, 1], [4, 4]]


def test_one_service_time_stands_for_every_customer():
    instance = make(num_depots=2, end_depot=[4], service_time=5)
    assert instance.customers == [2, 3]
    assert instance.service_time.tolist() == [0, 0, 5, 5, 0]


def test_a_list_sets_the_fleet_and_vehicles_take_the_depots_in_turn():
    instance = make(num_depots=2, speed=[1, 2, 3])
    assert (instance.num_vehicles, instance.unlimited_fleet) == (3, False)
    assert instance.vehicle_depot.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("fields", "size"),
    [({}, 3), ({"horizon": 9}, 4), ({"open_routes": True}, 4), ({"capacity": 1}, 4)],
)
def test_an_unlimited_fleet_has_enough_vehicles(fields, size):
    instance = make(**{"demand": [0, 1, 1, 1, 1], "capacity": 10, **fields})
    assert (instance.num_vehicles, instance.unlimited_fleet) == (size, True)


def test_the_horizon_is_the_depots_deadline_unless_given():
    windows = [[0, 8], [0, 9], *[[0, 50]] * 3]
    assert make(num_depots=2, time_window=windows).horizon == 9
    assert make(time_window=windows, horizon=5).horizon == 5
    assert make(time_window=[[0, None]] * 5).horizon is None


def test_a_dict_and_a_pickle_hold_everything():
    instance = make(**PAIRS, capacity=[5, math.inf], open_routes=True)
    data = instance.to_dict()
    assert data["capacity"] == [5, None]
    assert "prize" not in data
    assert Instance.from_dict({**data, "num_depots": None}).to_dict() == data
    assert pickle.loads(pickle.dumps(instance)).to_dict() == data


def test_a_changed_copy_is_validated():
    instance = make()
    assert instance.replace(rounding="trunc1").rounding == "trunc1"
    with pytest.raises(InputError, match="did you mean 'trunc"):
        instance.replace(rounding="trunc")


def test_a_fleet_of_one_kind_per_depot_takes_any_size():
    instance = make(num_depots=2, vehicle_depot=[0, 0, 1, 1], capacity=[5, 5, 7, 7])
    assert instance.with_fleet(2).capacity.tolist() == [5, 7]
    assert instance.with_fleet(4).capacity.tolist() == [5, 5, 7, 7]
    assert instance.with_fleet(5).vehicle_depot.tolist() == [0, 1, 0, 1, 0]
    with pytest.raises(InputError, match="num_vehicles must be an integer"):
        instance.with_fleet(-1)


def test_a_mixed_fleet_only_shrinks():
    instance = make(capacity=[9, 5, 7])
    assert instance.with_fleet(2).capacity.tolist() == [9, 5]
    with pytest.raises(InputError, match="cannot grow to 4"):
        instance.with_fleet(4)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"coords": None}, "an instance needs coords or a distance matrix"),
        ({"coords": [[0, 0]]}, "there is no customer"),
        ({"coords": [[0, 0], [1]]}, "coords must hold only numbers, in rows of equal length"),
        ({"coords": [[0, 0], [1, math.nan]]}, "coords[1, 1] is NaN"),
        ({"coords": [[0, 0], [1e300, 1]]}, "coords[1, 0] is infinite, or over 1e30"),
        ({"distance": np.ones((5, 4))}, "distance has shape 5 x 4, not 5 x 5"),
        ({"demand": [0, 1]}, "demand has shape 2, not 5"),
        ({"demand": [1] * 5}, "depot 0 has a demand"),
        ({"demand": [0, 1, -1, 1, 1]}, "node 2 has a negative demand"),
        ({"service_time": -1}, "service_time is negative"),
        ({"horizon": math.nan}, "horizon is NaN"),
        ({"time_window": [[0, 9]] * 4 + [[5, 4]]}, "the time window of node 4 closes before"),
        ({"time_window": [[None, None]] * 5}, "the time window of node 0 never opens"),
        ({"backhaul": [0] * 5}, "backhaul needs a backhaul_mode"),
        ({"open_routes": "false"}, "open_routes must be true or false"),
        ({"num_vehicles": 1.5}, "num_vehicles must be an integer"),
        ({"num_vehicles": 3, "capacity": [1, 2]}, "capacity has shape 2, not 3"),
        ({"vehicle_depot": [0, 1]}, "vehicle_depot[1] is not a depot"),
        ({"end_depot": [5]}, "end_depot[0] is not a node"),
        ({"end_depot": [0.5]}, "end_depot[0] is not a node number"),
        ({"speed": [1, 0]}, "the speed of vehicle 1 is 0"),
        ({"speed_factor": [1, 0]}, "speed_factor[1] is 0"),
        ({"initial_load": 1}, "initial_load needs a capacity"),
        ({"initial_load": 2, "capacity": [2, 1]}, "vehicle 1 starts overloaded"),
        ({**PAIRS, "pickup_of": [-1, -1, 1, -1, 9]}, "pickup_of[4] is not a node"),
        ({**PAIRS, "pickup_of": [-1, -1, 1, -1, 2]}, "pickup_of[4] is a depot or a delivery"),
        ({**PAIRS, "pickup_of": [-1, -1, 1, -1, 1]}, "pickup 1 must have exactly one delivery"),
        ({**PAIRS, "demand": [0, 2, -2, 1, -2]}, "the demand of delivery 4 must be minus"),
    ],
)
def test_a_fault_is_named(fields, cause):
    with pytest.raises(InputError, match=f"^tiny: {re.escape(cause)}"):
        make(**fields)
