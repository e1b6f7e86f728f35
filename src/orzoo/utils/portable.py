"""Options as they are stored with a checkpoint or an exported dataset."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from orzoo.utils.files import expanded, is_file


def portable(value: Any) -> Any:
    """As JSON, with files by their full paths, so that it means the same from any folder.

    A rule, a function or the like raises `TypeError`.
    """
    if isinstance(value, str | os.PathLike):
        return str(expanded(value).resolve()) if is_file(value) else os.fspath(value)
    if isinstance(value, torch.dtype):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [portable(item) for item in value]
    if isinstance(value, Mapping):
        value = {key: portable(item) for key, item in value.items()}
    return json.loads(json.dumps(value))
