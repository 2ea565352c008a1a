"""What the two languages bring with them: macros, headers, and the built-in functions that matter to mutation."""

import functools
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from kernelbite.gpu_impl._devices.source import Language, Source

BARRIER = re.compile(r"barrier|(work|sub)_group_barrier|__syncthreads|__syncwarp|sync")
GROUP_CALL = re.compile(
    rf"{BARRIER.pattern}|__syncthreads_\w+|(work|sub)_group_\w+|async_work_group_\w+|wait_group_events"
)
"""Calls that a whole group must make together. A compiler for CPUs splits the kernel at each."""
WARP_CALL = re.compile(r"__(shfl|ballot|any|all|match|reduce)\w*|__activemask|shfl(_up|_down|_xor)?|ballot")
ATOMIC = re.compile(r"atom(ic)?_\w+|atomic[A-Z]\w+")
POSITION = re.compile(
    r"get_(global|local|group|num|sub_group|work|enqueued)_\w+|threadIdx|blockIdx|blockDim|gridDim|thread_rank"
)
PLUMBING = re.compile(
    rf"{POSITION.pattern}|{BARRIER.pattern}|\w*mem_fence|printf|assert|__assert\w*|nanf?|__builtin_nanf?"
)
"""Calls whose arguments are no part of what a kernel computes."""

_TOOLKIT = re.compile(
    r"(cuda|cupy|cub|thrust|cooperative_groups|crt)/.*|(cuda|curand|device|vector|math|sm)_\w+\.h(pp)?"
    r"|(cuda|cuComplex|cooperative_groups|mma|math|float|limits|assert|std\w+)\.h"
)


def is_toolkit_header(name: str, *, found: bool) -> bool:
    """Whether a CUDA include is left to the compiler, and parsed from our own declarations."""
    return not found or bool(_TOOLKIT.fullmatch(name))


def configures_toolkit(macro: str) -> bool:
    return macro.startswith(("_", "CUDA", "CUPY", "CUB_", "CCCL", "THRUST", "NDEBUG"))


def clang_headers() -> Path:
    spec = find_spec("clang")
    assert spec and spec.origin
    return Path(spec.origin).parent / "native" / "resource" / "include"


def standard(options: Sequence[str], language: Language) -> str:
    """The version of the language that the options ask for: `1.2`, `17`."""
    pattern, default = (r"-cl-std=CL(\d\.\d)", "1.2") if language == "opencl" else (r"-std[= ]c\+\+(\d\d)", "17")
    return str([default, *re.findall(pattern, " ".join(options))][-1])


def compiler_macros(source: Source, predefined: Mapping[str, str]) -> dict[str, str]:
    """The device's macros, over those of a typical one."""
    version = standard(source.options, source.language)
    if source.language == "cuda":
        typical = dict.fromkeys(["__CUDACC__", "__CUDACC_RTC__", "__LP64__"], "1")
        typical |= {"__CUDA_ARCH__": "750", "__CUDACC_VER_MAJOR__": "13", "__CUDACC_VER_MINOR__": "0"}
        typical["CUDART_VERSION"] = "13000"
        typical["__cplusplus"] = {"03": "199711L", "11": "201103L", "14": "201402L", "17": "201703L"}.get(
            version, "202002L"
        )
    else:
        typical = {f"CL_VERSION_{number[0]}_{number[1]}": f"{number}0" for number in ("10", "11", "12", "20", "30")}
        typical |= {"__OPENCL_VERSION__": "120", "__OPENCL_C_VERSION__": version.replace(".", "") + "0"}
        typical["__ENDIAN_LITTLE__"] = "1"
        if not any(name.startswith("cl_") for name in predefined):
            typical["cl_khr_fp64"] = "1"
        if "-cl-fast-relaxed-math" in " ".join(source.options):
            typical["__FAST_RELAXED_MATH__"] = "1"
    return typical | dict(predefined)


@functools.cache
def header_macros(language: Language) -> dict[str, str]:
    """Macros of the language's own header, which we leave unexpanded, each with its value in an `#if`."""
    if language == "cuda":
        return dict.fromkeys(["NULL", "assert", "__device__", "__host__", "__global__", "__forceinline__"], "0")
    text = (clang_headers() / "opencl-c-base.h").read_text(encoding="utf-8")
    found = re.findall(r"^#define ([A-Z]\w+)[ \t]+(\S+)", text, re.MULTILINE)
    return {name: value if re.fullmatch(r"(0x[\da-f]+|\d+)[UL]*", value) else "1" for name, value in found}
