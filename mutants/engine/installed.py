"""Telling installed packages from the project's own files. A run asks this of every module, so it works on strings."""

import functools
import os
import site
import sys
import sysconfig
from pathlib import Path


def is_environment(folder: Path) -> bool:
    return any(os.path.lexists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))


_STDLIB = sysconfig.get_path("stdlib")
_BELOW = [
    str(one) for one in map(Path, sys.path) if one.match("lib*/*/site-packages") and is_environment(one.parents[2])
]
"""The packages of environments on which this one is laid, as by `uv run --with`."""
# Debian's sitecustomize is a link into /etc.
_PLACES = *site.getsitepackages(), site.getusersitepackages(), *_BELOW, _STDLIB, f"{_STDLIB}{os.sep}sitecustomize.py"
_FOLDERS = tuple(os.path.realpath(place) + os.sep for place in _PLACES)


def is_installed(path: str | os.PathLike[str]) -> bool:
    return f"{os.fspath(path)}{os.sep}".startswith(_FOLDERS)


def real_path(name: str) -> str:
    """As `os.path.realpath`. The folders of installed packages stay where they are, and are resolved only once."""
    folder, _, last = name.rpartition(os.sep)
    if is_installed(folder) and last.strip(".") and not os.path.islink(name):  # noqa: PTH114
        return f"{_real_folder(folder)}{os.sep}{last}"
    return os.path.realpath(name)


_real_folder = functools.cache(os.path.realpath)
