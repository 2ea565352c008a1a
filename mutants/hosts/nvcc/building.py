"""The one change to a project's build: its launches get their mutants, behind a switch. nvcc's wrapper calls this."""

from pathlib import Path

from kernelbite.devices.nvcc.compiles import Compile
from kernelbite.mutants.hosts.nvcc._options import options_of
from kernelbite.mutants.languages.c.compiled.files import text_of, with_headers
from kernelbite.mutants.languages.c.compiled.launches import HostFile


def switched_launches(compile: Compile) -> dict[Path, str]:
    """The new text of each file that has any."""
    files = ((path, HostFile(text)) for path in files_of(compile, compile.source) if "<<<" in (text := text_of(path)))
    return {path: file.switched(sites) for path, file in files if (sites := file.sites())}


def files_of(compile: Compile, source: Path) -> list[Path]:
    """That source and the project's headers in it, by the search path of that compile."""
    return with_headers(source, [Path(option[2:]) for option in options_of(compile) if option.startswith("-I")])
