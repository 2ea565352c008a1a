"""The disk cache. An entry appears in one step and carries a checksum, so processes share it without locks."""

import atexit
import errno
import functools
import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from kernelbite.core._files import is_full, write_whole

_CHECKSUM_BYTES = 32


def cache_folder(section: str) -> Path:
    """The folder for one kind of entry, under `KERNELBITE_CACHE` or the user's cache folder."""
    return _writable(Path(os.environ.get("KERNELBITE_CACHE") or platformdirs.user_cache_dir("kernelbite")) / section)


def fetch(section: str, key: str) -> bytes | None:
    """The stored bytes, or None if there are none or they are damaged."""
    try:
        stored = _entry(section, key).read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def exists(section: str, key: str) -> bool:
    """Whole or damaged."""
    return _entry(section, key).exists()


def store(section: str, key: str, content: bytes) -> None:
    """Keep `content`. A failure costs time and no result, so it is said once and the work goes on."""
    path = _entry(section, key)
    try:
        write_whole(path, hashlib.sha256(content).digest() + content)
    except OSError as error:
        _say_once(f"cannot write to the cache in {path.parent} ({error.strerror}); results are not kept")


def cached(section: str, key: str, make: Callable[[], bytes]) -> bytes:
    content = fetch(section, key)
    if content is None:
        content = make()
        store(section, key, content)
    return content


def _entry(section: str, key: str) -> Path:
    return cache_folder(section) / hashlib.sha256(key.encode()).hexdigest()


@functools.cache
def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        if is_full(folder):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    except OSError as error:
        _say_once(f"cannot use the cache in {folder.parent} ({error.strerror}); using a temporary one")
        folder = Path(tempfile.mkdtemp(prefix="kernelbite-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@functools.cache
def _say_once(message: str) -> None:
    print(f"kernelbite: {message}", file=sys.stderr)
