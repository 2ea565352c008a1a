"""`torch.utils.cpp_extension` builds with our toolkit. On cuda-sim, torch's CPU build gets what it lacks for that."""

import functools
import hashlib
import inspect
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelbite.core import cache
from kernelbite.core.environment import environment_with
from kernelbite.core.errors import KernelbiteError
from kernelbite.core.files import locked, write_whole
from kernelbite.core.imports import when_imported
from kernelbite.devices.nvcc.compiles import HOOK

_MODULE = "torch.utils.cpp_extension"
_HEADERS = {
    "c10/cuda/impl/cuda_cmake_macros.h": "#define C10_CUDA_BUILD_SHARED_LIBS",
    "cusparse.h": "using cusparseHandle_t = struct Sparse *;\nenum cusparseStatus_t { CUSPARSE_STATUS_SUCCESS };",
    "cusolver_common.h": "enum cusolverStatus_t { CUSOLVER_STATUS_SUCCESS };",
    "cusolverDn.h": "#include <cusolver_common.h>\nusing cusolverDnHandle_t = struct Solver *;",
}
"""torch's headers include these, which its CPU build and the `nvcc` extra lack. Real ones come first."""


@functools.cache
def watch(device: str) -> None:
    """Nothing is built until an extension is."""
    when_imported(_MODULE, lambda: _install(sys.modules[_MODULE], device))


def _install(module: Any, device: str) -> None:
    from kernelbite.devices.nvcc.toolkit import toolkit_for

    if not hasattr(module, "CUDA_HOME"):  # a mock
        return
    toolkit = functools.cache(lambda: toolkit_for(device).make())
    try:
        module.CUDA_HOME = str(toolkit_for(device).home)
    except KernelbiteError:  # it is raised again if an extension needs nvcc
        module.CUDA_HOME = None
    else:
        _make_when_read(module, toolkit)
    module._join_cuda_home = lambda *parts: str(toolkit().home.joinpath(*parts))
    for name in ("load", "load_inline"):
        setattr(module, name, _in_our_cache(getattr(module, name), toolkit))
    if device != "cuda-sim":
        return
    parts = functools.cache(lambda: _torchs_parts(toolkit().home))
    includes, libraries, link_flags = module.include_paths, module.library_paths, module._prepare_ldflags

    def include_paths(device_type: str = "cpu", *rest: Any, **named: Any) -> Any:
        return includes(device_type, *rest, **named) + ([str(parts() / "include")] if device_type == "cuda" else [])

    def library_paths(device_type: str = "cpu", *rest: Any, **named: Any) -> Any:
        return ([str(parts())] if device_type == "cuda" else []) + libraries(device_type, *rest, **named)

    def prepare_ldflags(flags: list[str], with_cuda: bool, *rest: Any, **named: Any) -> Any:
        return ([f"-L{parts()}"] if with_cuda else []) + link_flags(flags, with_cuda, *rest, **named)

    module.include_paths, module.library_paths, module._prepare_ldflags = include_paths, library_paths, prepare_ldflags
    module._get_cuda_arch_flags = lambda cflags=None: []  # the wrapper has its own


def _make_when_read(module: Any, toolkit: Callable[[], Any]) -> None:
    """A project may run the nvcc under `CUDA_HOME` itself, before it asks torch for any build."""
    names, ours = vars(module), module.CUDA_HOME

    def read(_: object) -> Any:
        return str(toolkit().home) if names["CUDA_HOME"] == ours else names["CUDA_HOME"]

    home = property(read, lambda _, value: names.update(CUDA_HOME=value))
    module.__class__ = type("module", (type(module),), {"CUDA_HOME": home})


def _in_our_cache(load: Callable[..., Any], toolkit: Callable[[], Any]) -> Callable[..., Any]:
    """torch has one folder for all extensions of a name, which the user's own runs use too."""

    @functools.wraps(load)
    def load_there(*arguments: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        given = inspect.signature(load).bind(*arguments, **named).arguments
        files = given.get("sources") or []
        files = [files] if isinstance(files, str | Path) else files
        has_cuda = given.get("cuda_sources") or any(str(file).endswith((".cu", ".cuh")) for file in files)
        if not (has_cuda or given.get("with_cuda")):
            return load(*arguments, **named)
        torch, ours = sys.modules["torch"], toolkit()
        asked = {name: value for name, value in given.items() if name not in ("build_directory", "verbose")}
        places = [Path(path).absolute() for path in (*files, *(given.get("extra_include_paths") or ()))]
        key = repr((asked, places, ours.home, torch.__file__, torch.__version__, os.environ.get(HOOK)))
        folder = cache.cache_folder("builds").absolute() / hashlib.sha256(key.encode()).hexdigest()[:20]
        added = ours.environment
        if not shutil.which("ninja"):  # the extra's, in an environment that is not activated
            added["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"
        with locked(folder), environment_with(added):
            folder.mkdir(exist_ok=True)
            os.utime(folder)
            (folder / "lock").unlink(missing_ok=True)  # torch's own, which a killed process leaves for good
            return load(**given | {"build_directory": str(folder)})

    return load_there


def _torchs_parts(home: Path) -> Path:
    """A folder with stand-ins for torch's CUDA libraries, and the headers."""
    from kernelbite.devices.cudart.library import link_as, named_by_its_path
    from kernelbite.devices.virtual.host_code import shared_library

    torch = sys.modules["torch"]
    theirs, text = Path(str(torch.__file__)).parent, Path(__file__).with_name("torch_cuda.cpp").read_text()
    digest = hashlib.sha256(repr((theirs, torch.__version__, text, _HEADERS)).encode()).hexdigest()
    folder = home / f"torch-{digest[:12]}"
    library = folder / "libkernelbite_torch_cuda.so"
    with locked(folder):
        if not library.exists():
            for name, content in _HEADERS.items():
                (header := folder / "include" / name).parent.mkdir(parents=True, exist_ok=True)
                header.write_text(f"#pragma once\n{content}\n")
            for name in ("libc10_cuda.so", "libtorch_cuda.so"):
                link_as(folder / name, library)
            compiled = "bool query() const;" in (theirs / "include/c10/cuda/CUDAStream.h").read_text()
            options = ["-std=c++20", f"-DQUERIES_ARE_COMPILED={int(compiled)}", *named_by_its_path(library)]
            options += [f"-I{top / 'include'}" for top in (theirs, home, folder)]
            options += [f"-L{theirs / 'lib'}", "-lc10", f"-L{home / 'lib'}", "-lcudart"]
            write_whole(library, shared_library(text, options))
    return folder
