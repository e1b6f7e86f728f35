"""MAEnvs4VRP's instance dict, to and from the plain columns of `routing.table`."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor

from orzoo.core.tensors import Tensors, positions
from orzoo.routing.instance import MAX_VEHICLES, ROUNDINGS, VEHICLE_FIELDS, Instance
from orzoo.routing.move import NEUTRAL
from orzoo.routing.table import MATRICES, NODE_COLUMNS, Columns, instance_at
from orzoo.utils.errors import InputError
from orzoo.utils.validate import check_int, one_of

InstanceDict = dict[str, Any]

# The key of a column in `data`, where it is not the column's own name.
_KEYS = {
    "demand": "demands",
    "backhaul": "backhaul_demands",
    "opens": "tw_low",
    "closes": "tw_high",
    "prize": "profits",
    "release_time": "appear_time",
    "pickup_of": "pickup_idx",
    "horizon": "end_time",
    "max_route_length": "distance_limits",
    "strict_backhauls": "backhaul_class",
}
_COLUMNS = (*NODE_COLUMNS[2:], *VEHICLE_FIELDS, *NEUTRAL["instance"], *MATRICES)
_INDICES = ("pickup_of", "vehicle_depot", "end_depot")
_TRUNCATIONS = {"trunc1": 10, "trunc2": 100}


def as_dict(name: str, columns: Columns, rounding: str | None = None) -> InstanceDict:
    """Rows of one size. A benchmark states its `rounding`, and keeps all its digits."""
    x, home, depots = columns["x"], columns["vehicle_depot"], int(columns["num_depots"][0])
    node = positions(x).expand_as(x)
    data = {_KEYS.get(key, key): columns[key] for key in _COLUMNS if key in columns}
    for key in VEHICLE_FIELDS:
        if key in data and (data[key] == data[key][:, :1]).all():
            data[key] = data[key][:, :1]
    if home.shape[1] % depots == 0 and (home == positions(home) % depots).all():
        del data["vehicle_depot"]
    data["coords"], data["depot_idx"] = torch.stack([x, columns["y"]], 2), node[:, :depots]
    data["is_depot"] = (node < depots).scatter(1, columns.get("end_depot", home), True)
    if "horizon" in columns:
        data["end_time"] = columns["horizon"][:, 0]
        data["start_time"] = columns.get("opens", torch.zeros_like(x))[:, 0]
    if "open_routes" in columns:
        data["open_routes"] = columns["open_routes"].bool()
    if "backhaul" in columns:
        data["linehaul_demands"] = data.pop("demands")
        data["backhaul_class"] = 2 - data.get("backhaul_class", torch.zeros_like(x[:, :1]))
    if "given_speeds" in columns:
        data["speed_factor"] = columns["given_speeds"]
    if "pickup_of" in columns:
        pickup = data["pickup_idx"] = columns["pickup_of"].clamp(min=0)
        data["delivery_idx"] = torch.zeros_like(node).scatter(1, pickup, node * (pickup > 0))
        data["is_pickup"], data["is_delivery"] = data["delivery_idx"] > 0, pickup > 0

    def stored(value: Tensor) -> Tensor:
        if value.is_floating_point() and (rounding is None or (value.float() == value).all()):
            value = value.float()
        return value.clone(memory_format=torch.contiguous_format)

    instance: InstanceDict = {
        "name": name,
        "num_nodes": x.shape[1],
        "num_agents": math.ceil(home.shape[1] / depots),
        "data": TensorDict({k: stored(v) for k, v in data.items()}, [len(x)], x.device),
    }
    if depots > 1:
        instance["num_depots"] = depots
    if rounding is not None:
        instance["n_digits"] = _TRUNCATIONS.get(rounding)
    if rounding not in (None, "exact", *_TRUNCATIONS):
        instance["rounding"] = rounding
    return instance


def rounding_of(instance: InstanceDict) -> str:
    if (digits := instance.get("n_digits")) is None:
        return one_of("rounding", instance.get("rounding", "exact"), ROUNDINGS)
    names = {steps: name for name, steps in _TRUNCATIONS.items()}
    return names[one_of("n_digits", digits, names)]


def data_of(instance: InstanceDict) -> TensorDict:
    """The instance's tensors, which a user may have put in a plain dict."""
    if not isinstance(instance, Mapping) or not {"num_agents", "data"} <= instance.keys():
        raise InputError("an instance is a dict with num_agents and data, as a generator gives")
    data = instance["data"]
    shape: Any = getattr(data.get("coords", None), "shape", ())
    if len(shape) != 3 or shape[2] != 2 or not shape[0]:
        raise InputError("an instance's data needs coords of shape [batch, nodes, 2]")
    if instance.get("num_nodes", shape[1]) != shape[1]:
        raise InputError(f"num_nodes is {instance['num_nodes']}, but coords has {shape[1]} nodes")
    try:
        return TensorDict(dict(data.items()), [shape[0]])
    except RuntimeError:
        raise InputError(f"all of an instance's data needs the {shape[0]} rows of coords") from None


def as_columns(data: TensorDict, num_agents: int) -> Columns:
    """Copies of all that the rules read. Any other key is the user's own."""
    x, y = data["coords"].to(torch.float64, copy=True).unbind(2)
    (rows, nodes), depots = x.shape, _count_depots(data)
    vehicles = check_int("num_agents", num_agents) * depots
    if "vehicle_depot" in data:
        vehicles = data["vehicle_depot"].shape[-1]
    if vehicles > MAX_VEHICLES:
        raise InputError(f"{vehicles:,} vehicles is over the limit of {MAX_VEHICLES:,}")
    counts = {"num_nodes": nodes, "num_vehicles": vehicles, "num_depots": depots}
    columns = {name: torch.full_like(x[:, :1], count) for name, count in counts.items()}
    home = torch.arange(vehicles, device=x.device).repeat(rows, 1) % depots
    columns |= {"x": x, "y": y, "vehicle_depot": home}

    keys = _KEYS | ({"demand": "linehaul_demands"} if "linehaul_demands" in data else {})
    for name in _COLUMNS:
        if (key := keys.get(name, name)) in data:
            width = nodes if name in NODE_COLUMNS else vehicles if name in VEHICLE_FIELDS else 1
            value = _shaped(key, data[key], *((nodes, nodes) if name in MATRICES else (width,)))
            columns[name] = value.to(torch.int64 if name in _INDICES else x.dtype, copy=True)
    if "strict_backhauls" in columns:
        columns["strict_backhauls"] = (columns["strict_backhauls"] == 1).double()
    if "speed_factor" in data:
        columns["given_speeds"] = data["speed_factor"].reshape(rows, -1).to(x.dtype, copy=True)
        columns["has_speeds"] = torch.ones_like(x[:, :1])
    if "pickup_of" in columns:
        is_delivery = data.get("is_delivery", columns["pickup_of"] > 0)
        columns["pickup_of"] = torch.where(is_delivery, columns["pickup_of"], -1)

    start = _shaped("start_time", data.get("start_time", x.new_zeros(rows)), 1)
    if "opens" in columns or "closes" in columns or start.any():
        opens = columns.get("opens", torch.zeros_like(x))
        columns["opens"] = torch.where(positions(x) < depots, torch.maximum(opens, start), opens)
        closes = columns.setdefault("closes", torch.full_like(x, math.inf))
        columns.setdefault("horizon", closes[:, :depots].amax(1, keepdim=True))
    return columns


def instance_in(columns: Columns, row: int, **known: Any) -> Instance:
    """One row, validated."""
    if "given_speeds" in columns:
        known.setdefault("speed_factor", columns["given_speeds"][row].tolist())
    return instance_at(Tensors(**columns), row, **known)


def _count_depots(data: TensorDict) -> int:
    if "depot_idx" not in data:
        return 1
    depots = data["depot_idx"].reshape(len(data), -1)
    if (depots != positions(depots)).any():
        raise InputError("the depots must be the first nodes: depot_idx is 0, 1, ... in every row")
    return depots.shape[1]


def _shaped(key: str, value: Tensor, *shape: int) -> Tensor:
    """`value` as [B, *shape]. One number per row stands for all vehicles, or all nodes."""
    if value.shape[1:] not in (shape, (1,), ()) or value.ndim < len(shape):
        raise InputError(f"{key} has shape {list(value.shape)}, not {[len(value), *shape]}")
    value = value if value.shape[1:] == shape else value.reshape(-1, *[1] * len(shape))
    return value.expand(len(value), *shape).contiguous()
