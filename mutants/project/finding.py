"""Which project a command means."""

import dataclasses
import importlib.resources
from collections.abc import Sequence
from pathlib import Path

from kernelbite.conformance.suite.places import SETTINGS, SUITE
from kernelbite.core.errors import InputError
from kernelbite.mutants.engine.installed import is_installed
from kernelbite.mutants.project.settings import FILES, Project, read_project, read_table


def find_project(paths: Sequence[str], extra: Sequence[str] = (), *, by_commands: bool = False) -> Project:
    """The project that `paths` lie in; with none, the one configured here, else our own suite.

    Tests that are commands belong to the project configured here, else to the current folder.
    """
    by_name = "--pyargs" in extra
    files = [] if by_name else [Path(path.partition("::")[0]) for path in paths]
    for file in files:
        if not file.exists():
            raise InputError(f"there is no file or folder {file}")
    whole = all(file.is_dir() for file in files)
    if files and all(file.resolve().is_relative_to(SUITE.resolve()) for file in files):
        return read_project(SETTINGS, SUITE, paths, whole=whole and SUITE.resolve() in map(Path.resolve, files))
    # The waivers and the baseline for an installed package's tests belong to whoever runs them.
    start = files[0].resolve() if files and not is_installed(files[0].resolve()) else Path.cwd()
    found = next((f for folder in (start, *start.parents) for name in FILES if (f := folder / name).is_file()), None)
    if not (paths or by_name or (found and read_table(found) is not None)):
        return read_project(None, start) if by_commands else read_project(SETTINGS, SUITE)
    if found:
        folder = found.parent
    elif start.is_relative_to(Path.cwd()):
        folder = Path.cwd()
    else:
        folder = start if start.is_dir() else start.parent
    project = read_project(found, folder, paths, whole=whole)
    return dataclasses.replace(project, paths=()) if by_name else project


def as_installed(project: Project) -> Project:
    """A project that names its `package`, as this machine has it."""
    assert project.settings is not None
    try:
        folder = Path(str(importlib.resources.files(project.package)))
    except ImportError as error:
        raise InputError(f"the package {project.package}, which holds the tests, cannot be imported: {error}") from None
    return read_project(folder / project.settings.name, folder)
