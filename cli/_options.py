"""The options that several commands share."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kernelbite.core.errors import InputError

if TYPE_CHECKING:
    from kernelbite.mutants.project.options import Tests
    from kernelbite.mutants.project.settings import Project

Paths = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[PATHS]... [-- PYTEST ARGUMENTS]",
        help="Tests, as for pytest. Default: by the nearest kernelbite.toml or pyproject.toml, else our own suite.",
        show_default=False,
    ),
]
Keyword = Annotated[str | None, typer.Option("-k", metavar="EXPRESSION", help="Select tests, as in pytest.")]
Commands = Annotated[
    list[str] | None,
    typer.Option(
        "--run", metavar="CMD", help="In place of pytest: each command is a test that fails by its exit status."
    ),
]
BuildCommand = Annotated[
    str | None, typer.Option("--build", metavar="CMD", help="First build the project with this, in a copy.")
]
Ctest = Annotated[
    str | None, typer.Option(metavar="DIR", help="In place of pytest: the ctest tests of this build folder.")
]
Until = Annotated[
    str | None, typer.Option(metavar="PATTERN", help="End a command, as passed, at a line of output that matches this.")
]
DeviceName = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="NAME",
        help="auto, cuda[:N], opencl[:N], oclgrind or cuda-sim. Default: KERNELBITE_DEVICE, else auto.",
    ),
]
Bars = Annotated[Path | None, typer.Option(metavar="FILE", readable=False, help="Add cases from this price file.")]
Decimal = Annotated[str | None, typer.Option(metavar=".|,", help="The price file's decimal mark, if it is ambiguous.")]
Names = Annotated[str | None, typer.Option(metavar="A,B,...", help="Its columns, if it has no header.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Its encoding, if that is not UTF-8.")]
DateOrder = Annotated[str | None, typer.Option(metavar="dmy|mdy", help="The order in its dates, if it is ambiguous.")]

Json = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Write the report as JSON.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report as one offline page.")]
Markdown = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a summary as Markdown.")]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report as JUnit XML.")]
Sarif = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the missed mutants as SARIF.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")]

_SERIES_TAKEN = 2


def commands_of(given: list[str] | None, clashing: Mapping[str, object]) -> tuple[str, ...]:
    """Those of `--run`, each once. `clashing` has the values of the options that only pytest's tests can take."""
    if given and (clash := next((name for name, value in clashing.items() if value), None)):
        raise InputError(f"--run cannot be used with {clash}")
    if not all(command.strip() for command in given or ()):
        raise InputError("--run needs a command, and was given an empty one")
    return tuple(dict.fromkeys(given or ()))


def choose_tests(
    paths: list[str] | None,
    extra: tuple[str, ...],
    *,
    build: str | None,
    run: list[str] | None,
    ctest: str | None,
    until: str | None,
    clashing: Mapping[str, object],
) -> "Tests":
    """From these options, else from the settings. It has no device yet. `clashing` is as for `commands_of`."""
    from kernelbite.mutants.project.options import Build, Tests
    from kernelbite.mutants.project.settings import commands_for, is_pattern

    for flag, value in (("--build", build), ("--ctest", ctest)):
        if value is not None and not value.strip():
            raise InputError(f"{flag} was given an empty value")
    if until is not None and not is_pattern(until):
        raise InputError(f"--until takes a regular expression that an empty line does not match, not {until!r}")
    clashing = {"paths": paths, "pytest arguments": extra and not ctest, **clashing}
    commands = commands_of(run, clashing)
    project = choose_project(paths, () if ctest else extra, (*commands, *filter(None, (build, ctest))))
    settled = project.settings.parent.resolve() if project.settings else Path.cwd()
    folder = None
    if not (commands or ctest or paths) and project.commands:
        commands, ctest, folder = project.run, project.ctest, settled
        clashing = {**clashing, "pytest arguments": extra and not ctest}
    if (commands or ctest) and (clash := next((name for name, value in clashing.items() if value), None)):
        raise InputError(
            f"{'the commands in ' + str(project.settings) if folder else '--ctest'} cannot be used with {clash}"
        )
    if until and not (commands or ctest):
        raise InputError("--until ends a command, and no --run or --ctest was given")
    if ctest and not (build or project.build):
        raise InputError("--ctest needs --build, since the programs must be built with kernelbite's nvcc")
    return Tests(
        project=project,
        device="",
        extra=() if ctest else extra,
        commands=commands_for(commands, ctest, extra),
        until=until or project.until,
        folder=folder,
        build=Build(build, Path.cwd()) if build else Build(project.build, settled) if project.build else None,
    )


def choose_project(paths: list[str] | None, extra: tuple[str, ...], commands: tuple[str, ...]) -> "Project":
    """Whoever names no tests may expect their own, and so is told when they get ours."""
    from kernelbite.conformance.suite.places import SETTINGS
    from kernelbite.mutants.project.finding import find_project

    project = find_project(paths or [], extra, by_commands=bool(commands))
    if project.settings == SETTINGS and not paths:
        typer.echo("tests: kernelbite's own suite, since no path is given and no [tool.kernelbite] is found", err=True)
    return project


def choose_device(name: str | None, *, for_nvcc: bool = False) -> str:
    """Say which device the run is on, and return its spec."""
    from kernelbite.devices.registry import FAMILIES, VARIABLE, get_device

    if for_nvcc and (name or os.environ.get(VARIABLE) or "auto") == "auto":
        name = "cuda-sim" if FAMILIES["cuda"].preferred() is None else "cuda"
    device = get_device(name)
    os.environ[VARIABLE] = device.spec
    typer.echo(f"device: {device}", err=True)
    return device.spec


@contextlib.contextmanager
def series_of(bars: Path | None, decimal: str | None, date_order: str | None) -> Iterator[Path | None]:
    """The price file's close and volume, or else its first columns, in the form that the pytest plugin reads."""
    if bars is None:
        if decimal or date_order:
            raise InputError("--decimal and --date-order describe a price file, and no --bars was given")
        yield None
        return
    import numpy as np

    from kernelbite.apps.tables.series import read_bars

    columns = read_bars(bars, decimal=decimal, date_order=date_order).columns
    usable = [name for name, values in columns.items() if np.isfinite(values).any()]
    if not usable:
        raise InputError(f"{bars} holds no column with a finite number")
    # A volume that never changes, as in currency files, would make every deviation 0 and every z-score NaN.
    varied = [name for name in usable if np.unique(columns[name][np.isfinite(columns[name])]).size > 1] or usable
    names = [name for name in ("close", "volume") if name in varied] or varied[:_SERIES_TAKEN]
    typer.echo(f"bars: {len(columns[names[0]]):,} of {' and '.join(names)}, from {bars}", err=True)
    with tempfile.TemporaryDirectory(prefix="kernelbite-bars-") as folder:
        path = Path(folder) / "series.npz"
        series: dict[str, Any] = {name: columns[name] for name in names}
        np.savez(path, **series)
        yield path
