"""Plan files: our JSON, and the two text layouts that path-finding solvers print."""

import json
import re
import reprlib
from dataclasses import asdict
from typing import Any

from orzoo.core.errors import InputError, one_of
from orzoo.core.files import PathLike, write_text
from orzoo.grid.formats import limited_text, numbered
from orzoo.grid.instance import (
    COLLISIONS,
    ON_GOAL,
    Instance,
    Place,
    Plan,
    as_place,
    as_rows,
    parse_rows,
)

VERSION = 1
_MEGABYTES = 200
_LINE = re.compile(r"(agent[\s_]*)?([0-9]{1,9})\s*:(.*)", re.IGNORECASE)
_PAIR = re.compile(r"\(\s*(-?[0-9]{1,9})\s*,\s*(-?[0-9]{1,9})\s*\)")
_BETWEEN = re.compile(r"[\s,;]|->")


def write_plan(path: PathLike, plan: list[list[Place]]) -> None:
    """Write JSON: the paths and, if the plan came from `solution()`, its map, tasks and rules."""
    instance = getattr(plan, "instance", None)
    about = {} if instance is None else {"instance": asdict(instance)}
    stored = {"format": "orzoo-plan", "version": VERSION, **about, "paths": plan}
    write_text(path, json.dumps(stored, separators=(",", ":")) + "\n")


def read_plan(path: PathLike) -> Plan:
    """Read our JSON, a bare JSON list of paths, or a solver's text."""
    text = limited_text(path, _MEGABYTES)
    try:
        return _from_json(text) if re.match(r"\s*(\{|\[\s*[][])", text) else _from_text(text)
    except InputError as error:
        raise InputError(
            f"{path}{', ' if str(error).startswith('line') else ': '}{error}"
        ) from None


def _from_json(text: str) -> Plan:
    try:
        stored = json.loads(text.rstrip("\x1a"))
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: not valid JSON ({error.msg})") from None
    except (ValueError, RecursionError):
        raise InputError("its JSON is nested too deeply, or holds a huge number") from None
    stored = stored if isinstance(stored, dict) else {"paths": stored}
    if (version := stored.get("version", VERSION)) != VERSION:
        raise InputError(f"the plan has version {version!r}, and this orzoo reads {VERSION}")
    plan = Plan(_lists("paths", stored.get("paths")))
    if not plan or not all(plan):
        raise InputError("paths must hold, for each agent, at least its start")
    if (about := stored.get("instance")) is not None:
        plan.instance = _instance(about, len(plan))
    return plan


def _instance(about: Any, agents: int) -> Instance:
    rows = about.get("rows") if isinstance(about, dict) else None
    if not rows or not isinstance(rows, list) or not all(isinstance(row, str) for row in rows):
        raise InputError("its instance must have rows, a list of strings")
    starts, goals = _lists("starts and goals", [about.get("starts"), about.get("goals")])
    later = _lists("later_goals", about.get("later_goals", []))
    if {len(starts), len(goals), len(later) or agents} != {agents}:
        raise InputError(f"its instance does not have one task for each of the {agents} paths")
    return Instance(
        as_rows(parse_rows(rows, lambda row: f"row {row} of its map")),
        tuple(starts),
        tuple(goals),
        one_of("on_goal", about.get("on_goal"), ON_GOAL),
        one_of("collisions", about.get("collisions"), COLLISIONS),
        tuple(map(tuple, later)),
    )


def _lists(what: str, lists: Any) -> list[list[Place]]:
    if not isinstance(lists, list) or not all(isinstance(one, list) for one in lists):
        raise InputError(f"{what} must be lists of [row, column] pairs")
    return [[as_place(f"a place in {what}[{k}]", at) for at in one] for k, one in enumerate(lists)]


def _from_text(text: str) -> Plan:
    """`Agent 0: (row,column)->...` per agent, or `0:(x,y),...` per time. Other lines are titles."""
    lines: list[list[Place]] = []
    by_agent = False
    for number, line in numbered(text):
        found = _LINE.fullmatch(line)
        if line[0] == "#" or not (found or (lines and _PAIR.search(line) and "=" not in line)):
            continue
        pairs = [(int(a), int(b)) for a, b in _PAIR.findall(line)]
        if not found or not pairs or _BETWEEN.sub("", _PAIR.sub("", found[3])):
            example = "such as Agent 0: (2,3)->(2,4)"
            raise InputError(f"line {number}: expected a path, {example}, not {reprlib.repr(line)}")
        by_agent = by_agent if lines else bool(found[1])
        if (bool(found[1]), int(found[2])) != (by_agent, len(lines)):
            raise InputError(
                f"line {number}: expected {'agent' if by_agent else 'time'} {len(lines)}"
            )
        if lines and not by_agent and len(pairs) != len(lines[0]):
            raise InputError(f"line {number}: {len(pairs)} places, but time 0 has {len(lines[0])}")
        lines.append(pairs)
    if not lines:
        raise InputError("no plan found; write JSON, or lines such as Agent 0: (2,3)->(2,4)")
    if by_agent:
        return Plan(lines)
    return Plan([(y, x) for x, y in path] for path in zip(*lines, strict=True))
