"""Routing instances and solutions in files. A layout is recognised from the content."""

from orzoo.routing.formats.instances import INSTANCE_FORMATS, read_instance
from orzoo.routing.formats.native import write_instance
from orzoo.routing.formats.solutions import Solution, read_solution, write_solution

__all__ = [
    "INSTANCE_FORMATS",
    "Solution",
    "read_instance",
    "read_solution",
    "write_instance",
    "write_solution",
]
