"""Telling the project's own Python code from the libraries that it uses."""

import functools
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from types import FrameType, ModuleType

from kernelbite.mutants.engine.installed import is_installed, real_path
from kernelbite.mutants.engine.messages import Scope

_OURS = Path(__file__).resolve().parent
# They keep caches, start compilers and search folders for their own ends, which no test's result rests on.
_TOOLS = (
    *("importlib", "_frozen_importlib", "_frozen_importlib_external", "linecache", "_pytest", "hypothesis"),
    *("pyopencl", "pytools", "cupy.cuda", "cupy._environment", "cuda", "triton", "numba", "matplotlib.font_manager"),
    *("kernelbite.mutants", "kernelbite.devices", "kernelbite.core.cache", "kernelbite.core.cache_size"),
    *("torch._dynamo", "torch._functorch", "torch._inductor"),
    "kernelbite.gpu_impl.sources",
)
_ON_THE_TESTS_BEHALF = ("_pytest.cacheprovider", "kernelbite.devices.virtual.standin", "importlib.resources")


class Ownership:
    def __init__(self, scope: Scope) -> None:
        self._included = scope.include
        self._packages: set[Path] = set()
        self._owned: dict[tuple[str, str], bool] = {}

    def adopt(self, test_files: Iterable[Path]) -> None:
        """An installed package whose tests are run is the project too."""
        for file in set(test_files):
            tops = [folder for folder in file.resolve().parents if (folder / "__init__.py").is_file()]
            self._packages.add(tops[-1] if tops else file.resolve())
        self._owned.clear()

    def owns(self, name: str) -> bool:
        """Is the module of this name the project's?"""
        return self._owns(getattr(sys.modules.get(name), "__dict__", {}))

    def modules(self) -> dict[str, ModuleType]:
        loaded = list(sys.modules.items())
        return {name: module for name, module in loaded if isinstance(module, ModuleType) and self._owns(vars(module))}

    def is_behind(self, frame: FrameType | None, *, directly: bool = False) -> bool:
        """The project asked for what `frame` is doing; with `directly`, through no library but Python's own."""
        while frame is not None:
            name = _name_of(frame)
            if self._owns(frame.f_globals):
                return True
            if _is_tool(name) or (directly and name.partition(".")[0] not in sys.stdlib_module_names):
                return False
            frame = frame.f_back
        return False

    def _owns(self, namespace: dict[str, object]) -> bool:
        name, file = namespace.get("__name__"), namespace.get("__file__")
        if not (isinstance(name, str) and isinstance(file, str)):
            return False
        if (name, file) not in self._owned:
            self._owned[name, file] = False  # looking at the disk is itself watched
            self._owned[name, file] = self._is_projects(name, real_path(file))
        return self._owned[name, file]

    def _is_projects(self, name: str, path: str) -> bool:
        if _lies_under(path, self._packages) and not _is_harness(name):
            return True
        if name.partition(".")[0] in ("kernelbite", "pytest_kernelbite", "sitecustomize") or _lies_under(path, [_OURS]):
            return False
        return not is_installed(path) or _lies_under(path, self._included)


def is_for_a_tool(frame: FrameType | None) -> bool:
    """The nearest code outside Python's own library is a tool's, other than pytest, whose settings do matter."""
    while frame is not None and (name := _name_of(frame)).partition(".")[0] in sys.stdlib_module_names:
        if name == "linecache":
            return True
        if "importlib" in name:
            return False
        frame = frame.f_back
    return frame is not None and _is_tool(name) and not name.startswith("_pytest")


def _name_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _lies_under(path: str, tops: Iterable[Path]) -> bool:
    return any(f"{path}{os.sep}".startswith(str(top).removesuffix(os.sep) + os.sep) for top in tops)


@functools.cache
def _is_tool(name: str) -> bool:
    return any(name == tool or name.startswith(f"{tool}.") for tool in _TOOLS) and not name.startswith(
        _ON_THE_TESTS_BEHALF
    )


def _is_harness(name: str) -> bool:
    return name.startswith("kernelbite.") and not name.startswith("kernelbite.conformance.suite")
