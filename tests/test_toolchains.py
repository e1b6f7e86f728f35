"""The choice of a C++ compiler, and the cache of its builds."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock

import orzoo
from orzoo.compiler import cache, toolchain
from orzoo.compiler.errors import Unsupported
from tests.contract.support import assert_same

pytestmark = pytest.mark.filterwarnings("error")
GCC = shutil.which("g++")
THREADS = 'extern "C" int run() {\n#ifdef _OPENMP\nreturn 1;\n#endif\nreturn 0;\n}'


def returning(number):
    return f'extern "C" int run() {{ return {number}; }}'


def in_a_new_process(source):
    cache._LOADED.clear(), cache._FAILED.clear()
    return cache.library(source).run()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("ORZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_LOADED", {})
    return tmp_path / "cache" / "compiled"


@pytest.fixture
def only(tmp_path, monkeypatch):
    """Leaves just these shell scripts on the path, and maybe zig. Gives a count of their runs."""
    path, log = os.environ["PATH"], tmp_path / "runs"

    def install(scripts, zig=False):
        monkeypatch.setenv("PATH", programs := tempfile.mkdtemp(dir=tmp_path))
        log.write_text("")
        for name, body in scripts.items():
            script = tmp_path / programs / name
            script.write_text(f"#!/bin/sh\necho >>'{log}'\nPATH='{path}'\n{body}")
            script.chmod(0o755)
        monkeypatch.setitem(sys.modules, "ziglang", None)
        if zig:
            del sys.modules["ziglang"]
            pytest.importorskip("ziglang")
        return lambda: len(log.read_text())

    return install


WORKS = f'exec {GCC} "$@"'


def test_compilers_are_tried_in_order(only, monkeypatch):
    only({"g++": WORKS, "clang++": WORKS}, zig=True)
    found = [(os.path.split(one.command[0])[1], one.threads) for one in toolchain.toolchains()]
    assert found == [("g++", sys.platform == "linux"), ("clang++", False), ("zig", False)]
    monkeypatch.setenv("CXX", "clang++ -g")
    assert {one.command for one in toolchain.toolchains()} == {("clang++", "-g")}


def test_a_broken_compiler_gives_way_to_the_next(only):
    only({"g++": "exit 1"}, zig=True)
    assert in_a_new_process(returning(7)) == 7


def test_a_chosen_compiler_need_not_have_openmp(only, monkeypatch):
    only({"mine": f'case " $* " in *" -fopenmp "*) exit 1;; esac\n{WORKS}'})
    monkeypatch.setenv("CXX", "mine")
    assert in_a_new_process(THREADS) == 0


def test_without_a_compiler_the_reason_is_one_line_with_the_command(only):
    only({})
    with pytest.raises(Unsupported, match=r'^[^\n]*pip install "\.\[compiler\]"[^\n]*$'):
        cache.library(returning(1))


def test_a_macs_stubs_are_not_run(monkeypatch):
    asked = []

    def no_tools(command, **_):
        asked.append(command[0])
        raise subprocess.CalledProcessError(2, command)

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(shutil, "which", lambda name: name and f"/usr/bin/{name}")
    monkeypatch.setattr(subprocess, "run", no_tools)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    toolchain._has_developer_tools.cache_clear()
    assert toolchain.toolchains() == toolchain.toolchains() == []
    assert asked == ["/usr/bin/xcode-select"]
    toolchain._has_developer_tools.cache_clear()


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.exhaustive] * (name != "CVRPTW"))
        for name in ("CVRPTW", "GraphColoring", "Grid")
    ],
)
def test_zig_plays_as_eager_does_and_gives_the_bits_of_gcc(name, only, tmp_path, monkeypatch):
    def play(compile):
        batch = orzoo.make_batch(name, 3, compile=compile, autoreset=True)
        steps = [batch.reset(0), *(batch.step(batch.sample_action()) for _ in range(60))]
        assert batch.compiled == compile
        return steps

    eager, by_gcc = play(False), play(True)
    only({}, zig=True)
    monkeypatch.setenv("ORZOO_CACHE", str(tmp_path / "other"))
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    for step, same, close in zip(play(True), by_gcc, eager, strict=True):
        assert_same(step, same)
        assert_same(step, close, tolerance=1e-4)
    assert list(tmp_path.glob("other/compiled/*-serial.*.so"))
    assert not home.exists()


def test_a_build_serves_without_a_compiler_until_one_with_threads_comes(only):
    only({}, zig=True)
    assert in_a_new_process(THREADS) == 0
    only({})
    assert in_a_new_process(THREADS) == 0
    only({"g++": WORKS})
    assert in_a_new_process(THREADS) == (sys.platform == "linux")
    only({}, zig=True)
    assert in_a_new_process(THREADS) == (sys.platform == "linux")


@pytest.mark.parametrize("body", ["echo no room >&2; exit 1", "exec sleep 60"])
def test_a_failure_is_not_tried_again(only, monkeypatch, body):
    runs = only({"g++": body})
    monkeypatch.setattr(toolchain, "_PATIENCE", 1)
    for _ in range(3):
        with pytest.raises(Unsupported, match=r"\(g\+\+\): no (room|result)"):
            cache.library(returning(1))
    assert runs() == 1


def test_an_interrupted_build_is_tried_again_and_leaves_nothing(only, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    only({"g++": f"mkdir '{tmp_path}/once' && sleep 0.1 && kill -INT $PPID && exit 1\n{WORKS}"})
    with pytest.raises(KeyboardInterrupt):
        cache.library(returning(1))
    assert cache.library(returning(1)).run() == 1
    assert not list((tmp_path / tempfile.tempdir).iterdir())


def test_those_who_ask_at_once_share_one_build(only):
    runs = only({"g++": f"sleep 0.2; {WORKS}"})
    with ThreadPoolExecutor(8) as pool:
        assert [one.run() for one in pool.map(cache.library, [returning(3)] * 8)] == [3] * 8
    assert runs() == 1


def test_a_lock_that_is_never_released_only_delays(folder, monkeypatch):
    in_a_new_process(returning(1))
    next(folder.glob("*.so")).unlink()
    monkeypatch.setattr(cache, "_WAIT", 0.05)
    with FileLock(next(folder.glob("*.lock"))), ThreadPoolExecutor(1) as pool:
        assert pool.submit(in_a_new_process, returning(1)).result() == 1


def test_a_process_reads_a_build_once_and_outlives_its_file(folder, only):
    first = cache.library(returning(4))
    os.truncate(next(folder.glob("*.so")), 0)
    only({})
    assert cache.library(returning(4)) is first
    assert first.run() == 4


@pytest.mark.parametrize("fault", ["writable", "owner", "swapped", "link", "pipe", "empty"])
def test_an_entry_that_cannot_be_trusted_is_built_again(folder, only, fault):
    in_a_new_process(returning(1))
    (entry,) = folder.glob("*.so")
    in_a_new_process(returning(2))
    (other,) = set(folder.glob("*.so")) - {entry}
    if fault == "writable":
        entry.chmod(0o664)
    elif fault == "owner":
        if os.geteuid():
            pytest.skip("only root can give a file away")
        os.chown(entry, 12345, -1)
    elif fault == "swapped":
        shutil.copy(other, entry)
    else:
        entry.unlink()
        {"link": lambda at: at.symlink_to(other), "pipe": os.mkfifo}.get(
            fault, lambda at: at.touch()
        )(entry)
    runs = only({"g++": WORKS})
    assert [in_a_new_process(returning(number)) for number in (1, 1, 2)] == [1, 1, 2]
    assert runs() == 1


def test_a_full_cache_drops_what_was_used_longest_ago(folder, only, monkeypatch):
    runs = only({"g++": WORKS})
    in_a_new_process(returning(1))
    monkeypatch.setattr(cache, "_MOST_BYTES", 2.5 * next(folder.glob("*.so")).stat().st_size)
    for number in (2, 1, 3, 1):
        in_a_new_process(returning(number))
    assert (runs(), len(list(folder.glob("*.so")))) == (3, 2)


def test_a_build_loads_where_the_temporary_folder_does_not_serve(tmp_path, monkeypatch):
    in_a_new_process(returning(5))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert in_a_new_process(returning(5)) == 5
