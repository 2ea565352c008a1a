"""CUDA's driver: modules, their kernels, and launches."""

import ctypes
import itertools
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from kernelbite.core.errors import InputError
from kernelbite.devices.cuda import nvrtc
from kernelbite.devices.faults import KernelFault
from kernelbite.devices.source import Source
from kernelbite.devices.virtual.api import errors, queues
from kernelbite.devices.virtual.api import properties as device
from kernelbite.devices.virtual.api.calls import Calls
from kernelbite.devices.virtual.api.functions import LoadedKernel
from kernelbite.devices.virtual.argument_types import check_arguments
from kernelbite.devices.virtual.checks import JUDGED, LIBRARY_CHECKS, Check, chosen_checks
from kernelbite.devices.virtual.cupy import _capsules as capsules
from kernelbite.devices.virtual.cupy._image import Image, read_image
from kernelbite.devices.virtual.module import Module
from kernelbite.devices.virtual.refusal import refusal

CALLS = Calls()

_FILE_NOT_FOUND = 301
_GENERATED = "#include <cupy/carray.cuh>"
_OF_CUPY = re.compile(r"cupyx?_|_exists_nan|_nanvar_core|_tensordot_core|(arg)?partition_(merge_)?kernel")
"""The names of the kernels that CuPy's compiled modules generate. No frame shows that they are not the user's."""


@dataclass(frozen=True)
class _Loaded:
    module: Module
    image: Image
    functions: dict[str, int]


@dataclass
class _Function(LoadedKernel):
    name: str
    image: Image

    def reported(self, pattern: str) -> int:
        found = re.search(pattern, self.image.report, re.DOTALL)
        return int(found[1]) if found else 0

    @property
    def is_cupys(self) -> bool:
        generated = _GENERATED in self.image.source[:200] and _OF_CUPY.match(self.name)
        return bool(self.image.by_cupy or generated or "_tensordot_core_int" in self.name)


_modules: dict[int, _Loaded] = {}
_functions: dict[int, _Function] = {}
_links: dict[int, list[bytes]] = {}
_handles = itertools.count(1)


def install(driver: ModuleType) -> None:
    harmless = ("check_status", "get_build_version", "_is_cuda_python")
    CALLS.replace_in(driver, harmless=harmless)
    capsules.replace(driver, {name: value for name, value in vars(driver).items() if name not in harmless})
    driver.CUDADriverError.__init__ = errors.describe_driver_error


def with_checked_arguments(function: Any) -> Any:
    """A copy of `cupy.cuda.function`. The driver is not told how many arguments there are, and would read on."""

    class Function(function.Function):  # type: ignore[misc]
        def __call__(self, grid: Any, block: Any, args: Sequence[Any], *more: Any, **named: Any) -> None:
            __tracebackhide__ = True
            _check_arguments(_functions[self.ptr], args)
            super().__call__(grid, block, args, *more, **named)

    class Module(function.Module):  # type: ignore[misc]
        def get_function(self, name: str | bytes) -> Function:
            return Function(self, name.decode() if isinstance(name, bytes) else name)

    return SimpleNamespace(**vars(function) | {"Module": Module})


def _check_arguments(function: _Function, args: Sequence[Any]) -> None:
    __tracebackhide__ = True
    if chosen_checks() & Check.TYPES and not function.is_cupys:
        image = function.image
        spelled = {symbol: name for name, symbol in image.symbols.items()}.get(function.name, function.name)
        source = Source("cuda", image.source, tuple(image.options), tuple(image.symbols))
        # Where it has a `descr`, a scalar's bytes lie in the new object, and not in memory from malloc.
        check_arguments(source, spelled, args, padded=hasattr(sys.modules["cupy._core._scalar"].CScalar, "descr"))
    if len(args) < (wanted := len(function.kernel.parameters)):
        raise KernelFault(f"cuda-sim: {function.name} takes {wanted} arguments, and was given {len(args)}")


def is_of_cupy(name: str) -> bool:
    return bool(_OF_CUPY.match(name))


def module_at(handle: int) -> Module:
    return _modules[handle].module


CALLS.constant("ctxGetCurrent streamGetCtx", 1)
CALLS.constant("ctxGetDevice", 0)
CALLS.constant("ctxSetCurrent")


@CALLS.add
def moduleLoadData(image: bytes) -> int:
    read, handle = read_image(image), next(_handles)
    registers = {name: used.registers for name, used in nvrtc.reported(read.report).items()}
    _modules[handle] = _Loaded(Module(read.ptx, {nvrtc.FILE: read.source}, registers, fusing=read.fusing), read, {})
    return handle


@CALLS.add
def moduleLoad(filename: str) -> int:
    try:
        return moduleLoadData(Path(filename).read_bytes())
    except OSError:
        raise errors.driver_error(_FILE_NOT_FOUND, filename) from None


@CALLS.add
def moduleUnload(
    module: int, unload: Callable[[int], _Loaded] = _modules.pop, forget: Callable[[int], object] = _functions.pop
) -> None:
    for function in unload(module).functions.values():  # bound early, as the interpreter may be shutting down
        forget(function)


@CALLS.add
def moduleGetFunction(module: int, funcname: str) -> int:
    loaded = _modules[module]
    if funcname not in loaded.functions:
        try:
            kernel = loaded.module.kernel(funcname)
        except InputError as error:
            raise errors.driver_error(errors.NOT_FOUND, str(error)) from None
        handle = loaded.functions[funcname] = next(_handles)
        _functions[handle] = _Function(kernel, funcname, loaded.image)
    return loaded.functions[funcname]


@CALLS.add
def moduleGetGlobal(module: int, varname: str) -> int:
    try:
        return module_at(module).variable(varname).ptr
    except InputError as error:
        raise errors.driver_error(errors.NOT_FOUND, str(error)) from None


@CALLS.add
def launchKernel(f: int, *shape: int) -> None:
    __tracebackhide__ = True
    grid, block, (shared, stream, pointers) = shape[:3], shape[3:6], shape[6:9]
    function = _functions[f]
    kernel = function.kernel
    if why := function.unfit(grid, block, shared):
        raise errors.driver_error(errors.OUT_OF_RESOURCES if "registers" in why else errors.INVALID_VALUE, why)
    places = (ctypes.c_void_p * len(kernel.parameters)).from_address(pointers) if kernel.parameters else ()
    args = [ctypes.string_at(place, each.size) for place, each in zip(places, kernel.parameters, strict=True)]
    checks = LIBRARY_CHECKS & chosen_checks() if function.is_cupys and not JUDGED.get() else chosen_checks()
    queues.submit(stream, lambda on: kernel.launch(grid, block, args, shared_bytes=shared, checks=checks, stream=on))


CALLS["launchCooperativeKernel"] = launchKernel


@CALLS.add
def funcGetAttribute(attribute: int, f: int) -> int:
    function = _functions[f]
    constant = function.reported(r"(\d+) bytes cmem\[3\]")
    local = function.reported(rf"entry function '{re.escape(function.name)}'.*?(\d+) bytes stack frame")
    values = (
        *(function.kernel.most_threads, function.kernel.shared_bytes, constant, local, function.kernel.registers),
        *(80, 80, 0, function.most_dynamic_shared, function.carveout),  # of the PTX, of the binary, the cache's mode
    )
    return values[attribute] if 0 <= attribute < len(values) else -1


@CALLS.add
def funcSetAttribute(f: int, attribute: int, value: int) -> None:
    if not _functions[f].set(attribute, value):
        raise errors.driver_error(errors.INVALID_VALUE)


@CALLS.add
def occupancyMaxActiveBlocksPerMultiprocessor(func: int, blockSize: int, dynamicSMemSize: int) -> int:
    return _functions[func].resident_blocks(blockSize, dynamicSMemSize)


@CALLS.add
def occupancyMaxPotentialBlockSize(func: int, dynamicSMemSize: int, blockSizeLimit: int) -> tuple[int, int]:
    most = min(blockSizeLimit or 1024, _functions[func].kernel.most_threads)
    sizes = (most, *range((most - 1) // 32 * 32, 0, -32))
    blocks = {size: occupancyMaxActiveBlocksPerMultiprocessor(func, size, dynamicSMemSize) for size in sizes}
    best = max(sizes, key=lambda size: size * blocks[size])
    return blocks[best] * device.PROCESSORS, best


@CALLS.add
def linkCreate() -> int:
    handle = next(_handles)
    _links[handle] = []
    return handle


@CALLS.add
def linkAddFile(state: int, input_type: int, path: str) -> None:
    """CuPy links the device's runtime with all relocatable code. A call into it is refused at the launch."""
    if Path(path).name != "libcudadevrt.a":
        raise refusal("linking with a library of device code")


@CALLS.add
def linkComplete(state: int) -> bytes:
    if len(_links[state]) != 1:
        raise refusal("linking several modules")
    return _links[state][0]


CALLS.update(
    linkAddData=lambda state, input_type, data, name: _links[state].append(data),
    linkDestroy=lambda state, forget=_links.pop: forget(state),
)
