"""Good routes for an instance, from PyVRP where it can express the problem, else from OR-Tools."""

from orzoo.routing.solvers.planning import plan

__all__ = ["plan"]
