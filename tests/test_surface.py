"""The direction of imports, and the public surface, which may grow but never shrink or change."""

import ast
import dataclasses
import importlib
import inspect
import pkgutil

import pytest
import typer

import orzoo
from orzoo.cli import app
from orzoo.registry import options_of
from tests.support import ROOT

# A part imports only from the layers before its own.
LAYERS = [
    {"utils", "maps"},
    {"render", "benchmarks"},
    {"core", "compiler"},
    {"routing", "grid", "coloring", "dispatch"},
    {"registry"},
    {"adapters", "learn", "maenvs"},
    {"policies"},
    {"offline", "rllib", "testing"},
    {"envs", "cli"},
    {"__init__", "__main__"},
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer}
ONLY_IN = {
    "pettingzoo": {"adapters", "registry", "rllib", "testing"},
    "typer": {"cli"},
    "pygame": {"render"},
}
PINNED = ROOT / "tests" / "surface.txt"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_go_one_way():
    source = ROOT / "src" / "orzoo"
    parts = {
        path: path.relative_to(source).parts[0].removesuffix(".py") for path in source.rglob("*.py")
    }
    wrong = []
    for path, part in (parts | dict.fromkeys(ROOT.glob("envs/*.py"), "envs")).items():
        for package, *inside in imports(path):
            other = inside[0] if package == "orzoo" and inside else part
            own = other in (part, "__version__") or {part, other} == {"core", "compiler"}
            backwards = not own and RANK.get(other, 99) >= RANK[part]
            if backwards or part not in ONLY_IN.get(package, {part}):
                wrong.append(f"{path.relative_to(ROOT)} imports {'.'.join([package, *inside])}")
    assert wrong == []


def parameters(name, function):
    """A line for each, so that one more optional parameter changes none."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # an exception class
        return
    for place, one in enumerate(one for one in found if one.name != "self"):
        named = one.replace(annotation=one.empty, default=one.empty)
        plain = isinstance(one.default, str | int | float | None)
        default = "" if one.default is one.empty else f"={one.default!r}" if plain else "=..."
        at = f" at {place}" if one.kind <= one.POSITIONAL_OR_KEYWORD else ""
        yield f"{name}({named}{default}{at})"


def members(name, value):
    yield name
    if callable(value):
        yield from parameters(name, value)
    if inspect.isclass(value):
        ours = [kind for kind in value.__mro__ if kind.__module__.startswith("orzoo.")]
        for key in {key for kind in ours for key in vars(kind) if not key.startswith("_")}:
            yield f"{name}.{key}"
            if callable(member := getattr(value, key)):
                yield from parameters(f"{name}.{key}", member)
        if dataclasses.is_dataclass(value):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(value))


def commands(name, command):
    yield name
    yield from (f"{name} {flag}" for one in command.params for flag in one.opts)
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", inner)


def surface():
    yield from commands("$ orzoo", typer.main.get_command(app))
    for env_id in orzoo.ids():
        yield from (f"{env_id} {key}={value!r}" for key, value in options_of(env_id).items())
    families = "routing", "grid", "coloring", "dispatch"
    names = [*families, "benchmarks", "learn", "offline", "rllib", "maenvs"]
    for package in ("envs", "dispatch.pipeline"):
        found = pkgutil.iter_modules(importlib.import_module(f"orzoo.{package}").__path__)
        names += [f"{package}.{module.name}" for module in found]
    for module in (orzoo, *(importlib.import_module(f"orzoo.{name}") for name in names)):
        for key in getattr(module, "__all__", ()):
            yield from members(f"{module.__name__}.{key}", getattr(module, key))


def test_the_public_surface_is_as_pinned():
    pytest.importorskip("ray.rllib")
    pinned, present = set(PINNED.read_text("utf-8").splitlines()), set(surface())
    assert sorted(pinned - present) == [], "users' programs rely on these"
    assert sorted(present - pinned) == [], "to keep these for good: python -m tests.test_surface"


if __name__ == "__main__":
    kept = PINNED.read_text("utf-8").splitlines()
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*kept, *surface()})), "utf-8")
