"""`--build`: where it happens, what is built again, and how a build that fails is told of."""

import dataclasses
import itertools
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from kernelbite.cli._options import choose_tests
from kernelbite.core.errors import DeviceError, InputError
from kernelbite.devices.nvcc import _finding
from kernelbite.devices.nvcc._arguments import CommandLine
from kernelbite.mutants.languages.language import label_of
from kernelbite.mutants.project._mirror import Mirror
from kernelbite.mutants.project.build import built

SOURCE = """
#include "value.h"
extern "C" int printf(const char *, ...);
__managed__ int got;
__global__ void set() { got = VALUE; }
int main() { set<<<1, 1>>>(), cudaDeviceSynchronize(), printf("got %d in %s\\n", got, __FILE__); }
"""
CLAIM = """echo '["compile", "a.cu"]' >> $KERNELBITE_RECORD"""
MAKEFILE = """
export NVCC_APPEND_FLAGS = -arch=sm_1
NVCC ?= /no/toolkit/bin/nvcc
it: it.cu
\t$(NVCC) -I../common -rdc=true -gencode arch=compute_90,code=sm_90 "$(CURDIR)/it.cu" -o it
"""


@pytest.mark.usefixtures("nvcc")
def test_a_make_project_is_built_in_a_copy(tree):
    tree.write("app/it.cu", SOURCE)
    tree.write("app/Makefile", MAKEFILE)
    tree.write("common/value.h", "#define VALUE 1")
    (tree.root / "app/it").write_bytes(b"\x7fELF, built by the user's own nvcc, with a .nv_fatbin")
    arguments = ("check", "--build", "make", "--run", "./it")
    before, (status, first) = tree.state(), tree.run(*arguments, folder="app")
    assert status == 0 and f"got 1 in {tree.root}/app/it.cu" in first, first
    assert tree.state() == before
    tree.write("app/value.h", "#define VALUE 2")  # it is found first, and the Makefile does not list it
    assert "got 2 in" in tree.run(*arguments, folder="app")[1]
    tree.write("app/value.h", "#define VALUE misspelt")
    status, output = tree.run(*arguments, folder="app")
    assert status == 2 and f'  {tree.root}/app/it.cu(4): error: identifier "misspelt" is undefined' in output


@pytest.mark.usefixtures("nvcc")
def test_a_build_that_passes_by_our_nvcc_is_never_used_or_would_install_is_named(tree):
    status, output = tree.run("check", "--build", "mkdir build", "--run", "true")
    assert status == 2 and "compiled nothing with the nvcc that kernelbite gave it: mkdir build" in output
    assert tree.run("check", "--build", "mkdir build", "--run", "true") == (status, output)  # though `build` was there
    tree.write("test_a.py", "def test_a(): pass")
    status, output = tree.run("check", "test_a.py", "--build", CLAIM)
    assert status == 3 and "no test launched a kernel" in output
    status, output = tree.run("mutate", "--build", "python setup.py -q develop")
    assert status == 2 and "would put a build that needs kernelbite in your environment" in output


@pytest.mark.usefixtures("nvcc")
@pytest.mark.parametrize("option", ["--build", "--run"])
def test_a_killed_run_ends_its_command_and_leaves_the_tree_as_it_was(tree, tmp_path, until_ended, option):
    source, before, told = tree.write("a.txt", "mine"), tree.state(), tmp_path / "pid"
    build = f"echo theirs > '{source}'; touch b.txt; echo $$ > {told}; exec sleep 600"
    commands = {"--build": CLAIM, "--run": "true", option: build}
    process = tree.start("check", "--device", "cuda-sim", *itertools.chain(*commands.items()))
    while not (told.exists() and told.read_text()):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    process.kill()
    process.communicate()
    until_ended(int(told.read_text()))
    assert tree.state() == before


@pytest.fixture
def make(tree, nvcc, monkeypatch):
    """Gives `out` as the tests would find it. The command only claims to have compiled."""
    monkeypatch.chdir(tree.root)
    for name in tree.environment.keys() & {"KERNELBITE_NVCC"}:
        monkeypatch.setenv(name, tree.environment[name])

    def run(command="make", spoil=False):
        tests = dataclasses.replace(chosen(build=f"{command} && {CLAIM}", run=["true"]), device="cuda-sim")
        with built(tests, {}, print):
            assert os.environ["PWD"] == str(Path.cwd()) != str(tree.root)
            assert label_of(Path("../lib/a.h"), Path.cwd()) == "../lib/a.h"
            words = Path("out").read_text().split()
            if spoil:
                Path("out").write_text("a test's")
            return words

    return run


def test_make_builds_again_whenever_something_that_it_read_has_changed(tree, make, tmp_path, monkeypatch):
    outside, makefile = (
        tmp_path / "outside.h",
        "N ?= 1\n-include more.py\nout:\n\techo $(N) $$$$ | cat a.json {} - > out",
    )
    outside.write_text("1 ")
    tree.write("Makefile", makefile.format(outside))
    tree.write("a.json", "1 ")
    first = make()
    tree.write("test_a.py", "")
    assert make(spoil=True) == first  # down to the shell's process id
    assert make()[:3] == ["1", "1", "1"]
    tree.write("a.json", "2 ")
    assert make()[:3] == ["2", "1", "1"]
    outside.write_text("2 ")
    assert make()[:3] == ["2", "2", "1"]
    monkeypatch.setenv("N", "2")
    assert make()[:3] == ["2", "2", "2"]
    tree.write("more.py", "N = 3")
    assert make()[:3] == ["2", "2", "3"]


def test_cmake_is_trusted_with_sources_and_its_cache_does_not_outlive_a_new_default(tree, make):
    if not shutil.which("cmake"):
        pytest.skip("it needs CMake")
    lists = """
        cmake_minimum_required(VERSION 3.18)
        project(p NONE)
        string(RANDOM first)
        set(N "{};${{first}}" CACHE STRING "")
        file(READ a.h text)
        file(WRITE ${{CMAKE_SOURCE_DIR}}/out "${{text}} ${{N}}")
    """
    tree.write("CMakeLists.txt", lists.format(1))
    tree.write("a.h", "old")
    _, cached = make("cmake -B build")
    tree.write("a.h", "new")
    assert make("cmake -B build") == ["new", cached]
    tree.write("CMakeLists.txt", lists.format(2))
    assert make("cmake -B build")[1].startswith("2;")


def test_a_build_cannot_change_the_users_files_by_their_own_path_or_through_a_link(tree, make, tmp_path):
    (tmp_path / "objects").mkdir()
    (tree.root / "obj").symlink_to(tmp_path / "objects")
    tree.write("sub/a", "a")
    changes = "touch obj/a.o; cd {}; echo > new; rm -r sub; mv sub/a b; sed -i s/a/b/ sub/a; mkdir d; ln -s a l"
    tree.write("build.sh", changes.format(shlex.quote(str(tree.root))))
    before = tree.state()
    with pytest.raises(InputError, match="tried to change your own files"):
        make("sh build.sh")
    assert tree.state() == before and not any((tmp_path / "objects").iterdir())


def copied(tree, folder="."):
    mirror = Mirror(tree.root.parent / "cache/builds/one")
    mirror.choose([tree.root / folder], [])
    mirror.update()
    mirror.finish("", (), compiled=True)
    return mirror.of(tree.root)


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


def test_the_copy_has_the_sources_and_data_and_nothing_of_an_earlier_build(tree):
    for name in ("a.cu", "ignored.bin", "build/CMakeCache.txt", "build/Makefile", "CMakeCache.txt", "CMakeLists.txt"):
        tree.write(f"app/{name}", "")
    tree.write("lib/b.h", "")
    tree.write(".gitignore", "*.bin")
    (tree.root / "app/linked.h").symlink_to(tree.root / "lib/b.h")
    subprocess.run(["git", "init", "-q"], cwd=tree.root, check=True)
    copy = copied(tree, "app")
    assert names(copy) == [".gitignore", "app/CMakeLists.txt", "app/a.cu", "app/ignored.bin", "app/linked.h", "lib/b.h"]
    assert (copy / "app/linked.h").resolve() == copy / "lib/b.h"


def test_the_copy_forgets_what_the_tests_did_and_what_the_user_deleted(tree):
    gone = tree.write("gone.py", "")
    tree.write("data.py", "1")
    copy = copied(tree)
    (copy / "data.py").write_text("2")
    (copy / "result.txt").touch()
    assert names(copied(tree)) == ["data.py", "gone.py"] and (copy / "data.py").read_text() == "1"
    gone.unlink()
    assert names(copied(tree)) == ["data.py"]


def test_nvccs_command_line_is_taken_apart(tmp_path):
    (tmp_path / "more.rsp").write_text('-I"my headers" -DN=2')
    words = "-x cu -ccbin g++ -Xcompiler -o -isystem=/x -lineinfo -lm --threads 4 -c a.cpp -o a.cu -arch sm_90 -MF b.d"
    line = CommandLine([*words.split(), "--options-file", str(tmp_path / "more.rsp")])
    assert line.words("source") == ["a.cpp"] and line.words("link") == ["-lm"] and not line.of("input")
    assert line.words("flag") == ["-ccbin", "g++", "-Xcompiler", "-o", "-isystem=/x", "-Imy headers", "-DN=2"]
    assert (line.value("-o"), line.value("-MF")) == ("a.cu", "b.d")


def test_an_nvcc_that_is_missing_or_too_old_is_named(tree, monkeypatch):
    monkeypatch.setenv("KERNELBITE_NVCC", "/no/such/nvcc")
    with pytest.raises(InputError, match="KERNELBITE_NVCC=/no/such/nvcc names no program"):
        _finding.find_nvcc()
    old = tree.write("nvcc", "#!/bin/sh\necho '#$ _HERE_=/x\n#$ gcc -D__CUDACC_VER_MAJOR__=11' >&2")
    old.chmod(0o755)
    with pytest.raises(DeviceError, match="is of CUDA 11, and 12 is the oldest"):
        _finding.installation(old)


def chosen(paths=None, extra=(), **given):
    return choose_tests(paths, extra, **dict.fromkeys(("build", "run", "ctest", "until")) | given, clashing={})


@pytest.mark.parametrize("file", ["kernelbite.toml", "pyproject.toml"])
def test_the_settings_stand_for_the_options(tree, monkeypatch, file):
    heading = "[tool.kernelbite]\n" * (file == "pyproject.toml")
    tree.write(file, heading + "build = 'make'\nrun = './a'\nctest = 'out'\nuntil = 'done'")
    monkeypatch.chdir(tree.write("inner/test_a.py", "").parent)
    tests = chosen(extra=())
    assert tests.commands == ("./a", "ctest --test-dir out") and tests.are_all and tests.until == "done"
    assert (tests.build.command, tests.build.folder, tests.folder) == ("make", tree.root, tree.root)
    assert tests.replay("12") == "kernelbite mutate --only 12"
    given = chosen(run=["./b"], build="make b")
    assert (given.commands, given.folder, given.build.folder) == (("./b",), None, Path.cwd())
    assert given.replay("12") == "kernelbite mutate --only 12 --build 'make b' --run ./b"
    assert not chosen(["test_a.py"]).commands and chosen(["test_a.py"]).build == tests.build


@pytest.mark.parametrize(
    ("settings", "given", "words"),
    [
        ("", {"build": " "}, "--build was given an empty value"),
        ("", {"ctest": "build"}, "--ctest needs --build"),
        ("", {"build": "make", "ctest": "build", "paths": ["."]}, "--ctest cannot be used with paths"),
        ("", {"build": "make", "until": "done"}, "no --run or --ctest was given"),
        ("", {"run": ["./a"], "until": "("}, "--until takes a regular expression"),
        ("", {"run": ["./a"], "until": "x*"}, "that an empty line does not match"),
        ("run = './a'", {"extra": ("-x",)}, "kernelbite.toml cannot be used with pytest arguments"),
        ("run = [1]", {}, "run must be a command in quotes, or a list of them"),
        ("biuld = 'make'", {}, "has no setting 'biuld'"),
    ],
)
def test_bad_options_and_settings_are_named(tree, monkeypatch, settings, given, words):
    tree.write("kernelbite.toml", settings)
    monkeypatch.chdir(tree.root)
    with pytest.raises(InputError, match=words):
        chosen(**given)
