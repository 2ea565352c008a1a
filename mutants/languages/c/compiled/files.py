"""Which files of a build are the user's to mutate."""

import re
from pathlib import Path

from kernelbite.devices.cuda import toolkit

_LIBRARY = re.compile(r"(cub|thrust|cuda/std|cutlass|cute|Eigen|glm|torch|ATen|c10|pybind11|gtest|gmock|catch2)/.*")
_INSTALLED = re.compile(r"/(site|dist)-packages/|^/usr/(local/)?include/|/include/python3[.\d]+/")


def is_library(header: str, found: Path) -> bool:
    """Is it another project's, even if it has been copied into this one? `header` is as the include spells it."""
    is_theirs = _LIBRARY.fullmatch(header) or _INSTALLED.search(str(found)) or toolkit.is_header(found)
    return bool(is_theirs) and not header.startswith("/")


def is_inline(path: Path) -> bool:
    """Has torch's `load_inline` written it, from a string?"""
    return path.name == "cuda.cu" and (path.parent / "main.cpp").exists() and (path.parent / "build.ninja").exists()
