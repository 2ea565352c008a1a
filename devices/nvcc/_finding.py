"""The real nvcc, and the folders that it works from."""

import importlib.util
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from kernelbite.core.errors import DeviceError, InputError

VARIABLE = "KERNELBITE_NVCC"

_OLDEST = 12
_INSTALL = 'pip install "kernelbite[nvcc]"'


@dataclass(frozen=True)
class Installation:
    """Toolkits, Debian's packages, conda's and the wheels each have their own layout, so nvcc is asked."""

    nvcc: Path
    """The program itself, behind any script."""
    major: int
    settings: dict[str, str]
    """The variables of its profile."""

    def folders(self, *names: str) -> list[Path]:
        """Those in the flags that these variables hold."""
        words = [word for name in names for word in shlex.split(self.settings.get(name, ""))]
        paths = [Path(re.sub("^-[IL]", "", word)) for word in words if word != "-isystem"]
        return [path.resolve() for path in paths if path.is_dir() and path.name != "stubs"]

    def wheels(self, part: str) -> list[Path]:
        """Where NVIDIA's wheels for this version of CUDA have their `include` or `lib`."""
        spec = importlib.util.find_spec("nvidia")
        tops = [Path(top, f"cu{self.major}", part) for top in (spec and spec.submodule_search_locations) or ()]
        return [top for top in tops if top.is_dir()]


def find_nvcc() -> Path:
    """The one that is named, else the user's own, else the extra's."""
    if named := os.environ.get(VARIABLE):
        found = _of_the_wheel() if named == "extra" else shutil.which(named)
        if not found:
            raise InputError(f"{VARIABLE}={named} names no program" + f": {_INSTALL}" * (named == "extra"))
        return Path(found).absolute()
    homes = [f"{home}/bin/nvcc" for name in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(name))]
    for name in (os.environ.get("CUDACXX"), *homes, "nvcc", "/usr/local/cuda/bin/nvcc", _of_the_wheel()):
        if name and (found := shutil.which(name)):
            return Path(found).absolute()
    raise DeviceError(f"there is no nvcc: {_INSTALL}, or name yours in {VARIABLE}")


def installation(nvcc: Path) -> Installation:
    command = [str(nvcc), "--dryrun", "-E", "-x", "cu", os.devnull]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    settings = dict(re.findall(r"(?m)^#\$ (\w+)=(.*)", done.stderr))
    version = re.search(r"-D__CUDACC_VER_MAJOR__=(\d+)", done.stderr)
    if done.returncode or not version or "_HERE_" not in settings:
        said = [line for line in done.stderr.splitlines() if not line.startswith("#$")] or ["it is not NVIDIA's nvcc"]
        raise DeviceError(f"{nvcc} cannot be used: {said[0]}" + "; nvcc needs g++" * (not shutil.which("g++")))
    if int(version[1]) < _OLDEST:
        advice = f"{_INSTALL}, and set {VARIABLE}=extra"
        raise DeviceError(f"{nvcc} is of CUDA {version[1]}, and {_OLDEST} is the oldest that will do: {advice}")
    return Installation(Path(settings["_HERE_"], "nvcc").resolve(), int(version[1]), settings)


def _of_the_wheel() -> str | None:
    wheel = next(iter(metadata.distributions(name="nvidia-cuda-nvcc")), None)
    return shutil.which(str(wheel.locate_file("nvidia/cu13/bin/nvcc"))) if wheel else None
