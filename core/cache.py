"""The disk cache. An entry appears in one step and carries a checksum, so processes share it without locks."""

import atexit
import contextlib
import errno
import functools
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from kernelbite.core import cache_size
from kernelbite.core.cache_files import is_ours, sealed, unsealed
from kernelbite.core.files import is_full, write_whole

PATCHED = "KERNELBITE_PATCHED"
"""Set in a process with a bug planted in its Python, which neither takes references from the cache nor keeps any."""

_TEMPORARY = "kernelbite-cache-"


def cache_folder(section: str) -> Path:
    """The folder for one kind of entry, under `KERNELBITE_CACHE` or the user's cache folder."""
    return _writable(Path(_root(), section))


def is_cached_file(path: Path | str) -> bool:
    """Is it one of ours, or PoCL's or Hypothesis's on our behalf? A user's file in the cache's folder is not."""
    return any(is_ours(name, Path(path)) for name in _names_in_cache(path))


def fetch(section: str, key: str) -> bytes | None:
    """The stored bytes, or None if there are none or they are damaged."""
    path, content = _entry(section, key), None
    with contextlib.suppress(OSError):
        content = unsealed(path.read_bytes())
        os.utime(path)  # what was used longest ago is deleted first
    return content


def is_damaged(section: str, key: str) -> bool:
    try:
        return unsealed(_entry(section, key).read_bytes()) is None
    except OSError:
        return False


def store(section: str, key: str, content: bytes) -> None:
    """Keep `content`. A failure costs time and no result, so it is said once and the work goes on."""
    path = _entry(section, key)
    try:
        write_whole(path, sealed(content))
    except OSError as error:
        _say_once(f"cannot write to the cache in {path.parent} ({error.strerror}); results are not kept")


def cached(section: str, key: str, make: Callable[[], bytes]) -> bytes:
    content = fetch(section, key)
    if content is None:
        content = make()
        store(section, key, content)
    return content


def _root() -> str:
    return os.environ.get("KERNELBITE_CACHE") or platformdirs.user_cache_dir("kernelbite")


@functools.cache
def _spellings(root: str) -> tuple[str, ...]:
    return tuple({f"{form}/".replace("//", "/") for form in (root, os.path.realpath(root))})


def _names_in_cache(path: Path | str) -> list[str]:
    name, top = map(os.path.abspath, (path, _root()))
    inside = [name.removeprefix(root) for root in _spellings(top) if name.startswith(root)]
    return inside + re.findall(rf"/{_TEMPORARY}\w{{8}}/(.+)", name)


def _entry(section: str, key: str) -> Path:
    return cache_folder(section) / hashlib.sha256(key.encode()).hexdigest()


@functools.cache
def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        if is_full(folder):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        cache_size.use(folder)
    except OSError as error:
        _say_once(f"cannot use the cache in {folder.parent} ({error.strerror}); using a temporary one")
        folder = Path(tempfile.mkdtemp(prefix=_TEMPORARY)) / folder.name
        folder.mkdir()
        atexit.register(shutil.rmtree, folder.parent, ignore_errors=True)
    return folder


@functools.cache
def _say_once(message: str) -> None:
    print(f"kernelbite: {message}", file=sys.stderr)
