"""Places by name, from a Nominatim server.

There is no default server. Before you choose the public one, read its usage policy:
https://operations.osmfoundation.org/policies/nominatim/
"""

import re
from typing import Any, NamedTuple

from pydantic import RootModel

from orzoo.dispatch.geography import zone
from orzoo.dispatch.pipeline.web import Service
from orzoo.dispatch.schema import StrictModel, validated
from orzoo.dispatch.task import Place
from orzoo.utils.errors import InputError
from orzoo.utils.files import PathLike, read_text
from orzoo.utils.validate import check_number

POLICY = "read the usage policy: https://operations.osmfoundation.org/policies/nominatim/"
_WEST, _SOUTH, _EAST, _NORTH = _LONDON = -0.51, 51.28, 0.33, 51.70


class Name(NamedTuple):
    """A line of a file of names.

    Attributes:
        text: What to search for.
        category: The heading above it.
        line: Its number in the file.
    """

    text: str
    category: str
    line: int


class _Hit(StrictModel):
    lat: float
    lon: float


def read_names(path: PathLike) -> list[Name]:
    """One name to a line. `[hospital]` sets the category of those below; `#` begins a remark.

    Args:
        path: The file.
    """
    names, category = [], ""
    for line, raw in enumerate(read_text(path).split("\n"), 1):
        text = " ".join(raw.split())
        if heading := re.fullmatch(r"\[ ?(.*?) ?\]:?( ?#.*)?", text):
            category = heading[1]
        elif text and not text.startswith("#"):
            names.append(Name(text, category, line))
    if not names:
        raise InputError(f"{path}: there is no name in it")
    return names


class Nominatim:
    """Finds places by name.

    Args:
        url: The server's address.
        email: Tells its operator whom to write to.
        interval: Seconds before each request, at least 1.
    """

    def __init__(self, url: str, *, email: str | None = None, interval: float = 1.0) -> None:
        try:
            self.service = Service("Nominatim", url, check_number("interval", interval, least=1))
        except InputError as error:
            raise InputError(f"{error}; {POLICY}") from None
        self.email = email

    def __call__(self, name: str, category: str = "") -> Place | None:
        """The best match in London, or none.

        Args:
            name: What to search for.
            category: Is stored with the place.
        """
        box = ",".join(map(str, _LONDON))
        query = {"q": name, "format": "jsonv2", "limit": 1, "viewbox": box, "bounded": 1}
        try:
            hits = self.service.get("/search", query | {"email": self.email}, self._hits)
        except InputError as error:
            raise type(error)(f"{error}; {POLICY}") from None
        for hit in hits:
            # An area that only touches the box is returned too, with its centre outside.
            if _SOUTH <= hit.lat <= _NORTH and _WEST <= hit.lon <= _EAST:
                ring = zone((hit.lat, hit.lon))
                return Place(name=name, lat=hit.lat, lon=hit.lon, zone=ring, category=category)
        return None

    def _hits(self, reply: Any) -> list[_Hit]:
        return validated(RootModel[list[_Hit]], reply, f"the reply of {self.service.label}").root
