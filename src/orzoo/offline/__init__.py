"""Offline datasets for every environment, behind NeoRL's API."""

from orzoo.offline.collection import Collection, collect
from orzoo.offline.dataset import Dataset
from orzoo.offline.env import OfflineEnv, make, normalized_score
from orzoo.offline.listing import cached
from orzoo.offline.loading import load

__all__ = [
    "Collection",
    "Dataset",
    "OfflineEnv",
    "cached",
    "collect",
    "load",
    "make",
    "normalized_score",
]
