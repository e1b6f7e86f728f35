"""Writing a Minari dataset."""

import json
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from filelock import FileLock

from orzoo.offline.dataset import Dataset
from orzoo.offline.recipe import Recipe
from orzoo.offline.task import Task
from orzoo.utils.errors import InputError, require
from orzoo.utils.portable import portable
from orzoo.utils.process import variables


def check(task: Task, dataset_id: str) -> dict[str, Any]:
    """Refuse what cannot be exported. Returns the options, as Minari will store them."""
    minari = require("minari", "minari")
    require("pyarrow", "minari")
    try:
        minari.dataset.minari_dataset.parse_dataset_id(dataset_id)
    except (ValueError, TypeError):
        raise InputError(f"a Minari id looks like orzoo/cvrp/high-v0, not {dataset_id!r}") from None
    if (path := minari.storage.get_dataset_path(dataset_id)).exists():
        raise InputError(f"Minari already has {dataset_id}, in {path}; choose another version")
    options = {}
    for key, value in task.options.items():
        try:
            options[key] = portable(value)
        except TypeError:
            raise InputError(f"Minari stores options as JSON, so give {key} as such") from None
    return options


def export(
    recipe: Recipe, dataset_id: str, record: dict[str, Any], parts: Iterable[Dataset]
) -> Any:
    """It is written beside its place and then moved there, so Minari never sees half of it."""
    options, minari = check(recipe.task, dataset_id), require("minari", "minari")
    if recipe.task.batch().spec.simultaneous:
        options.setdefault("observation", "dict")  # each field with its agent axis
    env, ends = gymnasium.make(recipe.task.id, **options), record["scale"] or {}
    root, target = (minari.storage.get_dataset_path(name) for name in ("", dataset_id))
    with _scratch(Path(root)) as scratch:
        with variables(MINARI_DATASETS_PATH=str(scratch)), warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"`\w+` is set to None")  # the author, and the like
            minari.create_dataset_from_buffers(
                dataset_id,
                _buffers(minari, parts, env, recipe.pays_cut),
                env=env,
                algorithm_name=record["policy"]["name"],
                description=json.dumps(record),
                ref_min_score=ends.get("random"),
                ref_max_score=ends.get("expert"),
                data_format="arrow",
                jpeg_encoding=False,
            )
            written = minari.storage.get_dataset_path(dataset_id)
        namespace = minari.dataset.minari_dataset.parse_dataset_id(dataset_id)[0]
        if namespace and namespace not in minari.namespace.list_local_namespaces():
            minari.namespace.create_namespace(namespace)
        written.rename(target)
    return minari.load_dataset(dataset_id)


@contextmanager
def _scratch(root: Path) -> Iterator[Path]:
    """Exports take turns in one folder, so each clears what a killed one has left."""
    scratch = root / ".orzoo-export"
    with FileLock(scratch.with_suffix(".lock")):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _buffers(minari: Any, parts: Iterable[Dataset], env: Any, pays_cut: bool) -> Iterator[Any]:
    """T actions go with T + 1 observations and infos. Info t is what came with observation t.

    The ends are flagged as the environment flags them, so `parts` must have every cut `truncated`.
    """
    seen, actions = env.observation_space, env.action_space
    for data in parts:
        ends = [*data["index"][1:], len(data["obs"])]
        for seed, start, stop in zip(data["seed"], data["index"], ends, strict=True):
            rows = {key: data[key][start:stop] for key in data if key not in ("seed", "index")}
            observations: Any = np.concatenate([rows["obs"], rows["next_obs"][-1:]])
            if isinstance(seen, gymnasium.spaces.Dict):
                named = data.unflatten(observations)
                observations = {key: named[key].astype(seen[key].dtype) for key in seen}
            masks = np.concatenate([rows["action_mask"], rows["next_action_mask"][-1:]])
            agent = np.concatenate([rows["agent"], np.zeros_like(rows["agent"][:1])])
            yield minari.data_collector.EpisodeBuffer(
                seed=int(seed),
                observations=observations,
                actions=rows["action"].reshape(-1, *actions.shape),
                rewards=rows["reward"],
                terminations=rows["done"] & (pays_cut | ~rows["truncated"]),
                truncations=rows["truncated"],
                infos={
                    "action_mask": masks.astype(np.int8),
                    # Minari cannot read back an array that has only the time axis.
                    "agent": agent.tolist() if agent.ndim == 1 else agent.astype(np.int8),
                    "agent_reward": np.pad(rows["agent_reward"], ((1, 0), (0, 0))),
                },
            )
