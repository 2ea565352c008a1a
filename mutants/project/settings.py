"""A project's `[tool.kernelbite]` or kernelbite.toml: the settings that there are, and reading them."""

import re
import shlex
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from kernelbite.core.errors import InputError

FILES = ("kernelbite.toml", "pyproject.toml")
"""In one folder, the first counts."""


@dataclass(frozen=True, kw_only=True)
class Project:
    """Whose tests are run, and by which rules. From `root` on, each field is a setting, with `-` for `_`."""

    settings: Path | None
    """The file that they were read from."""
    given: tuple[str, ...]
    """The paths as the user typed them."""
    whole: bool
    """No single file or test was picked out."""
    root: Path
    """What file names in reports count from, and `waivers`, `bugs`, `baseline` and `kernel-files` too.

    It is given from where the settings file really lies, behind any link. Default: that file's folder."""
    paths: tuple[str, ...]
    """The tests that run when the command names none, from the settings file's folder. Default: that folder."""
    pytest_arguments: tuple[str, ...]
    """They come before the paths in every run. `{folder}` stands for the settings file's folder."""
    waivers: Path
    """A file, or a folder of files. Default: `kernelbite-waivers.toml`."""
    bugs: Path
    """A file, or a folder of files. Default: `kernelbite-bugs.toml`."""
    baseline: Path
    """Default: `kernelbite-baseline.toml`."""
    kernel_files: tuple[Path, ...]
    """Given as glob patterns. A run of all the tests fails if none of them builds one of these."""
    baseline_in_whole_runs: bool = True
    """If false, the baseline holds only with `--since`, and other runs go by the score."""
    operators: Literal["all"] | tuple[str, ...] = ()
    """Those that are planted and scored. Default: all are planted, and those newer than their host are only shown."""
    min_score: float | None = None
    max_waived: float = 100.0
    tolerance: float = 0.0
    harmless: tuple[str, ...] = ()
    """Patterns of the variables in which a test leaves nothing that matters to another."""
    package: str = ""
    """The import name of the package that holds the settings file, if the tests must run where they are installed.

    A cluster's workers then use their own installation, and get no files. `--confirm` keeps the tests' paths."""
    build: str | None = None
    """As the options of these four names, but run from the settings file's folder."""
    run: tuple[str, ...] = ()
    ctest: str | None = None
    until: str | None = None

    @property
    def commands(self) -> tuple[str, ...]:
        return commands_for(self.run, self.ctest)


def commands_for(run: Sequence[str], ctest: str | None, arguments: Sequence[str] = ()) -> tuple[str, ...]:
    """Each once. `arguments` are for ctest."""
    return tuple(dict.fromkeys([*run, *([shlex.join(["ctest", "--test-dir", ctest, *arguments])] if ctest else [])]))


def is_pattern(value: Any) -> bool:
    """One that only some lines match."""
    try:
        return isinstance(value, str) and not re.search(value, "")
    except re.error:
        return False


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value) and "\0" not in value


def _is_command(value: Any) -> bool:
    return _is_text(value) and not value.isspace()


def _is_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(entry, str) for entry in value)


_PATH = _is_text, "must be a path in quotes"
_PERCENT = lambda value: type(value) in (int, float) and 0 <= value <= 100, "must be a number from 0 to 100"
_ERROR = lambda value: type(value) in (int, float) and 0 <= value < 1, "is a relative error, from 0 to below 1"
_KEYS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "paths": (_is_list, "must be a list of files and folders"),
    "operators": (
        lambda value: value == "all" or (_is_list(value) and bool(value)),
        'must be "all" or a list of names',
    ),
    "min-score": _PERCENT,
    "max-waived": _PERCENT,
    "tolerance": _ERROR,
    "harmless": (_is_list, "must be a list of names"),
    "pytest-arguments": (_is_list, "must be a list of arguments"),
    "root": _PATH,
    "waivers": _PATH,
    "bugs": _PATH,
    "baseline": _PATH,
    "baseline-in-whole-runs": (lambda value: isinstance(value, bool), "must be true or false"),
    "kernel-files": (_is_list, "must be a list of patterns"),
    "build": (_is_command, "must be a command in quotes"),
    "run": (
        lambda value: all(map(_is_command, value if isinstance(value, list) else [value])),
        "must be a command in quotes, or a list of them",
    ),
    "ctest": _PATH,
    "until": (is_pattern, "must be a regular expression that an empty line does not match"),
    "package": (
        lambda value: _is_text(value) and all(map(str.isidentifier, value.split("."))),
        "must be an import name",
    ),
}


def read_project(settings: Path | None, folder: Path, given: Sequence[str] = (), *, whole: bool = True) -> Project:
    """The project in `folder`, where its `settings` lie if it has any."""
    table = {key.replace("-", "_"): value for key, value in ((settings and read_table(settings)) or {}).items()}
    root = (settings.resolve().parent / table["root"]).resolve() if settings and "root" in table else folder
    if "root" in table and not root.is_dir():
        raise InputError(f"{settings}: root is {root}, which is no folder")
    for name in ("waivers", "bugs"):
        if name in table and not (root / table[name]).exists():
            raise InputError(f"{settings}: {name} is {root / table[name]}, which does not exist")
    table |= {name: root / table.get(name, f"kernelbite-{name}.toml") for name in ("waivers", "bugs", "baseline")}
    kernels = {file for pattern in table.get("kernel_files", ()) for file in _matches(pattern, root, settings)}
    table |= {
        "root": root,
        "paths": tuple(str(folder / path) for path in table.get("paths", ["."])),
        "pytest_arguments": tuple(word.replace("{folder}", str(folder)) for word in table.get("pytest_arguments", ())),
        "kernel_files": tuple(sorted(kernels)),
        "operators": "all" if table.get("operators") == "all" else tuple(table.get("operators", ())),
        "harmless": tuple(table.get("harmless", ())),
        "run": (run,) if isinstance(run := table.get("run", ()), str) else tuple(run),
    }
    return Project(settings=settings, given=tuple(given), whole=whole, **table)


def read_table(path: Path) -> dict[str, Any] | None:
    """None if the file has no `[tool.kernelbite]`. A kernelbite.toml needs no such heading."""
    content = read_toml(path)
    is_bare = path.name == FILES[0] and content.keys() != {"tool"}
    table: dict[str, Any] | None = content if is_bare else content.get("tool", {}).get("kernelbite")
    if table is not None and not isinstance(table, dict):
        raise InputError(f"{path}: tool.kernelbite must be a table")
    for key, value in (table or {}).items():
        if key not in _KEYS:
            raise InputError(
                f"{path}: {'it' if is_bare else '[tool.kernelbite]'} has no setting {key!r}; it has {', '.join(_KEYS)}"
            )
        fits, rule = _KEYS[key]
        if not fits(value):
            raise InputError(f"{path}: {key} {rule}, not {value!r}")
    return table


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _matches(pattern: str, root: Path, settings: Path | None) -> list[Path]:
    try:
        files = [path.resolve() for path in root.glob(pattern) if path.is_file()]
    except (ValueError, NotImplementedError, IndexError) as error:
        raise InputError(f"{settings}: kernel-files cannot take {pattern!r}: {error}") from None
    if not files:
        raise InputError(f"{settings}: kernel-files has {pattern!r}, which matches no file in {root}")
    return files
