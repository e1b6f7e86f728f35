"""Tasks as JSON Lines or Parquet, ours and the original's."""

import json
import os
import reprlib
import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from orzoo.core.errors import InputError, one_of, require, whole
from orzoo.core.files import PathLike, expanded, read_text, replacing, write_text
from orzoo.dispatch.conditions import servable
from orzoo.dispatch.task import SPLITS, Task

Model = TypeVar("Model", bound=BaseModel)
_MATRICES = ("distance_matrix_km", "duration_matrix_min")


def load_tasks(split: str | None = None, path: PathLike | None = None) -> tuple[Task, ...]:
    """The 100 tasks that ship, or those of a .jsonl or .parquet file; by split, then by id."""
    tasks = _of_split(_shipped() if path is None else _read(expanded(path)), split)
    if path is not None:
        lost = [f"{t.id} {r.id}" for t in tasks for r in t.requests if not servable(t, r)]
        if lost:
            warnings.warn(f"{path}: no vehicle can serve {', '.join(lost)}", stacklevel=2)
    return tasks


def choose_tasks(
    split: str | None = None, task: Any = None, tasks: PathLike | Iterable[Task] | None = None
) -> tuple[Task, ...]:
    """The tasks that an environment's three options stand for."""
    if isinstance(task, Task):
        return (task,)
    by_id = isinstance(task, str) and not task.isdecimal()
    if tasks is None or isinstance(tasks, str | os.PathLike):
        chosen = load_tasks("train" if split is tasks is None and not by_id else split, tasks)
    elif isinstance(tasks, list | tuple) and tasks and all(isinstance(t, Task) for t in tasks):
        chosen = _of_split(tuple(tasks), split)
    else:
        raise InputError(f"tasks must be a path or a list of tasks, not {reprlib.repr(tasks)}")
    if task is None:
        return chosen
    if found := tuple(one for one in chosen if one.id == task):
        return found[:1]
    if by_id:
        raise InputError(
            f"unknown task {task!r}; the ids go from {chosen[0].id} to {chosen[-1].id}"
        )
    if (index := whole("task", int(task) if isinstance(task, str) else task, 0)) >= len(chosen):
        raise InputError(f"task {index} is out of range: these tasks are 0 to {len(chosen) - 1}")
    return (chosen[index],)


def write_tasks(path: PathLike, tasks: Iterable[Task], compact: bool = False) -> None:
    """Parquet or JSON Lines, by the suffix. `compact` leaves out what loading works out again."""
    records = [_record(task, compact) for task in tasks]
    if _is_parquet(Path(path)):
        arrow, parquet = require("pyarrow", "data"), require("pyarrow.parquet", "data")
        with replacing(path) as scratch:
            parquet.write_table(arrow.Table.from_struct_array(arrow.array(records)), scratch)
    else:
        lines = (json.dumps(one, ensure_ascii=False, separators=(",", ":")) for one in records)
        write_text(path, "".join(f"{line}\n" for line in lines))


def validated(model: type[Model], record: Any, where: str) -> Model:
    """`record` as a model, or a refusal that names its first wrong field."""
    try:
        return model.model_validate(record)
    except ValidationError as error:
        first = error.errors()[0]
        parts = where, ".".join(map(str, first["loc"]))[:80], first["msg"]
        raise InputError(": ".join(filter(None, parts)).replace("Value error, ", "")) from None


def _of_split(tasks: tuple[Task, ...], split: str | None) -> tuple[Task, ...]:
    if split is None:
        return tasks
    known = list(dict.fromkeys(task.split for task in tasks))
    split = one_of("split", split if split in known else str(split).lower(), known)
    return tuple(task for task in tasks if task.split == split)


@cache
def _shipped() -> tuple[Task, ...]:
    return _read(Path(str(files("orzoo.maps") / "london-tasks.jsonl")))


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _read(path: Path) -> tuple[Task, ...]:
    tasks: dict[str, Task] = {}
    for where, record in _rows(path) if _is_parquet(path) else _lines(path):
        task = validated(Task, record, where)
        if tasks.setdefault(task.id, task) is not task:
            raise InputError(f"{where}: the id {task.id!r} is taken twice")
    if not tasks:
        raise InputError(f"{path}: there is no task in it")
    rank = {name: place for place, name in enumerate(SPLITS)}
    return tuple(sorted(tasks.values(), key=lambda t: (rank.get(t.split, 3), t.split, t.id)))


def _lines(path: Path) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        where = f"{path}, line {number}"
        try:
            if line.strip():
                yield where, json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too long or too deep")
            raise InputError(f"{where}: not one JSON object on one line ({cause})") from None


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    arrow, parquet = require("pyarrow", "data"), require("pyarrow.parquet", "data")
    try:
        with path.open("rb") as file:
            records = parquet.ParquetFile(file).read().to_pylist()
    except (OSError, arrow.ArrowException) as error:
        cause = getattr(error, "strerror", None) or "not a whole Parquet file"
        raise InputError(f"{path}: {cause}") from None
    for number, record in enumerate(records, 1):
        yield f"{path}, row {number}", {k: v for k, v in record.items() if v is not None}


def _record(task: Task, compact: bool) -> dict[str, Any]:
    record = task.model_dump()
    if compact:
        estimated = task.replace(matrix_source="haversine", **dict.fromkeys(_MATRICES, ())) == task
        return {key: value for key, value in record.items() if not (estimated and key in _MATRICES)}
    for request in record["requests"]:
        for end in ("pickup", "dropoff"):
            position = task.nodes[request[f"{end}_node_idx"]].position
            request[f"{end}_lat"], request[f"{end}_lon"] = position
    return record | {"osrm_fallback": task.matrix_source == "haversine"}
