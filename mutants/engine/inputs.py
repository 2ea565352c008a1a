"""What a clean run depended on outside its processes, and whether that is still as it was."""

import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kernelbite.core.cache import is_cached_file
from kernelbite.mutants.engine.clean_run import CleanRun
from kernelbite.mutants.engine.installed import is_environment, is_installed, real_path
from kernelbite.mutants.engine.originals import TEMPORARY

_THE_SYSTEMS = ("/proc/", "/sys/", "/etc/")
_LARGE_BYTES = 1 << 24

# An input's name is a path, or one of these signs before a path or a variable's name.
PROBED, LISTED, TREE, VARIABLE = "?", "#", "*", "$"


@dataclass(frozen=True)
class Inputs:
    names: frozenset[str]
    """Kernel files are left out: a change to one shows in the programs made from it."""
    kernels: frozenset[str]
    unseen: str
    """Why there may be more, anywhere; or nothing."""

    @classmethod
    def of(cls, clean: CleanRun, root: Path, folder: Path) -> "Inputs":
        """`folder` is the run's own."""
        reads = clean.observations.reads
        kernels = {str(path) for digest in clean.programs for path in clean.files_of(digest)} | clean.built

        def kept(names: Iterable[str]) -> Iterator[str]:
            for name in names:
                if is_the_projects(name) and not name.startswith((TEMPORARY, f"{folder}{os.sep}")):
                    real = real_path(name)
                    yield from [name] if real not in kernels or real in reads.modules or name.endswith(".py") else []

        names = {*kept(reads.files), *(VARIABLE + name for name in reads.variables)}
        missed = {real_path(str(path)) for program in clean.programs.values() for path in program.missed}
        inside = real_path(str(root)) + os.sep
        probed = reads.probed | {name for name in missed if name.startswith(inside)}
        names |= {PROBED + name for name in kept(probed - reads.files)}
        names |= {LISTED + name for name in kept(reads.listed)}
        names |= {TREE + str(root)} if reads.native else set()
        unseen = f"the tests use {min(reads.unseen)}, whose reading of files cannot be seen" if reads.unseen else ""
        return cls(frozenset(names), frozenset(kernels), unseen)

    def touched_since(self, nanoseconds: int, but: Iterable[str]) -> list[str]:
        """The files that were written to after that time."""
        files = (name for name in (self.names | self.kernels).difference(but) if name.startswith(os.sep))
        return sorted(name for name in files if _is_file_written_after(name, nanoseconds))


def is_the_projects(name: str) -> bool:
    is_device = name.startswith("/dev/") and not name.startswith("/dev/shm/")
    return not (name.startswith(_THE_SYSTEMS) or is_device or is_cached_file(name))


def stamps(names: Iterable[str]) -> dict[str, str]:
    return {name: _stamp(name) for name in names}


def files_under(root: Path) -> Iterator[Path]:
    """Less hidden folders, environments and caches."""
    for folder, inner, files in os.walk(root):
        inner[:] = sorted(name for name in inner if not _belongs_to_a_tool(Path(folder, name)))
        yield from (path for name in sorted(files) if not is_cached_file(path := Path(folder, name)))


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def _stamp(name: str) -> str:
    sign, rest = name[0], name[1:]
    if sign == VARIABLE:
        return digest(os.environ.get(rest))
    try:
        if sign == LISTED:
            return digest(sorted(entry.name for entry in Path(rest).iterdir() if entry.name != "__pycache__"))
        if sign == TREE:
            return digest([(file, _date(file, _status(file))) for file in map(str, files_under(Path(rest)))])
        status = _status(rest if sign == PROBED else name)
        if status is None or not stat.S_ISREG(status.st_mode):
            return "there" if status else "missing"
        if sign == PROBED:
            return str(status.st_size)
        by_date = is_installed(name) or status.st_size > _LARGE_BYTES
        return _date(name, status) if by_date else digest(Path(name).read_bytes())
    except (OSError, ValueError):
        return "missing"


def _date(name: str, status: os.stat_result | None) -> str:
    return f"{status.st_size} {_written_at(name, status)}" if status else "missing"


def _is_file_written_after(name: str, nanoseconds: int) -> bool:
    status = _status(name)
    return status is not None and not stat.S_ISDIR(status.st_mode) and _written_at(name, status) > nanoseconds


def _written_at(name: str, status: os.stat_result) -> int:
    """A copy can keep a file's time of modification, and never that of its last change.

    But an installer that links one file into many environments moves that too.
    """
    return status.st_mtime_ns if is_installed(name) else status.st_ctime_ns


def _status(name: str) -> os.stat_result | None:
    try:
        return os.stat(name)  # noqa: PTH116  (there are thousands)
    except (OSError, ValueError):
        return None


def _belongs_to_a_tool(folder: Path) -> bool:
    return folder.name.startswith(".") or folder.name in ("__pycache__", "node_modules") or is_environment(folder)
