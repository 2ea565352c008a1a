"""The toolkit that a build finds: the real one's files, but for the wrapper as nvcc and the stand-in as libcudart.

It is a folder of links in the cache, made once for each nvcc, Python and kind of GPU.
"""

import contextlib
import hashlib
import json
import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from kernelbite.core import cache
from kernelbite.core.errors import DeviceError, InputError
from kernelbite.core.files import locked, write_whole
from kernelbite.devices.nvcc._finding import VARIABLE, Installation, find_nvcc, installation
from kernelbite.devices.nvcc.compiles import OVERLAY, SETTINGS, WRITES
from kernelbite.devices.registry import get_device
from kernelbite.devices.virtual.host_code import shared_library

_HERE = Path(__file__).resolve().parent
_SIMULATED_ARCHITECTURE = 80
_OF_A_SYSTEM = (Path("/usr/include"), *Path("/usr/lib").glob("*-linux-gnu"))
"""Where Debian puts the toolkit, among all else."""
_TOOLS = ("__nvcc_device_query", "bin2c", "crt", "cudafe++", "cuobjdump", "fatbinary", "nvdisasm", "nvlink", "ptxas")
_PROFILE = """\
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
LD_LIBRARY_PATH += $(TOP)/lib:
PATH += $(CICC_PATH):$(TOP)/bin:{path}:
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
{system}
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib"
"""


@dataclass(frozen=True)
class Toolkit:
    home: Path
    nvcc: Path
    """The one that was found."""
    architecture: int
    simulated: bool

    @property
    def environment(self) -> dict[str, str]:
        """What leads a build here, however it looks for nvcc."""
        homes = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDAToolkit_ROOT", "CUDA_BIN_PATH")
        searched = {"PATH": "bin", "CPATH": "include", "LIBRARY_PATH": "lib", "COMPILER_PATH": "linker"}
        found = {name: [str(self.home / folder), os.environ.get(name)] for name, folder in searched.items()}
        return {
            VARIABLE: str(self.nvcc),
            **dict.fromkeys(("CCACHE_DISABLE", "SCCACHE_RECACHE"), "1"),  # they cannot see all that the wrapper does
            **dict.fromkeys(homes, str(self.home)),
            **dict.fromkeys(("CUDACXX", "NVCC"), str(self.home / "bin" / "nvcc")),
            **{name: os.pathsep.join(filter(None, folders)) for name, folders in found.items()},
        }

    def make(self) -> "Toolkit":
        with locked(self.home):
            if not (self.home / SETTINGS).exists():
                shutil.rmtree(self.home, ignore_errors=True)
                self._fill(installation(self.nvcc))
            os.utime(self.home)
        return self

    def _fill(self, real: Installation) -> None:
        from kernelbite.devices.cudart.library import build_stand_in

        home = self.home
        for name in ("bin", "include", "lib", "linker", "nvvm", "real"):
            (home / name).mkdir(parents=True)
        self._add_programs(real)
        for folder in (*real.folders("INCLUDES"), *real.wheels("include")):
            _link_all(folder, home / "include")
        for folder in (*real.folders("LIBRARIES"), *real.wheels("lib")):
            _link_all(folder, home / "lib", "libcu*" if folder in _OF_A_SYSTEM else "*")
        if not (home / "include" / "cuda_runtime.h").exists():
            _link_all(_OF_A_SYSTEM[0], home / "include", "cuda*.h")
        if self.simulated:
            _link_all(_HERE / "include", home / "include")
        for library in sorted(home.glob("lib/*.so.*")):  # a wheel has no name for the linker
            _link(library, home / "lib" / f"{library.name.partition('.')[0]}.so")
        (home / "lib64").symlink_to("lib")
        build_stand_in(home, simulated=self.simulated)
        settings = {"architecture": self.architecture, "simulated": self.simulated}
        write_whole(home / SETTINGS, json.dumps(settings).encode())

    def _add_programs(self, real: Installation) -> None:
        home, programs = self.home, real.nvcc.parent
        # nvcc reads the profile beside the name by which it is called. So it tells CMake that its toolkit is this one.
        (home / "real" / "nvcc").symlink_to(real.nvcc)
        system = 'SYSTEM_INCLUDES += "-isystem" "$(TOP)/include/cccl" $(_SPACE_)' * ("SYSTEM_INCLUDES" in real.settings)
        (home / "real" / "nvcc.profile").write_text(_PROFILE.format(path=programs, system=system))
        for name, source in ((OVERLAY, "overlay.cpp"), (WRITES, "writes.cpp")):
            (home / "real" / name).write_bytes(
                shared_library((_HERE / source).read_text(), ["-Wl,--as-needed", "-ldl"])
            )
        (home / "nvvm" / "bin").symlink_to(Path(real.settings.get("CICC_PATH", programs)).resolve())
        (home / "nvvm" / "libdevice").symlink_to(Path(real.settings["NVVMIR_LIBRARY_DIR"]).resolve())
        # With -E, none of the hooks is started that a test's Python child gets.
        start = f"import sys; sys.path.append({str(Path(__file__).parents[3])!r}); "
        start += f"from kernelbite.devices.nvcc.wrapper import main; main({str(home)!r})"
        _script(home / "bin" / "nvcc", [sys.executable, "-E", "-P", "-c", start])
        if self.simulated:
            _script(home / "bin" / "__nvcc_device_query", ["printf", str(self.architecture)], passes_on=False)
        # A Makefile may name /usr/local/cuda/lib64, which would come before any folder in the environment.
        if linker := shutil.which("ld"):
            _script(
                home / "linker" / "ld", [linker, f"-L{home}/lib", *["-rpath", f"{home}/lib"] * (not self.simulated)]
            )
        for name in _TOOLS:
            if (programs / name).exists():
                _link(programs / name, home / "bin" / name)


def toolkit_for(device: str) -> Toolkit:
    """Where it is, or will be once `make` has been called."""
    simulated = device == "cuda-sim"
    if not (simulated or re.fullmatch(r"cuda(:\d+)?", device)):
        raise InputError(f"programs that nvcc builds run on cuda or cuda-sim, and not on {device}")
    if sys.platform != "linux":
        raise DeviceError(f"programs that nvcc builds are run only on Linux, and this is {sys.platform}")
    architecture = _SIMULATED_ARCHITECTURE if simulated else int(vars(get_device(device))["architecture"][3:])
    nvcc = find_nvcc()
    ours = [
        *_HERE.glob("include/*"),
        *_HERE.glob("[ow]*.cpp"),
        _HERE / "toolkit.py",
        *_HERE.parent.glob("cudart/library.*"),
    ]
    # Its folder changes when a wheel with more headers is installed.
    dates = [path.stat().st_mtime_ns for path in (nvcc, *_wheels_headers())]
    python = sys.prefix, os.path.realpath(sys.executable)  # `python` and `python3` are one
    facts = (str(nvcc.resolve()), dates, python, sys.version, str(_HERE), architecture, simulated)
    digest = hashlib.sha256(repr(facts).encode() + b"".join(path.read_bytes() for path in sorted(ours)))
    return Toolkit(cache.cache_folder("toolkits").absolute() / digest.hexdigest()[:20], nvcc, architecture, simulated)


def environment(device: str) -> dict[str, str]:
    return toolkit_for(device).make().environment


def _wheels_headers() -> list[Path]:
    return [
        folder for entry in sys.path if entry.endswith("-packages") for folder in Path(entry).glob("nvidia/cu*/include")
    ]


def _link_all(folder: Path, into: Path, pattern: str = "*") -> None:
    for path in sorted(folder.glob(pattern)):
        _link(path, into / path.name)


def _link(target: Path, link: Path) -> None:
    """The first to take a name keeps it."""
    with contextlib.suppress(FileExistsError):
        link.symlink_to(target)


def _script(path: Path, command: list[str], *, passes_on: bool = True) -> None:
    arguments = ' "$@"' * passes_on
    write_whole(path, os.fsencode(f"#!/bin/sh\nexec {shlex.join(command)}{arguments}\n"), mode=0o755)
