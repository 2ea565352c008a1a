"""Recognising an equivalent mutant: the device's compiler makes the same code of it."""

import dataclasses
import functools
import io
import re

from elftools.elf.elffile import ELFFile

from kernelbite.core.errors import CompileError
from kernelbite.gpu_impl._devices import nvrtc
from kernelbite.gpu_impl._devices.choice import get_device
from kernelbite.gpu_impl._devices.source import Source
from kernelbite.mutants._sites.program import Program

_CODE_AND_CONSTANTS = (".text", ".rodata", ".data", ".nv.constant", ".nv.global", ".nv.shared")
_POCL_LIBRARY = re.compile(rb"/0-0-0/(\w+)\.so(....)(?=\x7fELF)", re.DOTALL)
_PTX_NOISE = re.compile(rb"//.*|^\s*\.(loc|file)\s.*", re.MULTILINE)


def is_equivalent(program: Program, mutant: str, spec: str) -> bool:
    first, *others = sorted(program.sites[mutant].kernels)
    try:
        # Most mutants differ in the first kernel already.
        return all(
            _code(program.bare(mutant, kernels), spec, kernels) == _code(program.bare(None, kernels), spec, kernels)
            for kernels in (frozenset([first]), frozenset(others))
            if kernels
        )
    except CompileError:
        return False


@functools.lru_cache(maxsize=64)
def _code(source: Source, spec: str, kernels: frozenset[str]) -> object:
    return _cuda_code(source, spec, kernels) if source.language == "cuda" else _opencl_code(source, spec, kernels)


def _cuda_code(source: Source, spec: str, kernels: frozenset[str]) -> object:
    """Cubins, since the PTX of a mutant with contraction on differs whether or not anything is fused."""
    if spec == "cuda-sim":
        from kernelbite.mutants._hooks.simulated import code_without_a_gpu

        cubin = code_without_a_gpu(source)
    else:
        from kernelbite.gpu_impl._devices.cuda import CudaDevice
        from kernelbite.mutants._hooks.for_cupy import as_cupy_compiles

        device = get_device(spec)
        assert isinstance(device, CudaDevice)
        cubin = nvrtc.compile_cubin(source if source.portable else as_cupy_compiles(source), device.architecture)
    sections = _sections(cubin.code)
    ours = {f".text.{cubin.symbols.get(kernel, kernel)}" for kernel in kernels}
    return {name: data for name, data in sections.items() if name in ours or not name.startswith(".text.")}, ours


def _opencl_code(source: Source, spec: str, kernels: frozenset[str]) -> object:
    from kernelbite.gpu_impl._devices.opencl import OpenCLDevice

    device = get_device(spec)
    assert isinstance(device, OpenCLDevice)
    # The option gives PoCL a cache entry of its own, holding only the code that suits every launch shape.
    binary = device.binary(device.compile(dataclasses.replace(source, options=(*source.options, "-DKB_COMPARED"))))
    libraries = {
        found[1].decode(): binary[found.end() : found.end() + int.from_bytes(found[2], "little")]
        for found in _POCL_LIBRARY.finditer(binary)
    }
    if kernels <= libraries.keys():
        # PoCL flushes by setting the processor's mode at the launch, which shows in no code.
        flushes = "-cl-denorms-are-zero" in source.options
        return flushes, [_sections(libraries[kernel]) for kernel in sorted(kernels)]
    return _PTX_NOISE.sub(b"", binary).split() if b".entry" in binary and b"\0" not in binary[:-1] else binary


def _sections(image: bytes) -> dict[str, bytes]:
    sections = ELFFile(io.BytesIO(image)).iter_sections()
    return {section.name: section.data() for section in sections if section.name.startswith(_CODE_AND_CONSTANTS)}
