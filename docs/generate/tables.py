"""The manual's tables that are made from the code. Run this file to refresh them.

A page marks one with `<!-- generated: NAME -->` and `<!-- end -->`. They are committed, so that the
manual is whole without a build.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

import orzoo
from orzoo import registry
from orzoo.routing.problems import PROBLEMS
from orzoo.utils.files import write_text

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NAMES = [registry.name_of(one) for one in orzoo.ids() if one.startswith("orzoo/")]
_BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Markdown. A title that ends with a colon aligns its column to the right."""
    titles = [title.removesuffix(":") for title in header]
    head, *body = ("| " + " | ".join(map(str, row)) + " |" for row in (titles, *rows))
    rule = "".join("--:|" if title.endswith(":") else "---|" for title in header)
    return "\n".join([head, f"|{rule}", *body])


def code(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def summary(name: str) -> str:
    return registry.FAMILY_OF[name].summary(name).removesuffix(".")


def common_options() -> list[str]:
    every = [registry.options_of(name) for name in NAMES]
    return [key for key in every[0] if all(key in one for one in every)]


def option_table(name: str, keys: Collection[str]) -> str:
    rows = [
        (f"`{key}`", f"`{one.default!r}`".replace("'", '"'), one.help.removesuffix("."))
        for key, one in registry.described_options(name).items()
        if key in keys
    ]
    return table(["Option", "Default", "Meaning"], rows)


def ids() -> str:
    return table(["Name", "Problem"], [(f"`{name}`", summary(name)) for name in NAMES])


def problems() -> str:
    rows = []
    for name, problem in PROBLEMS.items():
        spec = orzoo.make_batch(name).spec
        rules = code(type(rule).__name__ for rule in problem.rules)
        rows.append(
            (f"`{name}`", rules, problem.objective.kind, spec.num_actions, len(spec.agents))
        )
    return table(["Name", "Rules", "Objective", "Nodes:", "Vehicles:"], rows)


def own_options(name: str) -> str:
    return option_table(name, registry.options_of(name).keys() - common_options())


_TABLES: dict[str, Callable[..., str]] = {"ids": ids, "problems": problems, "options": own_options}


def refreshed(text: str) -> str:
    """A page with each of its generated tables as the code now gives it."""

    def fill(block: re.Match[str]) -> str:
        kind, *arguments = block[2].split()
        return f"{block[1]}\n{_TABLES[kind](*arguments)}\n\n{block[3]}"

    return _BLOCK.sub(fill, text)


if __name__ == "__main__":
    for page in PAGES:
        if (new := refreshed(old := page.read_text("utf-8"))) != old:
            write_text(page, new)
            print("refreshed", page.relative_to(ROOT))
