"""DIMACS graph files, and files that give each node a colour."""

import re
import reprlib
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from orzoo.coloring.instance import MAX_NODES, Graph
from orzoo.utils.errors import InputError
from orzoo.utils.files import PathLike, expanded, read_text, write_text
from orzoo.utils.parsing import parse_int

# What spreadsheets, JSON and Markdown put around words.
_PUNCTUATION = str.maketrans(dict.fromkeys(',;"[]`', " "))
_NUMERIC = re.compile(r"[-+]?(\.?\d|(nan?|n/a|inf|infinity|null|none)$)")  # or meant to be
_DIMACS = re.compile(rb'^[^\w\n]*(p[\s,;"]+(edges?|col)\b|e[\s,;"]+\d+[\s,;"]+\d)', re.I | re.M)
_TITLES = re.compile(r"(colou?r )?(?:node|vertex|id)(?(1)| colou?r)")  # of two columns
_HEADER = "'p edge NODES EDGES'"


def looks_like_dimacs(path: PathLike) -> bool:
    try:
        with expanded(path).open("rb") as file:
            head = file.read(2**16)
    except OSError:
        return False
    return Path(path).suffix.lower() == ".col" or bool(_DIMACS.search(head.replace(b"\r", b"\n")))


def read_instance(path: PathLike) -> Graph:
    """A DIMACS `.col` file. Its nodes count from 1, and the graph's from 0.

    Args:
        path: The file.
    """
    lines = _lines(path)
    size, announced = _header(path, lines)
    matrix, listed = np.zeros((size, size), bool), 0
    for where, words in lines:
        if words[0] == "e" and len(words) == 3:
            first, second = (parse_int(where, "a node", word, 1, size) - 1 for word in words[1:])
            matrix[first, second] = matrix[second, first] = True
            listed += 1
        elif words[0] == "n" or (words[0] == "e" and len(words) > 3):
            raise InputError(f"{where}: plain colouring has no weights, but found {_quote(words)}")
        elif words[0] != "c" and not words[0].startswith(("c:", "c-")):
            raise InputError(f"{where}: expected an edge, 'e NODE NODE', not {_quote(words)}")
    # Published headers count an edge once or twice, however often it is listed.
    if listed < announced != 2 * listed:
        warnings.warn(
            f"{path}: the header announces {announced:,} edges, but {listed:,} are listed; "
            "the file may be cut short",
            stacklevel=2,
        )
    return Graph(matrix, Path(path).stem)


def write_instance(path: PathLike, graph: Graph) -> None:
    """Write a graph as a DIMACS `.col` file.

    Args:
        path: The file, which is replaced atomically.
        graph: What to write.
    """
    edges = "".join(f"e {first + 1} {second + 1}\n" for first, second in graph.edges())
    write_text(path, f"p edge {graph.num_nodes} {graph.num_edges}\n{edges}")


def read_solution(path: PathLike) -> list[int]:
    """A colour for each node, -1 for none: one a line, all on one line, or `node colour` rows.

    Args:
        path: The file.
    """
    rows: list[tuple[str, list[int]]] = []
    titles = None
    for where, words in _lines(path):
        if words[0] == "c":
            continue
        if not rows and _is_title(words, under_header=bool(titles)):
            if words in (["node"], ["vertex"]):
                raise InputError(f"{where}: a column of nodes needs a column of colours beside it")
            titles = titles or _TITLES.fullmatch(" ".join(words))
            continue
        if max(len(rows) + 1, len(words)) > MAX_NODES:
            raise InputError(f"{where}: more colours than the limit of {MAX_NODES:,} nodes")
        values = [parse_int(where, "a colour", word, -1) for word in words]
        rows.append((where, values[::-1] if titles and titles[1] else values))
    if not rows:
        raise InputError(f"{path}: found no colours; write an integer for each node")
    if len(rows) == 1 and not titles:
        return rows[0][1]
    width = 2 if titles else min(2, len(rows[0][1]))
    for where, values in rows:
        if len(values) != width:
            layout = "a colour" if width == 1 else "a node and its colour"
            raise InputError(f"{where}: expected {layout}, but found {len(values)} value(s)")
    if width == 2:
        rows.sort(key=lambda row: row[1][0])
        for expected, (where, (node, _)) in enumerate(rows, int(rows[0][1][0] > 0)):
            if node != expected:
                cause = f"{expected} is missing" if node > expected else f"{node} is listed twice"
                raise InputError(f"{where}: node {cause}, in rows of a node and its colour")
    return [values[-1] for _, values in rows]


def write_solution(path: PathLike, colors: Iterable[int]) -> None:
    """Write a colouring, one colour to a line.

    Args:
        path: The file, which is replaced atomically.
        colors: In the order of the nodes.
    """
    if isinstance(colors, Mapping):  # whose keys would be taken for the colours
        raise InputError("give the colours as a list, in the order of the nodes")
    write_text(path, "".join(f"{int(color)}\n" for color in colors))


def _lines(path: PathLike) -> Iterator[tuple[str, list[str]]]:
    """Where each line is, and its words in lower case. Blank lines and # comments are left out."""
    text = read_text(path).lower().translate(_PUNCTUATION)
    for number, line in enumerate(re.finditer(".*\n?", text), 1):
        if words := line[0].partition("#")[0].split(maxsplit=MAX_NODES):
            yield f"{path}, line {number}", words


def _is_title(words: list[str], under_header: bool) -> bool:
    """Under a header, any number makes a row: to skip a damaged one would renumber the nodes."""
    numeric = [bool(_NUMERIC.match(word)) for word in words]
    return not (any(numeric) if under_header else all(numeric[: 1 + (len(words) > 2)]))


def _header(path: PathLike, lines: Iterator[tuple[str, list[str]]]) -> tuple[int, int]:
    """The numbers of nodes and edges. Whatever comes before them is a comment or a title."""
    for where, words in lines:
        if words[0] == "e" and len(words) == 3 and words[1].isdigit():
            raise InputError(f"{where}: an edge comes before the line {_HEADER}")
        if words[0] == "p" and any(map(str.isdigit, words)):
            if len(words) != 4 or words[1] not in ("edge", "edges", "col"):
                raise InputError(f"{where}: expected {_HEADER}, not {_quote(words)}")
            size = parse_int(where, "the number of nodes", words[2], 1, MAX_NODES)
            return size, parse_int(where, "the number of edges", words[3], 0)
    raise InputError(f"{path}: not a DIMACS graph: it has no line {_HEADER}")


def _quote(words: list[str]) -> str:
    return reprlib.repr(" ".join(words))
