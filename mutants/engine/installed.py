"""Telling installed packages from the project's own files. A run asks this of every module, so it works on strings."""

import functools
import os
import site
import sysconfig

_FOLDERS = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
)


def is_installed(path: str | os.PathLike[str]) -> bool:
    return f"{os.fspath(path)}{os.sep}".startswith(_FOLDERS)


def real_path(name: str) -> str:
    """As `os.path.realpath`. The folders of installed packages stay where they are, and are resolved only once."""
    folder, _, last = name.rpartition(os.sep)
    if is_installed(folder) and last.strip(".") and not os.path.islink(name):  # noqa: PTH114
        return f"{_real_folder(folder)}{os.sep}{last}"
    return os.path.realpath(name)


_real_folder = functools.cache(os.path.realpath)
