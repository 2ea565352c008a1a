"""Which devices there are, and which one a name such as `auto` or `cuda:1` means."""

import functools
import importlib
import os
import re
import sys
from dataclasses import dataclass

from kernelbite.core.errors import DeviceError, InputError, KernelbiteError
from kernelbite.core.registry import Registry
from kernelbite.devices import driver_threads
from kernelbite.devices.device import Device
from kernelbite.devices.family import CheckerFamily, Family, Needs
from kernelbite.devices.source import Source

VARIABLE = "KERNELBITE_DEVICE"

FAMILIES = Registry[Family](
    "device",
    {
        "cuda": "kernelbite.devices.cuda._family:CUDA",
        "opencl": "kernelbite.devices.opencl._family:OPENCL",
        "oclgrind": "kernelbite.devices.opencl._family:OCLGRIND",
        "cuda-sim": "kernelbite.devices.virtual._family:SIMULATOR",
    },
)

_WITH_A_COMPILER = {"triton": "kernelbite.devices.triton.device", "nvcc": "kernelbite.devices.compiled.device"}
_SPEC = re.compile(r"([^:]+)(?::(\d+))?")


@dataclass(frozen=True)
class Listing:
    """One line of `kernelbite devices`."""

    spec: str
    device: Device | None
    missing: str = ""
    """Why there is no device, and how to get one."""


def get_device(spec: str | None = None) -> Device:
    """The device that `spec` names, else the one in `KERNELBITE_DEVICE`, else the best there is."""
    if spec is None:
        spec = os.environ.get(VARIABLE) or "auto"
    parts = _SPEC.fullmatch(spec) if isinstance(spec, str) else None
    if parts and parts[0] == "auto":
        return _best()
    if parts and parts[1] in FAMILIES.names and (parts[2] is None or _family(parts[1]).numbered):
        return _family(parts[1]).open(int(parts[2] or 0))
    *others, last = (name + "[:N]" * _family(name).numbered for name in FAMILIES.names)
    raise InputError(f"unknown device {spec!r}: use auto, {', '.join(others)} or {last}")


def compiler_of(source: Source, spec: str) -> Device:
    """The device of that name, as it takes `source`. Triton and nvcc are compilers themselves, and need no CuPy."""
    if source.language not in _WITH_A_COMPILER:
        return get_device(spec)
    device: Device = importlib.import_module(_WITH_A_COMPILER[source.language]).device_named(spec)
    return device


def list_devices() -> list[Listing]:
    listings = []
    for name in FAMILIES.names:
        try:
            count = _family(name).count()
        except KernelbiteError as error:
            listings.append(Listing(name, None, str(error)))
        else:
            listings += map(_listing, [f"{name}:{index}" for index in range(count)] or [name])
    return listings


def checkers_for(source: Source) -> list[CheckerFamily]:
    """Those that can run it, the best first."""
    checkers = [family for family in map(_family, FAMILIES.names) if isinstance(family, CheckerFamily)]
    if not source.portable:
        return [family for family in checkers if family.runs(source.language)]
    # Before a GPU the fastest. On a CPU it is the kernel in the CPU's own language that is being judged.
    device = get_device()
    own = device.language if device.kind == "cpu" else None
    return sorted(checkers, key=lambda family: (family.language != own, -family.work_limit))


def prepare_workers(device: Device, *, threads: bool) -> Needs:
    """For a run on `device`. Unless its driver must have `threads`, it gets none, so that workers can be forked."""
    needs = [_family(name).prepare_workers() for name in FAMILIES.names]
    environment = {name: value for need in needs for name, value in need.environment.items()}
    environment[driver_threads.VARIABLE] = "1" if device.threads_are_optional and not threads else ""
    return Needs(environment, tuple(folder for need in needs for folder in need.folders))


@functools.cache
def _family(name: str) -> Family:
    family: object = FAMILIES[name]
    if not isinstance(family, Family):
        raise KernelbiteError(f"the entry point of the device {name!r} must name an instance of Family")
    return family


def _listing(spec: str) -> Listing:
    try:
        return Listing(spec, get_device(spec))
    except DeviceError as error:
        return Listing(spec, None, str(error))


@functools.cache
def _best() -> Device:
    failed, why = "", DeviceError("there is no device to run kernels on")
    for name in FAMILIES.names:
        if (index := _family(name).preferred()) is not None:
            if failed:
                sys.stderr.write(f"kernelbite: auto passes over {failed}: {why}\n")
            try:
                return _family(name).open(index)
            except DeviceError as error:
                failed, why = f"{name}:{index}", error
    raise why
