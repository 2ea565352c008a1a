"""The tests that commands stand for, and one run of such a test. `check` and the workers share both."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelbite.core.errors import InputError
from kernelbite.core.files import is_machine_code_with
from kernelbite.devices.cudart import record

_NEEDS_A_SHELL = re.compile(r"[|&;<>()$`*?~#[\n]|^\s*\w+=|^\s*(cd|exec|source|\.)\s")
_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*"|--gtest_filter=[\w.:*?/-]*""")
_FILTER = "--gtest_filter="
_OF_GOOGLETEST = (b"GTEST_SHARD_STATUS_FILE", b"libgtest")
_SKIPPED_CASE = re.compile(r"(\d+: )?\[  SKIPPED \] ")
_FROM_CTEST = "Test command: |Working Directory: |Test timeout computed|Environment variable"
_OF_A_CTEST_TEST = re.compile(rf"\d+: (?!{_FROM_CTEST})")
_CTESTS_VERDICT = re.compile(r" *\d+/\d+ +Test +#(\d+): .*?\*\*\*(.*?) +[\d.]+ sec")
_ONLY_AS_A_WHOLE = {"WILL_FAIL", "PASS_REGULAR_EXPRESSION", "DISABLED", "FIXTURES_REQUIRED"}
"""With one of these a GoogleTest program stays one test. A fixture's programs would get the case's filter too."""
_LINES_KEPT = 25
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Command:
    """One test."""

    id: str
    words: tuple[str, ...]
    environment: Mapping[str, str] = field(default_factory=dict)
    numbers: str = ""
    """As a pattern, those by which ctest tells its lines from a fixture's."""

    @property
    def is_ctest(self) -> bool:
        return Path(self.words[0]).name == "ctest"


@dataclass
class Outcome:
    status: int
    lines: list[str]
    """The last of its output."""
    notes: dict[record.Kind, list[str]]
    skipped: bool
    seconds: float

    @property
    def ending(self) -> str:
        return f"exit status {self.status}" if self.status >= 0 else f"signal {-self.status}"


def tests_of(commands: Iterable[str]) -> list[Command]:
    """ctest gives each of its tests, and a GoogleTest program each of its cases."""
    tests: dict[str, Command] = {}
    for command in commands:
        whole = Command(command, _words(command))
        tests |= {test.id: test for test in (_of_ctest(whole) if whole.is_ctest else _cases(whole, whole.words))}
    return list(tests.values())


def run(
    test: Command,
    environment: Mapping[str, str],
    *,
    started: Callable[[int], object] = lambda pid: None,
    show: Callable[[str], object] | None = None,
    group: int | None = None,
) -> Outcome:
    """`show` gets each line of its output. It has passed as soon as a line matches the pattern in `record.UNTIL`."""
    until, began = environment.get(record.UNTIL, ""), time.perf_counter()
    lines: list[str] = []
    skipped = False
    # Not a pipe, which a process that the command leaves behind would hold open.
    with tempfile.TemporaryDirectory(prefix="kernelbite-") as folder, Path(folder, "output").open("ab") as log:
        output = record.Output(log.name, until, f"({test.numbers}): (?!{_FROM_CTEST})" * test.is_ctest)
        ours = {record.VARIABLE: f"{folder}/record", "PYTHONUNBUFFERED": "1", **output.environment}
        with _starting(test.words):
            given = {**environment, **test.environment, **ours}
            process = subprocess.Popen(
                test.words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=given, process_group=group
            )
        started(process.pid)
        try:
            while not output.has_ended and process.returncode is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS if until or show else None)
                new = output.new_lines(last=process.returncode is not None)
                skipped |= test.is_ctest and any(_is_skipped_by_ctest(test, line) for line in new)
                skipped |= bool(test.environment) and any(map(_SKIPPED_CASE.match, new))
                for line in _of_the_test(new) if test.is_ctest else new:
                    lines = [*lines[1 - _LINES_KEPT :], line] if line.strip() else lines
                    (show or str)(line)
        finally:
            _end(process)
        # To ctest, a run of nothing but a disabled test is an error.
        status = 0 if output.has_ended or lines == ["ctest: Not Run (Disabled)"] else process.returncode
        return Outcome(status, lines, record.take(Path(folder, "record")), skipped, time.perf_counter() - began)


def _words(command: str) -> tuple[str, ...]:
    """With no shell between, it is known whether the process was one whose reading could be watched."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"a command of --run cannot be read: {error}") from None
    built_in = not shutil.which(words[0]) and words[0] in ("exit", "export", "set", "ulimit", "!", ":")
    return ("/bin/sh", "-c", command) if built_in or _NEEDS_A_SHELL.search(_QUOTED.sub("", command)) else tuple(words)


@contextlib.contextmanager
def _starting(words: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot run {words[0]}: {error.strerror}") from None


def _listing(words: Sequence[str], folder: str | None = None, added: Mapping[str, str] | None = None) -> str:
    """It is no test, so nothing of ours watches it."""
    environment = {name: value for name, value in os.environ.items() if name != "KERNELBITE_WORKER"}
    environment |= added or {}
    with _starting(words):
        done = subprocess.run(words, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace").strip()
        raise InputError(f"cannot list the tests of {words[0]}: {said[-1000:] or f'exit status {done.returncode}'}")
    return done.stdout.decode(errors="replace")


def _of_ctest(whole: Command) -> Iterator[Command]:
    try:
        listed = json.loads(_listing([*whole.words, "--show-only=json-v1"]))["tests"]
    except ValueError:
        listed = []
    if not listed:
        raise InputError(f"`{whole.id}` finds no test: is that the build's folder, and is `enable_testing()` called?")
    numbers: dict[str, list[str]] = defaultdict(list)
    for number, name in re.findall(r"(?m)^ +Test +#(\d+): (.*?)(?: \(Disabled\))?$", _listing([*whole.words, "-N"])):
        numbers[name].append(number)
    tests = list(_in_ctests_order(listed))
    required = {name for _, one in tests if not one.get("DISABLED") for name in one.get("FIXTURES_REQUIRED", ())}
    for test, properties in tests:
        if required & {*properties.get("FIXTURES_SETUP", ()), *properties.get("FIXTURES_CLEANUP", ())}:
            continue  # ctest runs it around each test that requires it, and by itself it may well fail
        # Only these characters are special in CMake's patterns.
        name = re.sub(r"([][^$.*+?|()\\])", r"\\\1", test["name"])
        words = (*whole.words, "--verbose", "--no-tests=error", "--tests-regex", f"^{name}$")
        one = Command(test["name"], words, numbers="|".join(numbers[test["name"]]))
        program, variables = test.get("command", ()), properties.get("ENVIRONMENT", ())
        added = {name: value for name, _, value in (variable.partition("=") for variable in variables)}
        is_filtered = "GTEST_FILTER" in added or any(word.startswith(_FILTER) for word in program)
        if program and not (is_filtered or properties.keys() & _ONLY_AS_A_WHOLE):
            yield from _cases(one, program, properties.get("WORKING_DIRECTORY"), added)
        else:
            yield one


def _in_ctests_order(listed: list[dict[str, Any]]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each test and its properties, after those that it depends on."""
    waiting = [(test, {one["name"]: one["value"] for one in test.get("properties", ())}) for test in listed]
    while waiting:
        names = {test["name"] for test, _ in waiting}
        yield waiting.pop(
            next((at for at, one in enumerate(waiting) if names.isdisjoint(one[1].get("DEPENDS", ()))), 0)
        )


def _is_skipped_by_ctest(test: Command, line: str) -> bool:
    found = _CTESTS_VERDICT.match(line)
    return bool(found and re.fullmatch(test.numbers, found[1]) and found[2] in ("Skipped", "Not Run (Disabled)"))


def _of_the_test(lines: list[str]) -> Iterator[str]:
    """What ctest's test and its fixtures have printed, and ctest's own word on a failure."""
    for line in lines:
        if found := _OF_A_CTEST_TEST.match(line):
            yield line[found.end() :]
        elif (found := _CTESTS_VERDICT.match(line)) and found[2] != "Failed":
            yield f"ctest: {found[2]}"


def _cases(
    whole: Command, program: Sequence[str], folder: str | None = None, added: Mapping[str, str] | None = None
) -> Iterator[Command]:
    if not _is_googletest(program[0]):
        yield whole
        return
    suite, names = "", []
    for line in _listing([*program, "--gtest_list_tests"], folder, added).splitlines():
        if found := re.match(r"(\S+\.)(  #|$)", line):
            suite = found[1]
        elif suite and (found := re.match(r"  (\S+)(  #|$)", line)):
            names.append(suite + found[1])
    if "--gtest_also_run_disabled_tests" not in program:
        names = [name for name in names if not re.search(r"(^|[./])DISABLED_", name)]
    if not names:
        raise InputError(f"the GoogleTest program of `{whole.id}` lists no test")
    words = tuple(word for word in whole.words if not word.startswith(_FILTER))
    yield from (Command(f"{whole.id}::{name}", words, {"GTEST_FILTER": name}, whole.numbers) for name in names)


def _is_googletest(program: str) -> bool:
    with contextlib.suppress(OSError):
        return is_machine_code_with(Path(shutil.which(program) or program), _OF_GOOGLETEST)
    return False


def _end(process: "subprocess.Popen[bytes]") -> None:
    """With all that it has started. It has no group of its own, so that it ends with its worker."""
    if process.poll() is not None:
        return
    family = [process.pid]
    for pid in family:  # it grows meanwhile
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGSTOP)
        family += _children_of(pid)
    for pid in family:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    process.wait()


def _children_of(parent: int) -> Iterator[int]:
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == parent:
                yield int(status.parent.name)
