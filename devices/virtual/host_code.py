"""The host's C++ compiler, for the parts that compiled programs are linked with."""

from collections.abc import Sequence

from kernelbite.core.errors import DeviceError
from kernelbite.devices.virtual._compiler import Rejected, find_compiler


def shared_library(text: str, options: Sequence[str]) -> bytes:
    compiler = find_compiler()
    try:
        return compiler.extension(text, options)
    except Rejected as log:
        errors = [line for line in str(log).splitlines() if "error" in line] or [str(log)]
        raise DeviceError(f"{compiler} cannot build a library of ours: {errors[0]}") from None
