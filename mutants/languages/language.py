"""The Language interface, and its registry."""

import os
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from kernelbite.core.registry import Registry
from kernelbite.devices.device import Device
from kernelbite.devices.source import Source
from kernelbite.mutants.languages.program import Program
from kernelbite.mutants.model.patch import Patch

COPY_VARIABLE = "KERNELBITE_COPY"
"""In a copy of a project, the folder that stands for `/`. A file outside the project keeps its label, and its ids."""
BUILD_VARIABLE = "KERNELBITE_BUILT_IN"
"""The same for `--build`. There such a file is named by `../`, so that its ids hold in any checkout."""
SOURCES = "KERNELBITE_SOURCES"
"""After `--build`, a file with the paths of the project's sources and headers that the build has read."""


@dataclass(frozen=True)
class Origin:
    """What a host knows of the files in which a source was spelled."""

    root: Path
    """The project's folder. Places name files from here."""
    hints: Sequence[Path] = ()
    """The files from which it was built, the nearest first."""
    loaded: Sequence[Path] | None = None
    """The files that the process has read, the likeliest first. With None, all the project's are searched."""
    libraries: Sequence[Path] = ()
    """Files and folders whose code is not the user's to mutate."""
    wrapping: bool = False
    """A library's code around the user's snippets is to be mutated too."""
    patch: Patch | None = None
    """A hand-written bug, to be applied to its file as that is read."""
    rare: Collection[str] = ()
    """Operators of which few mutants will be run, if any. To save time, they may be left out of the switch."""
    kernels: Collection[str] = ()
    """If there are any, only their mutants will be run, and the others need no switch."""
    units: Sequence[Sequence[Path]] = ()
    """If it is part of a build, each source of that, with its headers."""


def built_files() -> list[Path]:
    """Those of `SOURCES`."""
    listed = Path(os.environ.get(SOURCES, ""))
    return [Path(name) for name in os.fsdecode(listed.read_bytes()).split("\0") if name] if listed.is_file() else []


def label_of(path: Path, root: Path) -> str:
    """What places call a file."""
    path = path.resolve()
    entries = sorted((Path(entry).resolve() for entry in sys.path if entry), key=lambda entry: -len(entry.parts))
    installed = [entry for entry in entries if entry.name.endswith("-packages")]
    # An environment may lie inside the project, and what is installed there is not the project's.
    inner = [entry for entry in installed if entry.is_relative_to(root)]
    if (tree := os.environ.get(BUILD_VARIABLE)) and path.is_relative_to(tree):
        return os.path.relpath(path, root)
    for base in (*inner, root, *installed, *entries):
        if path.is_relative_to(base):
            return path.relative_to(base).as_posix()
    return path.as_posix().removeprefix(os.environ.get(COPY_VARIABLE, ""))


class Language(Protocol):
    """Answers which sites a source has. The `Program` that it returns writes the texts.

    A package adds one by an entry point in `kernelbite.languages`, named as its sources' `language`.
    """

    def analyse(
        self, source: Source, device: Device, origin: Origin, *, operators: Collection[str], listing: bool = False
    ) -> Program:
        """`source` as the compiler of `device` reads it, with the mutants of `operators`.

        A mutant has the same id whichever operators are asked for. With `listing` none will be run, so the switch,
        probes and budgets may be left out. Raises KernelbiteError if the source cannot be mutated safely.
        """


_C = "kernelbite.mutants.languages.c.analysis:LANGUAGE"
_TRITON = "kernelbite.mutants.languages.triton.analysis:LANGUAGE"
_NVCC = "kernelbite.mutants.languages.c.compiled.language:LANGUAGE"
LANGUAGES: Registry[Language] = Registry("language", {"opencl": _C, "cuda": _C, "triton": _TRITON, "nvcc": _NVCC})
