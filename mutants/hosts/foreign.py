"""Noticing kernels that cannot be hooked, so that a score never seems to cover them."""

import functools
import importlib.machinery
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernelbite.core.imports import when_imported
from kernelbite.devices.nvcc.compiles import MARKER

# The module, the class in it if any, the function, and what to call its kernels.
_MAKERS = (
    ("triton.runtime.jit", "JITFunction", "run", "Triton"),
    ("triton.runtime.interpreter", "InterpretedFunction", "run", "Triton's interpreter (unset TRITON_INTERPRET)"),
    ("torch.utils.cpp_extension", "", "load_inline", "torch's load_inline"),
    ("torch.utils.cpp_extension", "", "load", "torch's cpp_extension.load"),
    ("numba.cuda", "", "jit", "numba.cuda"),
    ("pycuda.compiler", "SourceModule", "__init__", "PyCUDA"),
    ("cupyx.jit", "", "rawkernel", "cupyx.jit"),
)
_FRAMEWORKS = ("torch", "torchvision", "torchaudio", "triton", "cupy", "cupyx", "cupy_backends", "jaxlib", "nvidia")
_LEFT_ALONE = {*_FRAMEWORKS, *sys.stdlib_module_names, "numpy", "scipy", "pandas", "pyopencl"}
_DEVICE_SECTIONS = (".nv_fatbin", ".hip_fatbin")

_named: set[str] = set()
_explained: dict[str, str | None] = {}


def report(kernel: str) -> None:
    """A hooked library has launched a kernel that cannot be mutated."""
    _named.add(kernel)


def reported() -> frozenset[str]:
    return frozenset(_named)


def explain(maker: str, words: str | None) -> None:
    """What to call a maker of which a host knows more. None if the host has hooked it."""
    _explained[maker] = words


class Foreign:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._made: dict[str, set[str]] = {}

    def install(self) -> None:
        for module, owner, function, maker in _MAKERS:
            when_imported(module, functools.partial(self._watch, module, owner, function, maker))

    def observations(self) -> set[str]:
        """A line for each kernel or library seen so far."""
        makers = ((_explained.get(maker, maker), names) for maker, names in self._made.items())
        made = {f"{maker}: {name}" if name else maker for maker, names in makers if maker for name in names}
        made |= _named
        return made | {f"compiled ahead of time: {path.name}" for path in self._libraries() if _has_device_code(path)}

    def _watch(self, module: str, owner: str, function: str, maker: str) -> None:
        holder = getattr(sys.modules[module], owner, None) if owner else sys.modules[module]
        original: Callable[..., Any] | None = getattr(holder, function, None)
        if original is None:  # another version of the library
            return

        @functools.wraps(original)
        def watched(*args: Any, **kwargs: Any) -> Any:
            first = args[0] if args else kwargs.get("name")
            name = first if function.startswith("load") else getattr(first, "__name__", "")
            self._made.setdefault(maker, set()).add(str(name))
            return original(*args, **kwargs)

        setattr(holder, function, watched)

    def _libraries(self) -> set[Path]:
        """Extension modules other than the frameworks' own, and whatever else was loaded from the project."""
        paths = {
            Path(file)
            for name, module in list(sys.modules.items())
            if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
            and file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES))
            and name.partition(".")[0] not in _LEFT_ALONE
        }
        maps = Path("/proc/self/maps")
        mapped = {line.split(maxsplit=5)[-1] for line in maps.read_text().splitlines()} if maps.exists() else set()
        own = (Path(name) for name in mapped if ".so" in name and "-packages/" not in name)
        return paths | {path for path in own if path.is_relative_to(self._root)}


@functools.cache
def _has_device_code(library: Path) -> bool:
    """Other than what our nvcc has built, which is hooked."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with library.open("rb") as file:
            elf = ELFFile(file)
            names = elf.get_section(elf.get_shstrndx()).data().split(b"\0")
            sections = [elf.get_section_by_name(name) for name in _DEVICE_SECTIONS if name.encode() in names]
            return any(MARKER.encode() not in section.data() for section in sections)
    except (OSError, ELFError):  # not a Linux library
        return False
