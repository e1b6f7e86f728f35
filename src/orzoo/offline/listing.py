"""What a folder holds."""

import warnings
from collections import defaultdict
from typing import Any

from orzoo.offline import neorl
from orzoo.offline.archive import Damaged, report_damage
from orzoo.offline.folder import Folder
from orzoo.offline.shards import Name, public
from orzoo.offline.store import read
from orzoo.utils.errors import InputError
from orzoo.utils.files import PathLike


def cached(path: PathLike = "./data") -> list[dict[str, Any]]:
    """The record of each dataset in a folder, with its `files` and their `bytes`.

    Our files are checked on the way, and damaged ones are reported and not counted. NeoRL's are
    listed by their names.
    """
    folder = Folder(path)
    datasets: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    files: dict[str, list[str]] = defaultdict(list)
    for name in sorted(filter(None, map(Name.parse, folder.names()))):
        try:
            datasets[name.dataset][name.start] = read(folder.path, name)[1]  # the largest stays
        except Damaged as cause:
            report_damage(folder.path / str(name), cause)
        except InputError as refusal:
            warnings.warn(f"{refusal}; it is not counted", stacklevel=2)
        else:
            files[name.dataset].append(str(name))
    found = [_joined(list(datasets[name].values())) | {"files": files[name]} for name in files]
    for file in folder.names():
        if theirs := neorl.Name.parse(file):
            found.append(theirs.record() | {"files": [file]})
    for record in found:
        record["bytes"] = sum((folder.path / file).stat().st_size for file in record["files"])
    return found


def _joined(records: list[dict[str, Any]]) -> dict[str, Any]:
    episodes, steps = (sum(record[key] for record in records) for key in ("episodes", "steps"))

    def mean(key: str) -> float | None:
        if any(record[key] is None for record in records):
            return None
        return sum(record[key] * record["episodes"] for record in records) / episodes

    means = {key: mean(key) for key in ("mean_return", "score")}
    return public(records[0]) | {"episodes": episodes, "steps": steps, **means}
