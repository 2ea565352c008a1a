"""Building the stand-in for one toolkit. What it exports, and the types of that, are read from the toolkit's files."""

import json
import os
import platform
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clang import cindex
from elftools.elf.elffile import ELFFile

from kernelbite.core.errors import DeviceError
from kernelbite.devices.cudart.declarations import FILE
from kernelbite.devices.virtual.host_code import shared_library

_HERE = Path(__file__).resolve().parent
_JUMPS = {
    "x86_64": "jmp *kb_slots+{offset}(%rip)",
    "aarch64": "adrp x16, kb_slots+{offset}; ldr x16, [x16, :lo12:kb_slots+{offset}]; br x16",
}
_REPLACED = ("cudart", "cudart_static")
_SIMULATED = ("cuda", "cublas", "cublasLt", "cublas_static", "cublasLt_static")
_DOORS = {
    "cudnn": "cudnnCreate",
    "cufft": "cufftCreate cufftPlan1d cufftPlan2d cufftPlan3d cufftPlanMany",
    "curand": "curandCreateGenerator",
    "cusolver": "cusolverDnCreate cusolverSpCreate",
    "cusparse": "cusparseCreate",
    "nccl": "ncclCommInitAll ncclCommInitRank ncclCommInitRankConfig",
}
"""No work can be asked of these libraries before one of these calls, which cuda-sim refuses."""
_STRUCTS = (
    "cudaDeviceProp",
    "cudaFuncAttributes",
    "cudaPointerAttributes",
    "cudaLaunchConfig_st",
    "cudaLaunchAttribute_st",
    "cudaMemcpy3DParms",
)
_ENUMS = ("cudaDevAttr", "cudaLaunchAttribute", "CUBLAS_STATUS_", "CUBLASLT_MAT", "CUBLASLT_EPILOGUE_")


def build_stand_in(home: Path, *, simulated: bool) -> None:
    """In the toolkit's `lib`, where it takes the names of the libraries that it stands for."""
    folder = home / "lib"
    real = next(iter(sorted(folder.glob("libcudart.so.*"))), None)
    if real is None:
        raise DeviceError("the toolkit of this nvcc has no libcudart.so: pip install nvidia-cuda-runtime")
    declared = _declarations(home / "include")
    names = [*_exports(real), "kernelbite_site"]
    if simulated:
        names += [name for name in declared["functions"] if re.match("cu[A-Z]|cublas", name)]
        names += " ".join(_DOORS.values()).split()
    (home / FILE).write_text(json.dumps(declared | {"names": names, "real": str(real), "simulated": simulated}))
    ours = folder / "libkernelbite_cudart.so"
    options = ["-O1", "-ldl", "-Wl,--as-needed,-z,nodelete", *named_by_its_path(ours)]
    ours.write_bytes(shared_library(_source(home, names), options))
    for name in (*_REPLACED, *_SIMULATED * simulated):
        link_as(folder / f"lib{name}.{'a' if name.endswith('_static') else 'so'}", ours)
    for name in _DOORS if simulated else ():
        if (library := folder / f"lib{name}.so").exists():
            link_as(library, ours, library.resolve())


def named_by_its_path(library: Path) -> list[str]:
    """The linker's options for it. A program then finds it with no search.

    That name is also the version of its symbols, so a libcudart that torch has loaded cannot answer for them.
    """
    return ["-Wl,--default-symver", "-Xlinker", f"-soname={library}"]


def link_as(path: Path, *inputs: Path) -> None:
    """A script for the linker, which takes `inputs` where it is told to take `path`."""
    path.unlink(missing_ok=True)
    path.write_bytes(os.fsencode("INPUT({})\n".format(" ".join(f'"{each}"' for each in inputs))))


def _source(home: Path, names: list[str]) -> str:
    start = f"__import__('pkgutil').resolve_name('kernelbite.devices.cudart.program:starter')({str(home)!a})"
    texts = {"PYTHON": sys.executable, "LIBPYTHON": _libpython(), "START": start}
    lines = [f'#define {name} R"text({text})text"' for name, text in texts.items()]
    for index, name in enumerate(names):
        jump = _JUMPS[platform.machine()].format(offset=8 * index)
        lines.append(f'asm(".text; .globl {name}; .type {name}, %function; {name}: {jump}");')
    return "\n".join([*lines, f"#define COUNT {len(names)}", (_HERE / "library.cpp").read_text()])


def _libpython() -> str:
    """Where it is if this Python has one. Else its usual name, since Debian's comes in a package of its own."""
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    folders = (sysconfig.get_config_var("LIBDIR"), f"{sys.base_prefix}/lib")
    return next((str(path) for folder in folders if (path := Path(folder, name)).exists()), name)


def _exports(library: Path) -> list[str]:
    with library.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        return [one.name for one in symbols if one["st_shndx"] != "SHN_UNDEF" and re.match("_*cuda", one.name)]


def _declarations(include: Path) -> dict[str, Any]:
    built_in = Path(cindex.__file__).parent / "native" / "resource" / "include"
    # cuBLAS declares its products of halves only to C++, whose headers for them are long, and not needed here.
    halves = ["-D__CUDA_FP16_H__", "-D__CUDA_BF16_H__", "-D__half=short", "-D__nv_bfloat16=short"]
    options = ["-x", "c++", "-w", f"-I{include}", "-isystem", str(built_in), *halves]
    unit = cindex.Index.create().parse(
        str(_HERE / "library.h"), options, options=cindex.TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
    )
    found: dict[str, Any] = {"functions": {}, "structs": {}, "enums": {}}
    for one in _in_c(unit.cursor):
        if one.kind.name == "FUNCTION_DECL" and one.linkage.name == "EXTERNAL" and one.mangled_name == one.spelling:
            found["functions"][one.spelling] = [_kind(parameter.type) for parameter in one.get_arguments()]
        elif one.kind.name == "STRUCT_DECL" and one.spelling in _STRUCTS and one.is_definition():
            fields = {
                each.spelling: (each.get_field_offsetof() // 8, each.type.get_size()) for each in one.type.get_fields()
            }
            found["structs"][one.spelling] = fields | {"": (0, one.type.get_size())}
        elif one.kind.name == "ENUM_DECL":
            found["enums"] |= {
                each.spelling: each.enum_value for each in one.get_children() if each.spelling.startswith(_ENUMS)
            }
    if errors := [one for one in unit.diagnostics if one.severity > cindex.Diagnostic.Error]:
        raise DeviceError(f"the headers of this nvcc's toolkit cannot be read: {errors[0]}")
    return found


def _in_c(cursor: Any) -> Iterator[Any]:
    for one in cursor.get_children():
        yield from _in_c(one) if one.kind.name == "LINKAGE_SPEC" else [one]


def _kind(given: Any) -> str:
    """As `declarations` knows them."""
    plain = given.get_canonical()
    if "CUstream_st *" in plain.spelling and plain.spelling.count("*") == 1:
        return "stream"
    if plain.kind.name == "RECORD":
        return str(plain.get_size())
    if plain.kind.name == "POINTER" or "ARRAY" in plain.kind.name:
        return "word"
    return {"LONG": "long", "LONGLONG": "long", "UINT": "unsigned"}.get(
        plain.kind.name, "word" if plain.get_size() == 8 else "int"
    )
