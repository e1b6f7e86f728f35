"""Graph colouring: graphs and their files, generators, the view and the checker."""

from orzoo.coloring.checker import Report, check
from orzoo.coloring.formats import read_instance, read_solution, write_instance, write_solution
from orzoo.coloring.generators import Generator
from orzoo.coloring.instance import Graph
from orzoo.coloring.viewer import Scene, draw

__all__ = [
    "Generator",
    "Graph",
    "Report",
    "Scene",
    "check",
    "draw",
    "read_instance",
    "read_solution",
    "write_instance",
    "write_solution",
]
