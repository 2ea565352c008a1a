"""One compile of one CUDA source. Its description travels in the device code, and so reaches every launch."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

HOOK = "KERNELBITE_NVCC_HOOK"
"""`module:function`. The wrapper calls it with each `Compile`, for the texts to compile in place of some files."""
SETTINGS = "settings.json"
OVERLAY, WRITES = "kernelbite_overlay.so", "kernelbite_writes.so"
"""Built from overlay.cpp and writes.cpp, beside the toolkit's real nvcc."""
MARKER = "kb_compile"
"""The variable that marker.h adds."""

_MARKED = re.compile(rf"{MARKER}\w*\[\d+\] = \{{([\d, ]+)\}}")


@dataclass(frozen=True)
class Compile:
    source: Path
    flags: tuple[str, ...]
    """The build's own, less those for the inputs, the outputs, the architecture and the linker."""
    folder: Path
    """Where it ran."""
    nvcc: Path
    """The real compiler."""
    architecture: int
    hooked: bool = True
    """False if the hook's texts did not compile, and the files were taken as they are."""

    def marking(self) -> list[str]:
        """The flags that put this description in the device code. In hexadecimal, nothing in it needs quoting."""
        described = json.dumps(vars(self), default=str).encode().hex()
        return [f"-DKERNELBITE_COMPILE=x{described}", "-include", str(Path(__file__).with_name("marker.h"))]


def preloading(library: Path) -> dict[str, str]:
    """The environment for that. LD_PRELOAD cannot hold a path with a space, and AddressSanitizer wants to be first."""
    ours = {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    if re.search(r"\s", str(library)):  # only then, since a test may set that variable anew
        ours |= {"LD_PRELOAD": library.name, "LD_LIBRARY_PATH": str(library.parent)}
    return {name: ":".join(filter(None, [value, os.environ.get(name)])) for name, value in ours.items()}


def take_paths(listed: Path) -> set[str]:
    """Those that writes.cpp has added to that file, which is then emptied."""
    names = set(os.fsdecode(listed.read_bytes()).split("\0")[:-1]) if listed.exists() else set()
    listed.unlink(missing_ok=True)
    return names


def compile_of(ptx: str) -> Compile | None:
    if not (found := _MARKED.search(ptx)):
        return None
    facts = json.loads(bytes.fromhex(bytes(map(int, found[1].split(","))).strip(b"x\0").decode()))
    paths = {name: Path(facts[name]) for name in ("source", "folder", "nvcc")}
    return Compile(**facts | paths | {"flags": tuple(facts["flags"])})
