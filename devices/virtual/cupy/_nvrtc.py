"""CuPy's compilations go to our NVRTC and our cache. Its own cache of cubins is neither read nor written."""

import importlib
import inspect
import itertools
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import FrameType, ModuleType
from typing import Any

from kernelbite.core.errors import CompileError, DeviceError
from kernelbite.devices.cuda import nvrtc, toolkit
from kernelbite.devices.nvcc import device_code
from kernelbite.devices.source import Source
from kernelbite.devices.virtual._build import ARCHITECTURE, is_fusing
from kernelbite.devices.virtual.api.calls import Calls
from kernelbite.devices.virtual.cupy import _capsules as capsules
from kernelbite.devices.virtual.cupy._driver import with_checked_arguments
from kernelbite.devices.virtual.cupy._image import Image
from kernelbite.devices.virtual.host_headers import with_device_headers
from kernelbite.devices.virtual.refusal import refusal

CALLS = Calls()

_COMPILATION_FAILED = 6
_LINES = {"-lineinfo", "--generate-line-info", "-G", "--device-debug"}
_OF_NVCC = re.compile(r"-O\d|-g|--?expt-.*|--extended-lambda|-Xcompiler.*|--compiler-options.*|-ccbin.*|-gencode.*")
_PASSED_THROUGH = re.compile(r"kernelbite\.(devices|mutants)\b|cupy\.(cuda|_core|_util)\b|cupyx\.(profiler|jit)\b")


@dataclass
class _Program:
    text: str
    file: str = ""
    templates: list[str] = field(default_factory=list)
    symbols: dict[str, str] = field(default_factory=dict)
    log: str = ""
    image: bytes = b""


_programs: dict[int, _Program] = {}
_handles = itertools.count(1)


def install(module: ModuleType) -> None:
    CALLS.replace_in(module)
    capsules.replace(module, vars(module))

    def describe(error: RuntimeError, status: int) -> None:
        vars(error)["status"] = status
        RuntimeError.__init__(error, f"NVRTC_ERROR_COMPILATION ({status})")

    module.NVRTCError.__init__ = describe


def install_compiler(compiler: Any) -> None:
    compiler.function = with_checked_arguments(compiler.function)
    compiler._use_pch = False
    compiler._preprocess = lambda *args: ""  # only for the key of its cache
    compiler._get_cudadevrt_path = lambda: "libcudadevrt.a"
    compiler._jitify_prep = lambda source, options, path: ((*options, "--device-as-default-execution-space"), (), ())
    compiler.compile_using_nvcc = _as_nvcc
    through_cache = compiler._compile_with_cache_cuda
    signature = inspect.signature(through_cache)

    def past_cache(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return through_cache(**signature.bind(*args, **kwargs).arguments | {"cache_in_memory": True})

    compiler._compile_with_cache_cuda = past_cache


def install_environment(environment: Any) -> None:
    """The headers are those that go with our NVRTC, whichever release of CUDA this CuPy was built for."""
    headers = toolkit.include_folders()[0]
    environment._cuda_path = str(headers.parent)
    environment._preload_library = lambda library: None
    if hasattr(environment, "_get_include_dir_from_conda_or_wheel"):  # CuPy 13
        environment._get_include_dir_from_conda_or_wheel = lambda major, minor: [str(headers)]
        return
    pathfinder: Any = importlib.import_module("cuda.pathfinder")
    find = pathfinder.find_nvidia_header_directory
    pathfinder.find_nvidia_header_directory = lambda library: str(headers) if library == "cudart" else find(library)


@CALLS.add
def getVersion() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", nvrtc.version())))


CALLS.constant("getSupportedArchs", (80,))
CALLS.update(
    destroyProgram=lambda prog, forget=_programs.pop: forget(prog),
    addNameExpression=lambda prog, name: _programs[prog].templates.append(name),
    getLoweredName=lambda prog, name: _programs[prog].symbols[name],
    getProgramLog=lambda prog: _programs[prog].log,
    **dict.fromkeys(("getCUBIN", "getPTX"), lambda prog: _programs[prog].image),
)


@CALLS.add
def createProgram(src: str, name: str, headers: Sequence[bytes], include_names: Sequence[bytes]) -> int:
    if headers:
        raise refusal("headers that are given to NVRTC as strings")
    handle = next(_handles)
    _programs[handle] = _Program(src, name)
    return handle


@CALLS.add
def compileProgram(prog: int, options: Sequence[str]) -> None:
    program = _programs[prog]
    if "-dlto" in options:
        raise refusal("link-time optimisation (-dlto)")
    if not _compile(program, options, like="Jitify" if "-DCUPY_USE_JITIFY" in options else ""):
        raise sys.modules["cupy_backends.cuda.libs.nvrtc"].NVRTCError(_COMPILATION_FAILED)


def _as_nvcc(
    source: str,
    options: Sequence[str] = (),
    arch: object = None,
    filename: str = nvrtc.FILE,
    code_type: str = "cubin",
    separate_compilation: bool = False,
    log_stream: Any = None,
) -> bytes:
    program = _Program(source)
    if _has_nvcc() and not separate_compilation:
        ours = {f"-I{folder}" for folder in toolkit.include_folders()}  # it wants those of its own release
        given = [option for option in options if option not in ours and not option.startswith("-gencode")]
        compiled = _compile(program, given, with_nvcc=True)
    else:
        compiled = _compile(program, [option for option in options if not _OF_NVCC.fullmatch(option)], like="nvcc")
    if not compiled:
        raise sys.modules["cupy.cuda.compiler"].CompileException(program.log, source, filename, options, "nvcc")
    if log_stream is not None:
        log_stream.write(program.log)
    return program.image


def _has_nvcc() -> bool:
    try:
        return bool(device_code.usable_nvcc())
    except DeviceError:
        return False


def _compile(program: _Program, options: Sequence[str], *, like: str = "", with_nvcc: bool = False) -> bool:
    """`like` names a compiler that has the host's headers, if NVRTC is to stand in for one."""
    options = [option for option in options if not option.startswith(("-arch=", "--gpu-architecture="))]
    options += ["-lineinfo"] * _LINES.isdisjoint(options)
    text = with_device_headers(program.text) if like else program.text
    compiler = device_code.compile_ptx if with_nvcc else nvrtc.compile_cubin
    try:
        cubin = compiler(Source("cuda", text, tuple(options), tuple(program.templates)), ARCHITECTURE)
    except CompileError as error:
        program.log = str(error).replace(nvrtc.FILE, program.file or nvrtc.FILE)
        if like and (
            lack := re.search(r"cannot open source file .*|unrecognized option .*|A .* JIT mode", program.log)
        ):
            raise refusal(f"{like}, and NVRTC says: {lack[0]}") from None
        return False
    program.symbols = cubin.symbols
    program.log = re.sub(r"(?m)^(ptxas info|\s+\d+ bytes stack frame).*\n?", "", cubin.log)
    image = Image(cubin.ptx, program.text, cubin.log, is_fusing(options), _called_by_cupy(), options, cubin.symbols)
    program.image = bytes(image)
    return True


def _called_by_cupy() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and _PASSED_THROUGH.match(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in ("cupy", "cupyx")
