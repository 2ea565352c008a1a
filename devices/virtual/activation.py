"""Putting CuPy, torch and Triton on `cuda-sim` as they are imported. If CuPy is not installed, it is imitated."""

import functools
import importlib.machinery
import os
import re
import sys
from pathlib import Path

from kernelbite.core.errors import DeviceError, InputError
from kernelbite.core.imports import when_imported
from kernelbite.devices import stand_in
from kernelbite.devices.nvcc import torch_extensions

VARIABLE = "KERNELBITE_SIM_CUPY"

_OLDEST, _TOO_NEW = (13, 6), (15, 0)


def activate() -> None:
    if stand_in.active():
        return
    if why_imitated():
        from kernelbite.devices.virtual.standin import modules

        modules.activate()
    else:
        from kernelbite.devices.virtual.cupy import finder

        finder.activate()
    for library in ("torch", "triton"):
        when_imported(library, functools.partial(_install, library))
    torch_extensions.watch("cuda-sim")


def _install(library: str) -> None:
    if hasattr(sys.modules[library], "__version__"):  # and so no mock, or folder of that name
        importlib.import_module(f"{__package__}.{library}.device").install()


def why_imitated() -> str:
    """Empty if the real CuPy is to run."""
    wish = os.environ.get(VARIABLE, "")
    if wish not in ("", "real", "imitation"):
        raise InputError(f"{VARIABLE} takes real or imitation, and not {wish!r}")
    reason = f"{VARIABLE} asks for it" if wish == "imitation" else _why_unfit()
    if reason and wish == "real":
        raise DeviceError(f"{VARIABLE} asks for the real CuPy, but {reason}")
    return reason


def _why_unfit() -> str:
    searchers = [finder for finder in sys.meta_path if not isinstance(finder, stand_in.StandIn)]
    searchers = searchers[searchers.index(importlib.machinery.BuiltinImporter) :]
    spec = next(filter(None, (finder.find_spec("cupy", None) for finder in searchers)), None)
    file = Path(spec.origin).with_name("_version.py") if spec and spec.origin else None
    found = re.search(r"(\d+)\.(\d+)", file.read_text()) if file and file.is_file() else None
    if file is None or found is None:
        return 'CuPy is not installed: pip install "kernelbite[cupy]"'
    if not _OLDEST <= (int(found[1]), int(found[2])) < _TOO_NEW:
        return f"CuPy {found[0]} is installed, and cuda-sim runs 13.6 to 14"
    if any(any(file.parents[1].glob(f"{name}*.dist-info")) for name in ("cupy_rocm", "amd_cupy")):
        return "the CuPy that is installed is for ROCm"
    return ""
