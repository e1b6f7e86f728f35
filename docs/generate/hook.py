"""Adds to the site what is not a page in docs/: the README, the ids and the API reference."""

import posixpath
import re

import environments
import tables
import torch
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

# Pages from the repository's top folder, and their names in the site.
_TOP = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
    "CITATION.cff": "CITATION.cff",
}
_EXAMPLE = "examples/job_shop.py"
_MOVED = _TOP | {_EXAMPLE: "job_shop.md"}

# The reference shows each module's `__all__`.
_MODULES = [
    "orzoo",
    "orzoo.testing",
    "orzoo.routing",
    "orzoo.grid",
    "orzoo.coloring",
    "orzoo.dispatch",
    "orzoo.dispatch.pipeline.generator",
    "orzoo.dispatch.pipeline.places",
    "orzoo.benchmarks",
    "orzoo.learn",
    "orzoo.offline",
    "orzoo.rllib",
]


def on_config(config: MkDocsConfig) -> None:
    sections = {title: pages for section in config.nav or () for title, pages in section.items()}
    sections["Environments"][:] = ["ids/index.md", *(f"ids/{name}.md" for name in tables.NAMES)]
    sections["API"][:] = [{module: f"api/{module}.md"} for module in _MODULES]


def on_files(files: Files, config: MkDocsConfig) -> None:
    torch.set_num_threads(1)  # the batches are small
    made: dict[str, str | bytes] = {page: _read(source) for source, page in _TOP.items()}
    made["job_shop.md"] = f"# The job-shop example\n\n```python\n{_read(_EXAMPLE)}```\n"
    made["ids/index.md"] = f"# All environments\n\nEach is `orzoo/NAME-v0`.\n\n{tables.ids()}\n"
    for name in tables.NAMES:
        made[f"ids/{name}.md"], made[f"ids/{name}.png"] = environments.page(name)
    for module in _MODULES:
        made[f"api/{module}.md"] = f"# {module}\n\n::: {module}\n"
    for path, content in made.items():
        files.append(File.generated(config, path, content=content))


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Links are written for a clone, so point them at the site. An id in a table becomes one."""
    here = posixpath.dirname(page.file.src_uri)
    folder = "" if page.file.src_uri in _TOP.values() else posixpath.join("docs", here)

    def in_site(link: re.Match[str]) -> str:
        path = posixpath.normpath(posixpath.join(folder, link[1]))
        return "](" + posixpath.relpath(_MOVED.get(path, path.removeprefix("docs/")), here or ".")

    def id_page(cell: re.Match[str]) -> str:
        return f"| [`{cell[1]}`]({posixpath.relpath(f'ids/{cell[1]}.md', here or '.')}) |"

    markdown = re.sub(r"\]\((?!https?:)([\w./-]+)(?=[#)])", in_site, markdown)
    return re.sub(rf"^\| `({'|'.join(tables.NAMES)})` \|", id_page, markdown, flags=re.MULTILINE)


def _read(path: str) -> str:
    return (tables.ROOT / path).read_text("utf-8")
