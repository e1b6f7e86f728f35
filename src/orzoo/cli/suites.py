"""The instances that `--suite` stands for."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from orzoo import benchmarks
from orzoo.benchmarks.catalogue import natural
from orzoo.core.family import Family
from orzoo.utils.errors import InputError
from orzoo.utils.files import expanded, is_file, unguarded

# What is expected beside the instances in a folder, and needs no warning.
_BESIDE = (".sol", ".res", ".colours", ".plan", ".md", ".png", ".gif")


def members(family: Family, name: str, suite: str, options: Mapping[str, Any]) -> Sequence[Any]:
    path = expanded(suite)
    if path.is_dir() and (files := _files(family, name, path, options)):
        return [one for file in map(str, files) for one in family.suite(file) or [file]]
    if suite.lower().rstrip("/") in family.benchmarks:
        return benchmarks.names(suite.rstrip("/"))
    if found := family.suite(suite):
        return found
    if path.is_dir() or not (path.is_file() or "/" in suite):
        known = f" ({', '.join(family.benchmarks)})" if family.benchmarks else ""
        raise InputError(f"{suite!r} is no folder of instances, and no suite of {name}{known}")
    return [suite]


def label(instance: Any) -> str:
    if not isinstance(instance, str):
        return str(instance.id)
    return Path(instance).stem if is_file(instance) else instance


def _files(family: Family, name: str, folder: Path, options: Mapping[str, Any]) -> list[Path]:
    files = [
        file
        for file in sorted(folder.absolute().iterdir(), key=lambda file: natural(file.name))
        if file.is_file() and not file.name.startswith(".") and file.suffix.lower() not in _BESIDE
    ]
    with unguarded():  # an earlier table of results may lie here
        found = [file for file in files if family.recognises(file)]
    for file in files if found else ():
        if file not in found:
            warnings.warn(f"passed over {file}, which is no instance of {name}", stacklevel=1)
    return family.among(found, options)
