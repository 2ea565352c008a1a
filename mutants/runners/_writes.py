"""Whether a command of a built project writes any file. Those that do not can run in any order, and at once."""

import os
import re
import sys
from pathlib import Path

from kernelbite.core.cache import cache_folder
from kernelbite.devices.nvcc.compiles import WRITES, preloading, take_paths

_LEAVES_NOTHING = re.compile(
    r"^/dev/(?!shm/)|^/proc/|/__pycache__|/Testing/?$|/Testing/Temporary|/\.nv(/|$)|^/dev/shm/cuda"
)
"""Devices, and what Python, ctest and NVIDIA's driver keep for themselves."""


class Writes:
    def __init__(self, run_folder: Path, home: Path) -> None:
        """`home` is the worker's, within the run's."""
        self._list, self._run_folder = home / "writes", run_folder
        library = Path(os.environ.get("CUDA_HOME", "/"), "real", WRITES)
        self.environment = preloading(library) | {"KERNELBITE_WRITES": str(self._list)} if library.exists() else {}

    def were_none(self) -> bool:
        """Since the last call. It cannot be told without our toolkit."""
        return bool(self.environment) and not any(map(self._counts, take_paths(self._list)))

    def _counts(self, name: str) -> bool:
        path, builds = Path(os.path.normpath(name)), cache_folder("builds").resolve()
        if path.is_relative_to(temporary := os.environ["TMPDIR"]):  # no other worker has the same
            return path != Path(temporary) and os.path.lexists(path)
        is_cached = path.resolve().is_relative_to(builds.parent) and not path.resolve().is_relative_to(builds)
        is_above = any(ours.is_relative_to(path) for ours in (builds, self._run_folder))
        is_ours = any(path.is_relative_to(ours) for ours in (self._run_folder, sys.pycache_prefix) if ours)
        return not (is_cached or is_above or is_ours or _LEAVES_NOTHING.search(name))
