"""CUDA C++ as nvcc reads it: with the host's standard library, and the options of a project's own build."""

import ast
import platform
import re
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from kernelbite.devices.compiled import compiler, symbols
from kernelbite.devices.compiled.device import CompiledDevice
from kernelbite.devices.device import Device
from kernelbite.devices.source import Source
from kernelbite.mutants.languages.c.compiled.files import is_library
from kernelbite.mutants.languages.c.dialects import _toolkit
from kernelbite.mutants.languages.c.dialects._cuda import Cuda
from kernelbite.mutants.languages.c.dialects._dialect import last_match
from kernelbite.mutants.languages.c.parse.tree import Origin

_OF_C = re.compile(r"/usr/include/(?!c\+\+)|/sysroot/")
_NUMBERS_AND_VIEWS = re.compile(r"/(c10|torch/headeronly)/|/TensorAccessor\.h$|/Eigen/|/glm/|/include/c\+\+/")

_PRELUDE = """\
#define __NV_NO_HOST_COMPILER_CHECK 1
#define __SM_70_RT_HPP__  // its bodies call what only nvcc knows
#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
#include <crt/host_defines.h>
#undef __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
template <class... T> void __nv_tex_surf_handler(const char *, T...);
#include <cuda_runtime.h>"""
_AFTERWORD = """\
#undef __annotate__
#define __annotate__(...) __attribute__((annotate("device")))
#undef __noinline__
#define __noinline__ __device__
#undef assert
void assert(bool);"""
"""An attribute that clang knows counts as part of its declaration."""


class Nvcc(Cuda):
    operators_of = "cuda"
    keeps_definitions = True
    one_kernel = True

    def launch_name(self, instance: str) -> str:
        return symbols.launch_name(instance)

    def for_clang(self, lines: Sequence[str], options: Sequence[str]) -> tuple[list[str], str]:
        """It is parsed as plain C++, in which nvcc's headers are written: no overload depends on `__device__`."""
        added = compiler.surroundings(tuple(options))
        arguments = ["-x", "c++", "-std=gnu++" + last_match(r"-std=c\+\+(\d\d)", options, "17"), "-fhosted"]
        # Only the GPU's target knows the constraints of inline PTX, and the host's headers ask which machine it is.
        arguments += ["-target", "nvptx64-nvidia-cuda", "-U__CUDA_ARCH__", f"-D__{platform.machine()}__", "-D__linux__"]
        arguments += ["-D__unix__", "-D_GNU_SOURCE"]
        # In their order, since a project may undefine what torch has defined.
        passed = [option for option in options if option.startswith(("-I", "-D", "-U"))]
        # The extension's name means nothing to a header, and would give each a precompiled one of its own.
        arguments += [one for one in passed if not one.startswith("-DTORCH_EXTENSION_NAME")]
        given = [option.partition("=")[2] for option in options if option.startswith("-isystem=")]
        return [*arguments, *added.macros, *(f"-isystem{folder}" for folder in (*given, *added.folders))], ""

    def implied_folders(self) -> list[Path]:
        return []

    def headers(self, lines: Sequence[str], folders: Sequence[Path]) -> tuple[list[Path], str]:
        directives = [line for line in lines if line.startswith(("#include", "#define", "#undef"))]
        return [], "\n".join([_PRELUDE, *directives, _AFTERWORD, ""])

    def leaves_to_compiler(self, header: str, found: Path | None) -> bool:
        return found is None or is_library(header, found)

    def loop_macros(self, header: Path) -> list[str]:
        return []

    def origin(self, file: str, scopes: Sequence[str], name: str) -> Origin:
        if _OF_C.search(file) or file.endswith(("/cmath", "/std_abs.h")):
            return ""
        return "library" if _NUMBERS_AND_VIEWS.search(file) else _toolkit.origin(file, scopes, name)

    def read_array(self, device: Device, source: Source, name: str, size: int) -> bytes:
        """The preprocessor is enough, and takes seconds where the compiler would take a minute."""
        text = compiler.preprocessed(source, cast(CompiledDevice, device).architecture, name)
        literals = re.findall(r'"(?:\\.|[^"\\])*"', re.sub(r"(?m)^#.*", "", text))
        return "".join(map(ast.literal_eval, literals)).encode()
