"""CUDA's runtime, which CuPy's wheels link statically."""

import functools
import sys
from types import ModuleType
from typing import Any

from kernelbite.devices.virtual.api import allocations, errors, properties, queues
from kernelbite.devices.virtual.api.calls import Calls
from kernelbite.devices.virtual.cupy import _capsules as capsules
from kernelbite.devices.virtual.cupy import _nvrtc

CALLS = Calls(allocations.CALLS | queues.CALLS)

CALLS.constant("profilerStart profilerStop")
CALLS.constant("getDevice deviceCanAccessPeer", 0)
CALLS.constant("getDeviceCount", 1)

_limits = {0: 1024, 1: 1 << 20, 2: 8 << 20}  # of the stack, printf's buffer and the heap


def install(runtime: ModuleType) -> None:
    CALLS.replace_in(runtime, harmless=("check_status",))
    served = {name: value for name, value in vars(runtime).items() if name != "check_status"}
    capsules.replace(runtime, served | {"_ensure_context": lambda: None})


def install_pinned_memory(pinned_memory: ModuleType) -> None:
    """A copy has ended when it returns. To ask its event would count as waiting, and hide a race between streams."""
    capsules.replace(pinned_memory, {"_add_to_watch_list": lambda event, buffer: None})


@CALLS.add
def runtimeGetVersion() -> int:
    return int(sys.modules["cupy_backends.cuda.api.driver"].get_build_version())


@CALLS.add
def driverGetVersion() -> int:
    """One that is new enough for both CuPy and the compiler."""
    major, minor = _nvrtc.getVersion()
    return max(runtimeGetVersion(), 1000 * major + 10 * minor)


CALLS.update(_getLocalRuntimeVersion=runtimeGetVersion)
CALLS.update(_getCUDAMajorVersion=lambda: runtimeGetVersion() // 1000)


@CALLS.add
def setDevice(device: int) -> None:
    if device:
        raise errors.runtime_error(errors.INVALID_DEVICE)


@CALLS.add
def getDeviceProperties(device: int) -> dict[str, Any]:
    setDevice(device)
    return properties.properties()


@functools.cache
def _attributes() -> dict[int, int]:
    numbers = vars(sys.modules["cupy_backends.cuda.api.runtime"])
    named = {f"cudaDevAttr{name}": value for name, value in properties.ATTRIBUTES.items()}
    numbers = {"cudaDevAttrComputeCapabilityMajor": 75, "cudaDevAttrComputeCapabilityMinor": 76} | numbers
    return {int(numbers[name]): value for name, value in named.items() if name in numbers}


@CALLS.add
def deviceGetAttribute(attrib: int, device: int) -> int:
    setDevice(device)
    if attrib not in _attributes():  # CuPy asks for all, and leaves out those that give this error
        raise errors.runtime_error(errors.INVALID_VALUE, f"cuda-sim has no value for the attribute {attrib}")
    return _attributes()[attrib]


@CALLS.add
def deviceGetPCIBusId(device: int) -> str:
    setDevice(device)
    return properties.BUS


@CALLS.add
def deviceGetByPCIBusId(pci_bus_id: str) -> int:
    setDevice(pci_bus_id != properties.BUS)
    return 0


@CALLS.add
def deviceGetLimit(limit: int) -> int:
    if limit not in _limits:
        raise errors.runtime_error(errors.INVALID_VALUE, f"cuda-sim has no limit {limit}")
    return _limits[limit]


@CALLS.add
def deviceSetLimit(limit: int, value: int) -> None:
    _limits[limit] = value
