"""Looking after PoCL's own cache. It has no checksums, and a damaged entry crashes the process that loads it."""

import atexit
import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from kernelbite.gpu_impl._devices import cache

_SECTION = "pocl-files"
_LOADED = (".so", ".bc")


def look_after(folder: Path) -> None:
    """Drop each program with a file that has changed since a process last ended, and note the files when this does."""
    stored = cache.fetch(_SECTION, str(folder))
    known: dict[str, str] = json.loads(stored) if stored else {}
    if stored is None and cache.exists(_SECTION, str(folder)):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(exist_ok=True)
    for name, stamp in list(known.items()):
        if (now := _stamp(f"{folder}/{name}")) != stamp:
            del known[name]
            if now:
                shutil.rmtree(folder.joinpath(*Path(name).parts[:2]), ignore_errors=True)
    atexit.register(_note, folder, known, os.getpid())


def _note(folder: Path, known: dict[str, str], owner: int) -> None:
    if os.getpid() == owner and folder.exists():
        now = {name: known.get(name) or _stamp(f"{folder}/{name}") for name in _files(folder)}
        cache.store(_SECTION, str(folder), json.dumps(now).encode())


def _files(folder: Path) -> Iterator[str]:
    """A program's are under XX/DIGEST/. Those above are being written."""
    for place, _, names in os.walk(folder):
        inside = place[len(str(folder)) + 1 :]
        yield from (f"{inside}/{name}" for name in names if "/" in inside and name.endswith(_LOADED))


def _stamp(path: str) -> str:
    with contextlib.suppress(OSError):
        status = os.stat(path)  # noqa: PTH116  (there are thousands)
        return f"{status.st_size} {int(status.st_mtime)}"
    return ""
