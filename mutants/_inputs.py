"""The files that a clean run read, and whether they are still as they were."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from kernelbite.gpu_impl._devices.cache import cache_folder
from kernelbite.mutants._baseline import Baseline
from kernelbite.mutants._installed import is_installed

_NOT_INPUTS = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr/share")
_LARGE_BYTES = 1 << 24


def inputs_of(baseline: Baseline, folder: Path) -> list[str]:
    """Kernel files are left out: a change to one shows in the programs made from it. `folder` is the run's own."""
    kernels = {Path(label).name for program in baseline.programs.values() for label in program.files}
    ignored = (*_NOT_INPUTS, folder, cache_folder("verdicts").parent)
    return [
        name
        for name in baseline.sightings.files
        if (path := Path(name)).is_file()
        and not any(path.is_relative_to(place) for place in ignored)
        and (path.suffix == ".py" or path.name not in kernels)
    ]


def stamps(names: Iterable[str]) -> dict[str, str]:
    found = {}
    for name in names:
        path = Path(name)
        try:
            status = path.stat()
            by_date = is_installed(path) or status.st_size > _LARGE_BYTES
            found[name] = f"{status.st_size} {status.st_mtime_ns}" if by_date else digest(path.read_bytes())
        except OSError:
            found[name] = "missing"
    return found


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
