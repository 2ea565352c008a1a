"""The one change to a project's build: its launches get their mutants, behind a switch. nvcc's wrapper calls this."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelbite.devices.nvcc.compiles import Compile
from kernelbite.mutants.hosts.nvcc._options import options_of
from kernelbite.mutants.languages.c.compiled.files import is_library
from kernelbite.mutants.languages.c.compiled.launches import HostFile

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)', re.MULTILINE)


def switched_launches(compile: Compile) -> dict[Path, str]:
    """The new text of each file that has any."""
    folders = [Path(option[2:]) for option in options_of(compile) if option.startswith("-I")]
    files = ((path, HostFile(text)) for path, text in _with_headers(compile.source, folders) if "<<<" in text)
    return {path: file.switched(sites) for path, file in files if (sites := file.sites())}


def _with_headers(source: Path, folders: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    paths = [source.resolve()]
    for path in paths:
        yield path, (text := path.read_text(encoding="utf-8", errors="replace"))
        for header in _INCLUDE.findall(text):
            found = next((one for folder in (path.parent, *folders) if (one := folder / header).is_file()), None)
            if found and not is_library(header, found.resolve()) and found.resolve() not in paths:
                paths.append(found.resolve())
