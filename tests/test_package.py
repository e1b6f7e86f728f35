"""What is shipped."""

import ast
import configparser
import sys
from importlib.metadata import packages_distributions

import gymnasium as gym
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import orzoo
from tests.support import ROOT

SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg")


def test_every_package_is_listed_for_the_wheel():
    found = (path.parent.relative_to(ROOT / "src") for path in ROOT.glob("src/**/__init__.py"))
    expected = {".".join(path.parts) for path in found} | {"orzoo.envs", "orzoo.maps"}
    assert set(SETUP["options"]["packages"].split()) == expected


def test_the_manual_names_every_extra():
    page = (ROOT / "docs" / "installing.md").read_text("utf-8")
    assert [extra for extra in SETUP["options.extras_require"] if f"`{extra}`" not in page] == []


def test_the_citation_has_this_version():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))
    assert citation["version"] == orzoo.__version__


def requirements(text):
    return {canonicalize_name(one.name): one for one in map(Requirement, text.strip().splitlines())}


REQUIRED = requirements(SETUP["options"]["install_requires"])


def imported_modules(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "require":
            yield from (name.value for name in node.args[:1] if isinstance(name, ast.Constant))


def test_what_is_declared_is_what_is_used():
    scripts = list(ROOT.glob("scripts/*.py"))
    files = [*ROOT.glob("src/**/*.py"), *scripts]
    modules = {module.split(".")[0] for file in files for module in imported_modules(file)}
    modules |= {"tzdata"} if "zoneinfo" in modules else set()
    modules -= {*sys.stdlib_module_names, "orzoo", *(script.stem for script in scripts)}
    providers = packages_distributions()
    used = {canonicalize_name(providers.get(module, [module])[0]) for module in modules}
    extras = {
        name for text in SETUP["options.extras_require"].values() for name in requirements(text)
    }
    assert used - extras == REQUIRED.keys() - extras
    assert REQUIRED.keys() <= used


@pytest.mark.parametrize(
    ("python", "system", "machine", "has_wheel"),
    [
        ("3.11", "linux", "x86_64", True),
        ("3.12", "win32", "AMD64", True),
        ("3.12", "darwin", "arm64", True),
        ("3.12", "linux", "aarch64", False),
        ("3.12", "win32", "ARM64", False),
        ("3.13", "linux", "x86_64", False),
        ("3.14", "darwin", "arm64", False),
    ],
)
def test_supersuit_is_required_wherever_it_needs_no_compiler(python, system, machine, has_wheel):
    where = {"python_version": python, "sys_platform": system, "platform_machine": machine}
    assert REQUIRED["supersuit"].marker.evaluate(where) == has_wheel


def test_without_supersuit_its_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "supersuit", None)
    with pytest.raises(orzoo.MissingExtra, match=r"orzoo\[supersuit\]"):
        orzoo.preprocess(gym.make("orzoo/CVRP-v0"))
