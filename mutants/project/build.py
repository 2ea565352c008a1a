"""`--build`: the project is built in a copy, with our nvcc, and the run then takes that copy for the project."""

import contextlib
import dataclasses
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from kernelbite.core import cache
from kernelbite.core.environment import environment_with
from kernelbite.core.errors import InputError
from kernelbite.core.files import locked
from kernelbite.core.startup import starting_with
from kernelbite.core.words import some
from kernelbite.devices.cudart import record
from kernelbite.devices.nvcc.compiles import WRITES, preloading, take_paths
from kernelbite.devices.nvcc.toolkit import toolkit_for
from kernelbite.mutants.engine.inputs import digest
from kernelbite.mutants.languages.language import BUILD_VARIABLE, SOURCES
from kernelbite.mutants.project._mirror import Mirror
from kernelbite.mutants.project.options import Build, Tests

_ERROR = re.compile(r"(?i)\berror\b ?(#[\w-]+)? *:|CMake Error|\bfatal\b|cannot find -l|: not found|No rule to make")
_OF_A_COMPILER = re.compile(r"(?m)[:(]\d+\)?: (fatal |catastrophic )?error|undefined reference|^nvcc (fatal|error)")
_OF_PYTHON = re.compile(r"^\s*(?!Runtime|.*CalledProcess)[\w.]*[a-z](Error|Exception): ")
_LINES_SHOWN = 20
_INSTALLS = re.compile(r"setup\.py\s+(?:\S+\s+)*?(install|develop)\b|\buv\s+(pip\s+install|sync)\b")
_OF_THE_FLAGS = re.compile(
    r"(C|CXX|CPP|LD|CUDA|NVCC_APPEND_|NVCC_PREPEND_)FLAGS|CC|CXX|CUDAHOSTCXX|CMAKE_\w+|NVCC_CCBIN"
)
_LACKED_HEADER = re.compile(r"\b(cudnn|cufft|curand|cusolver|cusparse|nccl)\w*\.h: No such file")
_OF_A_TOOL = re.compile(r"/(__pycache__|\.cache|\.cmake|\.git)(/|$)")
"""A tool that cannot write there goes on without."""
_PIP = {"PIP_UPGRADE": "1", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0"}
"""With PIP_TARGET, what pip builds stays out of the user's environment. To pip, that 0 means no isolation."""


@contextlib.contextmanager
def built(tests: Tests, environment: Mapping[str, str], say: Callable[[str], None]) -> Iterator[Tests]:
    """The same tests in the copy, where this process is until the block ends. `environment` is for build and tests."""
    build, project = tests.build, tests.project
    assert build is not None
    if installs := _INSTALLS.search(build.command):
        advice = "use `python setup.py build_ext --inplace` or `pip install .`"
        raise InputError(f"`{installs[0]}` would put a build that needs kernelbite in your environment: {advice}")
    toolkit = toolkit_for(tests.device).make()
    flags = sorted(item for item in os.environ.items() if _OF_THE_FLAGS.fullmatch(item[0]))
    key = digest(project.root, build, toolkit.home, sorted(environment.items()), flags)
    base = cache.cache_folder("builds").resolve() / key
    with locked(base, lambda: say("build: waiting for another run, which has the same copy")):
        mirror, here = Mirror(base), (tests.folder or Path.cwd()).resolve()
        commands = [(build.folder, build.command), *((here, command) for command in tests.commands)]
        mirror.choose([project.root.resolve(), build.folder, here], commands)
        inside = _in_the_copy(tests, mirror)
        imports = _imports(mirror, inside.project.root)
        sources = base / "sources"
        added = {**toolkit.environment, **environment, "PYTHONPATH": os.pathsep.join(imports)}
        added |= {SOURCES: str(sources), BUILD_VARIABLE: mirror.prefix}
        added["PWD"] = str(mirror.of(here))  # a Makefile's $(PWD) is the variable
        with environment_with(added):
            say(f"build: {build.command}")
            _build(build, mirror, toolkit.home)
            own = (name for name in mirror.sources if name.startswith(mirror.prefix) and not _is_cmakes(name))
            sources.write_bytes(b"\0".join(map(os.fsencode, own)))
            before, sys.path[:] = sys.path[:], [*imports, *sys.path]
            try:
                with contextlib.chdir(mirror.of(here)):
                    yield inside
            finally:
                sys.path[:] = before


def _in_the_copy(tests: Tests, mirror: Mirror) -> Tests:
    """Waivers, bugs and the baseline stay the user's."""
    project = tests.project

    def moved(words: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(_moved(word, mirror) for word in words)

    project = dataclasses.replace(
        project,
        root=mirror.of(project.root.resolve()),
        given=moved(project.given),
        paths=moved(project.paths),
        pytest_arguments=moved(project.pytest_arguments),
        kernel_files=tuple(mirror.of(file) if mirror.holds(file) else file for file in project.kernel_files),
    )
    lists: dict[str, Any] = {name: moved(getattr(tests, name)) for name in ("commands", "extra", "include", "exclude")}
    return dataclasses.replace(tests, project=project, folder=None, prefix=mirror.prefix, **lists)


def _moved(text: str, mirror: Mirror) -> str:
    """With each absolute path into the user's tree leading into the copy."""

    def move(found: re.Match[str]) -> str:
        # As far as it exists, since it may go on with a name that has a space, or that the build makes.
        path = Path(found[2])
        real = Path(os.path.realpath(path.parent), path.name)
        return found[1] + str(mirror.of(real)) + "/" * found[2].endswith("/") if mirror.holds(real) else found[0]

    whole = re.fullmatch("()(/.*)", text) if os.path.exists(text.partition("::")[0]) else None  # noqa: PTH110
    return (
        move(whole)
        if whole
        else re.sub(r"""((?:^|[\s=:'"])(?:-[A-Z])?)((?<=['"])/[^'"]*|/[^\s:'";|&<>()]*)""", move, text)
    )


def _imports(mirror: Mirror, root: Path) -> list[str]:
    """So that the tests import what is built here, even if the project is installed too."""
    is_package = any(
        Path(str(root).removeprefix(mirror.prefix), name).exists() for name in ("setup.py", "pyproject.toml")
    )
    theirs = [_moved(entry, mirror) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    return [str(mirror.base / "installed"), *theirs, *map(str, (root, root / "src") * is_package)]


class _Run(NamedTuple):
    status: int
    log: str
    compiled: bool
    """A source of the project's was."""
    read: set[str]
    refused: set[str]
    """The user's files that it tried to change."""


def _build(build: Build, mirror: Mirror, toolkit: Path) -> None:
    mirror.update()
    was_fresh, run = mirror.is_fresh, _run(build, mirror, toolkit)
    if run.status and not (was_fresh or _OF_A_COMPILER.search(run.log)):  # such as `mkdir build`, which works only once
        mirror.update(afresh=True)
        run = _run(build, mirror, toolkit)
    if run.refused:
        raise InputError(
            f"the build tried to change your own files, and not their copy: {some(sorted(run.refused), 3)}\n"
            "It reaches them by an absolute path or through a link. Use a relative path, or `$(CURDIR)` in a Makefile."
        )
    compiled = run.status >= 0 and mirror.finish(build.command, run.read, compiled=run.compiled)
    if run.status:
        raise InputError(_failure(run.status, run.log, mirror).replace(mirror.prefix, ""))
    if not compiled:
        raise InputError(
            f"the build compiled nothing with the nvcc that kernelbite gave it: {build.command}\n"
            "It must take nvcc from PATH, CUDA_HOME, CUDA_PATH or CUDACXX. If a Makefile has a path of its own, "
            "override that, as in `make NVCC=nvcc`."
        )


def _run(build: Build, mirror: Mirror, toolkit: Path) -> _Run:
    with tempfile.TemporaryDirectory(prefix="kernelbite-") as name, (mirror.base / "log").open("w+b") as log:
        ours = starting_with("kernelbite.conformance.plugin.scripts", "show_device", Path(name, "startup"))
        ours |= _PIP | {"PIP_TARGET": str(mirror.base / "installed"), record.VARIABLE: f"{name}/record"}
        ours |= preloading(toolkit / "real" / WRITES) | {"KERNELBITE_GUARDED": _guard(mirror, Path(name).parent)}
        ours |= {"KERNELBITE_READS": f"{name}/read", "KERNELBITE_REFUSED": f"{name}/refused"}
        ours["PWD"] = folder = str(mirror.of(build.folder))
        command = ["/bin/sh", "-c", _moved(build.command, mirror)]
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log.fileno(), "stderr": log.fileno()}
        with group_of_processes() as group:
            status = subprocess.call(command, cwd=folder, env=os.environ | ours, process_group=group, **streams)
        log.seek(0)
        compiled = not all(map(_is_cmakes, record.take(Path(name, "record"))["compile"]))
        refused = {path.removeprefix(mirror.prefix) for path in take_paths(Path(name, "refused"))}
        refused = {path for path in refused if not _OF_A_TOOL.search(path)}
        return _Run(status, log.read().decode(errors="replace"), compiled, take_paths(Path(name, "read")), refused)


def _guard(mirror: Mirror, temporary: Path) -> str:
    """In the words of writes.cpp. The cache or a temporary folder may lie within the user's."""
    signs = dict.fromkeys(mirror.guarded, "-")
    signs |= {folder.resolve(): "+" for folder in (mirror.base.parents[1], temporary)}
    return "".join(f"{signs[folder]}{folder}\n" for folder in sorted(signs, reverse=True))


@contextlib.contextmanager
def group_of_processes() -> Iterator[int]:
    """All in it end with the block, or with this process however that ends: its first waits for a pipe to close."""
    with subprocess.Popen(["/bin/sh", "-c", "read line; kill -9 0"], stdin=subprocess.PIPE, process_group=0) as first:
        yield first.pid


def _is_cmakes(source: str) -> bool:
    """CMake tries each compiler on files of its own."""
    return Path(source).name.startswith("CMakeCUDACompiler") or "/CMakeFiles/" in source


def _first_errors(lines: list[str]) -> list[str]:
    """A compiler's, else the end of Python's traceback, else those of the build's own tool, else the last lines."""
    for pattern, before in ((_OF_A_COMPILER, 0), (_OF_PYTHON, 4), (_ERROR, 2)):
        for index, line in enumerate(lines):
            if pattern.search(line):
                return lines[max(0, index - before) :][:_LINES_SHOWN]
    return lines[-_LINES_SHOWN:]


def _failure(status: int, log: str, mirror: Mirror) -> str:
    lines = [line[:400] for line in re.sub(r"\x1b\[[\d;]*[mK]", "", log).splitlines() if line.strip()]
    ending = f"exit status {status}" if status > 0 else f"signal {-status}"
    told = [
        f"the build failed with {ending}" + ":" * bool(lines),
        *(f"  {line}" for line in _first_errors(lines)),
    ]
    if lacked := _LACKED_HEADER.search(log):
        name = "cuDNN" if lacked[1] == "cudnn" else "NCCL" if lacked[1] == "nccl" else f"cu{lacked[1][2:].upper()}"
        told.append(f"This toolkit has no {name}, and cuda-sim runs none of its host API.")
    if mirror.left_out and not _OF_A_COMPILER.search(log):
        names = some(sorted({os.path.relpath(path) for path in mirror.left_out}), 3)
        told.append(f"It ran in a copy without what was built before ({names}), so it must configure and build all.")
    if len(lines) > _LINES_SHOWN:
        told.append(f"The whole log is in {mirror.base / 'log'}")
    return "\n".join(told)
