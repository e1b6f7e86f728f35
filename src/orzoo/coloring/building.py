"""From a user's options to a game."""

import reprlib
from collections.abc import Mapping
from typing import Any

import torch

from orzoo.coloring.game import VIEWS, ColoringGame
from orzoo.coloring.generators import Batched, ErdosRenyi, Generator, Given, OneByOne, Source
from orzoo.coloring.loading import load
from orzoo.coloring.rules import ORDERS
from orzoo.coloring.viewer import draw
from orzoo.utils.errors import InputError
from orzoo.utils.validate import one_of

OPTIONS: Mapping[str, Any] = {
    "instance": None,
    **vars(ErdosRenyi()),
    "generator": None,
    "order": "index",
    "view": None,  # local if nodes choose at once, else global
    "viewer": None,
}


def build(simultaneous: bool, device: torch.device, options: Mapping[str, Any]) -> ColoringGame:
    given = {key: value for key, value in options.items() if value is not None}
    order = one_of("order", given.pop("order", OPTIONS["order"]), ORDERS)
    view = one_of("view", given.pop("view", "local" if simultaneous else "global"), VIEWS)
    if not callable(viewer := given.pop("viewer", draw)):
        raise InputError(f"viewer must be a function of a Scene, not {reprlib.repr(viewer)}")
    return ColoringGame(
        _source(given), device, simultaneous=simultaneous, order=order, view=view, viewer=viewer
    )


def _source(given: dict[str, Any]) -> Source:
    source: Source
    if "instance" in given:
        chosen, source = "instance", Given(load(given.pop("instance")))
    elif "generator" not in given:
        return Batched(ErdosRenyi(**given), from_user=False)
    elif isinstance(generator := given.pop("generator"), Generator):
        chosen, source = "generator", Batched(generator)
    elif callable(generator) and not isinstance(generator, type):
        chosen, source = "generator", OneByOne(generator, given.get("num_nodes"))
    else:
        raise InputError(
            "generator must be a function of a NumPy random generator, or an object with "
            f"num_nodes and draw(stream), not {reprlib.repr(generator)}"
        )
    if given.get("num_nodes") == source.num_nodes:
        del given["num_nodes"]
    for key in given:
        raise InputError(f"{key} does not go with {chosen}, which decides the graphs; leave it out")
    return source
