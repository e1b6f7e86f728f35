"""Where output goes, what users' text may do there, and files that are not text."""

import csv
import gzip
import json
import os
import pickle
import stat
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from orzoo.utils.files import read_text, replacing, write_text
from orzoo.utils.text import csv_cell

ONE = json.dumps({"coords": [[0, 0], [3, 4]]})
SAVED = "Route #1: 1\nCost 10\n"
SAVE = "run CVRP --instance one.json --save"


@pytest.fixture(autouse=True)
def _instance(command):
    Path("one.json").write_text(ONE)


@pytest.mark.parametrize("exists", [False, True])
def test_a_link_is_written_through(command, exists):
    Path("far").mkdir()
    if exists:
        Path("far/real").write_text("old")
    Path("link.sol").symlink_to("far/real")
    command(f"{SAVE} link.sol")
    assert (Path("link.sol").is_symlink(), Path("far/real").read_text()) == (True, SAVED)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_file_keeps_its_mode_and_is_private_meanwhile(mode):
    Path("mine").touch()
    Path("mine").chmod(mode)
    with replacing("mine") as scratch:
        scratch.write_text("new")
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o600
    assert (stat.S_IMODE(Path("mine").stat().st_mode), Path("mine").read_text()) == (mode, "new")


def test_a_failed_write_leaves_the_old_file():
    with pytest.raises(UnicodeEncodeError):
        write_text("one.json", "\ud800")
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("one.json", ONE)]


@pytest.mark.parametrize(
    ("line", "lines"), [(SAVE, 2), ("eval CVRP --suite one.json --suite one.json --out", 3)]
)
def test_a_pipe_is_written_to_once(command, line, lines):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    command(f"{line} pipe")
    with os.fdopen(reader) as pipe:
        assert len(pipe.readlines()) == lines
    assert Path("pipe").is_fifo()


def test_an_instance_may_come_from_a_pipe(command):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        pool.submit(Path("pipe").write_text, ONE)
        assert command("run CVRP --instance pipe --json").result["best"]["objective"] == 10


@pytest.mark.exhaustive
def test_standard_output_is_added_to():
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        line = [sys.executable, "-m", "orzoo", *SAVE.split(), "/dev/stdout"]
        subprocess.run(line, stdout=log, check=True)
    assert Path("log").read_text().startswith(f"earlier\n{SAVED}CVRP on")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-x", "@SUM(A1)", " =1"])
def test_a_name_is_no_formula(command, name):
    Path("one.json").rename(f"{name}.json")
    command("eval CVRP --suite . --out rows.csv")
    with Path("rows.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert (row["instance"], row["return"]) == (f"'{name}", "-10.0")


def test_a_cell_keeps_to_its_line():
    assert [csv_cell(text) for text in ("\t=1", "a\r=1", "Zürich")] == [r"\t=1", r"a\r=1", "Zürich"]


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("run CVRP --instance '{}.json' --save '{}.sol'", 0),
        ("eval CVRP --suite .", 0),
        ("run TOP --instance '{}.json'", 2),
        ("check '{}.json' '{}.txt'", 2),
    ],
)
def test_a_name_is_no_escape_code(command, line, status):
    name = "a\x1b]0;b\x07\x9b\u202e"
    Path(f"{name}.json").write_text(json.dumps(json.loads(ONE) | {"name": name}))
    done = command(line.replace("{}", name), status)
    assert r"a\x1b]0;b\x07\x9b\u202e" in done.out + done.err
    assert (done.out + done.err).replace("\n", "").isprintable()


def workbook(path):
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("xl/workbook.xml", "<workbook/>")


@pytest.mark.parametrize("name", ["CVRP", "Grid", "GraphColoring"])
@pytest.mark.parametrize(
    ("file", "write", "kind"),
    [
        ("a.xlsx", workbook, "a workbook; export the sheet as CSV"),
        ("renamed.csv", workbook, "a workbook or another archive"),
        ("a.npz", lambda path: np.savez(path, a=[1]), "a NumPy file"),
        ("a.npy", lambda path: np.save(path, [1]), "a NumPy file"),
        ("a.pkl", lambda path: path.write_bytes(pickle.dumps([1])), "a Python pickle"),
        ("old.pkl", lambda path: path.write_bytes(pickle.dumps([1], 0)), "a Python pickle"),
        ("a.vrp.gz", lambda path: path.write_bytes(gzip.compress(b"1")), "a compressed archive"),
    ],
)
def test_a_file_that_is_not_text_is_told_what_it_is(command, name, file, write, kind):
    write(Path(file))
    assert f"{file} is {kind}" in command(f"run {name} --instance {file}", status=2).err


@pytest.mark.parametrize(("end", "kept"), [("\x1a", ""), ("\r\n\x1a\x1a", "\n"), ("\x1a\n", "\n")])
def test_only_the_ctrl_z_that_ends_a_file_is_dropped(tmp_path, end, kept):
    (tmp_path / "dos").write_bytes(f"a\x1ab{end}".encode())
    assert read_text(tmp_path / "dos") == f"a\x1ab{kept}"
