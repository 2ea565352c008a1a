"""CUDA C++ to a cubin, through NVRTC itself: CuPy's own call flushes subnormals whatever the options say.

It needs no GPU and no driver.
"""

import ctypes
import functools
import json
import re
import sys
from dataclasses import dataclass
from typing import Any

from kernelbite.core import cache
from kernelbite.core.errors import DeviceError
from kernelbite.devices import stand_in
from kernelbite.devices.cuda import includes, toolkit
from kernelbite.devices.device import compile_error
from kernelbite.devices.source import Source

STRICT_OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")

FILE = "kernel.cu"


@dataclass(frozen=True)
class Cubin:
    code: bytes
    symbols: dict[str, str]
    """The mangled name of each of the source's templates."""
    log: str
    ptx: str = ""


@dataclass(frozen=True)
class Resources:
    registers: int
    spilled: int
    """Bytes stored for want of registers."""


@functools.cache
def _library() -> ctypes.CDLL:
    """Not through cuda-bindings, which torch pins to its own release of CUDA."""
    try:
        return ctypes.CDLL(str(toolkit.nvrtc_library()))
    except (DeviceError, OSError) as error:
        raise DeviceError(f"NVRTC is missing ({error})") from None


@functools.cache
def _binding_of_cupy() -> Any:
    try:
        from cupy.cuda import nvrtc

        nvrtc.getVersion()
    except (AttributeError, ImportError, RuntimeError):  # the module is no public part of CuPy
        return None
    return nvrtc


def _cupys() -> Any:
    """CuPy's NVRTC, if CuPy is in use. It comes first, since it is of the CUDA release that will load the code."""
    return _binding_of_cupy() if "cupy" in sys.modules and not stand_in.active() else None


def _release() -> tuple[int, ...]:
    return tuple(_cupys().getVersion() if _cupys() else _own_release())


def _own_release() -> tuple[int, int]:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _library().nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return major.value, minor.value


def version() -> str:
    major, minor = _release()
    return f"NVRTC {major}.{minor}"


def compile_cubin(source: Source, architecture: str) -> Cubin:
    """`source` for an architecture such as `sm_90`, through the disk cache. `compute_90` gives the PTX alone."""
    included = includes.fingerprint(source)
    key = f"{version()} {architecture} with PTX\n{source.digest}\n{included}"
    make = functools.partial(_compile, source, architecture)
    notes, _, code = (cache.cached("cuda", key, make) if included else make()).partition(b"\n")
    return Cubin(code, *json.loads(notes))


@functools.lru_cache(maxsize=256)
def resources(source: Source, architecture: str) -> dict[str, Resources]:
    return reported(compile_cubin(source, architecture).log)


def reported(log: str) -> dict[str, Resources]:
    """What the assembler says of each kernel."""
    report = r"Compiling entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers"
    found = re.findall(report, log, re.DOTALL)
    return {name: Resources(int(registers), int(spilled)) for name, spilled, registers in found}


def _compile(source: Source, architecture: str) -> bytes:
    options = (*source.options, f"--gpu-architecture={architecture}", "-Xptxas=-v")
    if _release() >= (12, 9):  # NVRTC's own cache gives no assembler's report, and its key is not ours to check
        options += ("--no-cache",)
    assembled = architecture.startswith("sm_")
    cubin = _through_cupy(source, options, assembled=assembled) if _cupys() else _through_library(source, options)
    if not cubin.ptx:
        raise compile_error(f"{version()} for {architecture}", cubin.log)
    return json.dumps([cubin.symbols, cubin.log, cubin.ptx]).encode() + b"\n" + cubin.code


def _through_cupy(source: Source, options: tuple[str, ...], *, assembled: bool) -> Cubin:
    nvrtc = _cupys()
    program = nvrtc.createProgram(source.text, FILE, (), ())
    try:
        for name in source.templates:
            nvrtc.addNameExpression(program, name)
        nvrtc.compileProgram(program, options)
        symbols = {name: nvrtc.getLoweredName(program, name) for name in source.templates}
        ptx = nvrtc.getPTX(program).rstrip(b"\0").decode(errors="replace")
        # CuPy takes the last byte for the end of a string, and drops it.
        code = nvrtc.getCUBIN(program) + b"\0" if assembled else b""
        return Cubin(code, symbols, nvrtc.getProgramLog(program), ptx)
    except nvrtc.NVRTCError as error:
        return Cubin(b"", {}, nvrtc.getProgramLog(program) or str(error))
    finally:
        nvrtc.destroyProgram(program)


def _through_library(source: Source, options: tuple[str, ...]) -> Cubin:
    nvrtc, program = _library(), ctypes.c_void_p()

    def output(part: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{part}Size")(program, ctypes.byref(size))
        content = ctypes.create_string_buffer(size.value)
        if size.value:
            getattr(nvrtc, f"nvrtcGet{part}")(program, content)
        return content.raw

    def lowered(name: str) -> str:
        symbol = ctypes.c_char_p()
        nvrtc.nvrtcGetLoweredName(program, name.encode(), ctypes.byref(symbol))
        return (symbol.value or b"").decode()

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.text.encode(), FILE.encode(), 0, None, None)
    try:
        for name in source.templates:
            nvrtc.nvrtcAddNameExpression(program, name.encode())
        words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
        failed = nvrtc.nvrtcCompileProgram(program, len(options), words)
        log = output("ProgramLog").rstrip(b"\0").decode(errors="replace")
        if failed:
            return Cubin(b"", {}, log)
        ptx = output("PTX").rstrip(b"\0").decode(errors="replace")
        return Cubin(output("CUBIN"), {name: lowered(name) for name in source.templates}, log, ptx)
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
