"""An attention policy for the routing problems, and its trainer."""

from orzoo.learn.checkpoint import Record, Settings, describe
from orzoo.learn.training import train

__all__ = ["Record", "Settings", "describe", "train"]
