"""CUDA C++ to a cubin, through NVRTC itself: CuPy's own call flushes subnormals whatever the options say.

It needs no GPU and no driver.
"""

import functools
import json
import re
from dataclasses import dataclass
from typing import Any

from kernelbite.core.errors import DeviceError
from kernelbite.gpu_impl._devices import cache
from kernelbite.gpu_impl._devices.device import compile_error
from kernelbite.gpu_impl._devices.source import Source

STRICT_OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


@dataclass(frozen=True)
class Cubin:
    code: bytes
    symbols: dict[str, str]
    """The mangled name of each of the source's templates."""
    log: str


@dataclass(frozen=True)
class Resources:
    registers: int
    spilled: int
    """Bytes stored for want of registers."""


@functools.cache
def _library() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        raise DeviceError(f'NVRTC is missing ({error}): pip install "kernelbite[nvrtc]"') from None
    return nvrtc


def version() -> str:
    _, major, minor = _library().nvrtcVersion()
    return f"NVRTC {major}.{minor}"


def compile_cubin(source: Source, architecture: str) -> Cubin:
    """`source` for an architecture such as `sm_90`, from the disk cache if it is there."""
    key = f"{version()} {architecture} verbose\n{source.digest}"
    notes, _, code = cache.cached("cuda", key, lambda: _compile(source, architecture)).partition(b"\n")
    return Cubin(code, *json.loads(notes))


@functools.lru_cache(maxsize=256)
def resources(source: Source, architecture: str) -> dict[str, Resources]:
    """What the assembler reports of each kernel."""
    report = r"Compiling entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers"
    found = re.findall(report, compile_cubin(source, architecture).log, re.DOTALL)
    return {name: Resources(int(registers), int(spilled)) for name, spilled, registers in found}


def _compile(source: Source, architecture: str) -> bytes:
    nvrtc = _library()
    _, program = nvrtc.nvrtcCreateProgram(source.text.encode(), b"kernel.cu", 0, [], [])
    try:
        for name in source.templates:
            nvrtc.nvrtcAddNameExpression(program, name.encode())
        options = [option.encode() for option in (*source.options, f"--gpu-architecture={architecture}", "-Xptxas=-v")]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        written = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, written)
        log = written.rstrip(b"\0").decode(errors="replace")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise compile_error(f"{version()} for {architecture}", log)
        code = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, code)
        symbols = {name: nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode() for name in source.templates}
        return json.dumps([symbols, log]).encode() + b"\n" + bytes(code)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
