"""Which of CuPy's modules are changed as they are imported, and which are answered with one of ours."""

import importlib
import importlib.abc
import importlib.machinery
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelbite.core.errors import DeviceError
from kernelbite.devices import stand_in
from kernelbite.devices.device import Device
from kernelbite.devices.virtual.api.calls import Calls
from kernelbite.devices.virtual.cupy._capsules import PACKAGES, loaded_modules
from kernelbite.devices.virtual.refusal import refusal

_LIBRARIES = "cupy_backends.cuda.libs"
_CHANGED = {
    "cupy_backends.cuda.api.driver": "_driver.install",
    "cupy_backends.cuda.api.runtime": "_runtime.install",
    _LIBRARIES: "finder._load_no_library",
    f"{_LIBRARIES}.nvrtc": "_nvrtc.install",
    "cupy": "_pool.install",
    "cupy._core._accelerator": "_cub.install_accelerators",
    "cupy._core._cub_reduction": "_cub.install_block_reduction",
    "cupy._environment": "_nvrtc.install_environment",
    "cupy.cuda": "finder._load_no_library",
    "cupy.cuda.compiler": "_nvrtc.install_compiler",
    "cupy.cuda.cub": "_cub.install",
    "cupy.cuda.pinned_memory": "_runtime.install_pinned_memory",
    "cupy.cuda.thrust": "_thrust.install",
    "cupy.fft": "_cufft.install_callbacks",
    "cupy.random._generator_api": "_generators.install",
}
_SERVED = {
    f"{_LIBRARIES}.cublas": "..api.cublas",
    f"{_LIBRARIES}.curand": "_curand",
    f"{_LIBRARIES}.cusolver": "_cusolver",
    f"{_LIBRARIES}.cusparse": "_cusparse",
    "cupy.cuda.cufft": "_cufft",
    "cupyx.cusolver": "_decompositions",
}
_REFUSED = {
    "cupy.cuda.cudnn",
    "cupy.cuda.cutensor",
    "cupy.cuda.jitify",
    "cupy.cuda.nccl",
    "cupyx.cudnn",
    "cupyx.cutensor",
}
"""These can be imported. They say that they are not available, and refuse each call."""


class _RealCupy(stand_in.StandIn, importlib.abc.Loader):
    imitation = False

    def device(self, *, like_cupy: bool = False) -> Device:
        from kernelbite.devices.virtual.cupy._device import simulator

        return simulator(like_cupy)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname.partition(".")[0] not in PACKAGES:
            return None
        if fullname in _SERVED:
            return importlib.machinery.ModuleSpec(fullname, _RealCupy(), origin="cuda-sim")
        if fullname.startswith(f"{_LIBRARIES}.") and fullname not in (f"{_LIBRARIES}.nvrtc", f"{_LIBRARIES}.nvtx"):
            raise ImportError(f"cuda-sim lacks {fullname}", name=fullname)  # CuPy does without these, if so told
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(fullname, path, target) for finder in others)), None)
        if spec is not None and fullname in _REFUSED:
            return importlib.machinery.ModuleSpec(fullname, _RealCupy(), origin="cuda-sim")
        if spec is not None and fullname in _CHANGED:
            _change_after_loading(spec.loader)
        elif spec is not None and _has_device_code(spec):
            raise refusal(f"{fullname}, whose kernels are precompiled")
        return spec

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in _SERVED:
            _ours(_SERVED[module.__name__], "CALLS").make_up(module)
        else:
            Calls(available=False, get_build_version=lambda: None).make_up(module)


def activate() -> None:
    """CuPy may be imported already, as pytest does for a filter of warnings before it loads any plugin."""
    pool = getattr(sys.modules.get("cupy"), "_default_memory_pool", None)
    if any(name in sys.modules for name in (*_SERVED, *_REFUSED)) or (pool is not None and _has_been_used(pool)):
        raise DeviceError("CuPy was used before cuda-sim could take the place of its GPU, by a pytest plugin perhaps")
    # After those who only watch imports, and before those who search the disk.
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.BuiltinImporter), _RealCupy())
    for name in [name for name in _CHANGED if name in sys.modules]:
        _change(sys.modules[name])


def _has_been_used(pool: Any) -> bool:
    try:
        return bool(pool.total_bytes())
    except RuntimeError:  # there is no GPU
        return False


def _ours(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module if module.startswith(".") else f".{module}", __package__), name)


def _change(module: ModuleType) -> None:
    """And any other module that has imported one of its functions by name."""
    before = dict(vars(module))
    _ours(*_CHANGED[module.__name__].split("."))(module)
    changed = {name: old for name, old in before.items() if callable(old) and vars(module)[name] is not old}
    for other in map(vars, loaded_modules()):
        other.update({name: vars(module)[name] for name, old in changed.items() if other.get(name) is old})


def _change_after_loading(loader: Any) -> None:
    execute = loader.exec_module

    def execute_and_change(module: ModuleType) -> None:
        execute(module)
        _change(module)

    loader.exec_module = execute_and_change


def _has_device_code(spec: importlib.machinery.ModuleSpec) -> bool:
    """A later CuPy may bring more such modules. With no driver, their launches would do nothing, and say nothing."""
    if not isinstance(spec.loader, importlib.machinery.ExtensionFileLoader):
        return False
    with Path(spec.loader.path).open("rb") as file:  # the names of the sections are near the end
        file.seek(max(0, file.seek(0, os.SEEK_END) - 16384))
        return b".nv_fatbin" in file.read()


def _load_no_library(package: Any) -> None:
    """Before it imports one of these modules, CuPy 14 looks for NVIDIA's library."""
    look_up = vars(package).get("__getattr__")

    def look_up_ours(name: str) -> Any:
        module = f"{package.__name__}.{name}"
        if module in (*_SERVED, "cupy.cuda.jitify") or (package.__name__ == _LIBRARIES and not name.startswith("__")):
            return importlib.import_module(module)
        return look_up(name)

    if look_up is not None:
        package.__getattr__ = look_up_ours
