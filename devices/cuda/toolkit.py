"""NVIDIA's compiler library and headers, from their wheels.

A build puts them in a folder of ours, out of CuPy's sight. Without that folder, the installed wheels serve.
"""

import functools
import importlib.util
import re
import sys
from importlib import metadata
from pathlib import Path

from kernelbite.core.errors import DeviceError

_HEADERS = {
    "nvidia-cuda-runtime": "nvidia/cu13/include",
    "nvidia-cuda-crt": "nvidia/cu13/include",
    "nvidia-cuda-cccl": "nvidia/cu13/include/cccl",
}
_OF_NVIDIA = re.compile(
    r"/nvidia/(cu\d+|cuda_\w+)/include/|^/(usr/local|opt)/cuda[-.\d]*/|/targets/\w+-linux/include/"
    r"|/include/cupy/_(cccl|cuda)/|/toolkits/[0-9a-f]{20}/"
)


@functools.cache
def include_folders() -> tuple[Path, ...]:
    """Those of the toolkit's headers: the runtime's, cooperative groups, cub, Thrust and libcu++."""
    return tuple(dict.fromkeys(_part(wheel, folder) for wheel, folder in _HEADERS.items()))


def is_header(path: Path | str) -> bool:
    """Is it one of NVIDIA's: from a wheel, from an installed toolkit, or among those that CuPy bundles?"""
    return bool(_OF_NVIDIA.search(str(path)))


def nvrtc_library() -> Path:
    return _part("nvidia-cuda-nvrtc", "nvidia/cu13/lib/libnvrtc.so.13")


@functools.cache
def versions() -> str:
    include_folders()
    return " ".join(found.version for found in map(_wheel, _HEADERS) if found)


def _wheel(name: str) -> metadata.Distribution | None:
    ours = importlib.util.find_spec("kernelbite_toolkit")
    folders = [*((ours and ours.submodule_search_locations) or ()), *sys.path]
    return next(iter(metadata.distributions(name=name, path=folders)), None)


def _part(wheel: str, name: str) -> Path:
    found = _wheel(wheel)
    path = Path(str(found.locate_file(name))) if found else None
    if path is None or not path.exists():
        raise DeviceError(f'CUDA\'s compiler or its headers are missing: pip install "{wheel}>=13,<14"')
    return path
