"""Keeping the cache under `KERNELBITE_CACHE_SIZE`. A process that used it trims it on ending, oldest use first.

An entry is read in one step, so it can go at any time. PoCL comes back to its files, and a run to its ledger, so
those go only while no other process uses the cache. Each one that does holds a shared lock.
"""

import atexit
import contextlib
import functools
import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kernelbite.core.cache_files import DEEP_SECTIONS, RECORDS, is_entry, is_ours, looks_ours
from kernelbite.core.errors import InputError

if sys.platform != "win32":
    import fcntl

VARIABLE = "KERNELBITE_CACHE_SIZE"
_DEFAULT = "2GB"
_SIZE = re.compile(r"(\d{1,18}(?:\.\d*)?) *(?:([kmgt])(i?))?b?", re.IGNORECASE | re.ASCII)
_TRIMMED_TO = 0.9
_LOCK, _LAST_TRIM = ".lock", ".last-trim"
_OF_FOLDERS = ("pocl/", "builds/", "toolkits/")
_FREE_SECONDS = 0.02
_WORK_PER_TRIM = 50
"""A cache that takes longer than `_FREE_SECONDS` to measure is left alone for this many times as much work."""


class _Item(NamedTuple):
    """A file, or the folder of a build, a toolkit or one of PoCL's programs."""

    used: float
    size: int
    name: str


def limit() -> int:
    """In bytes."""
    text = os.environ.get(VARIABLE) or _DEFAULT
    if not (found := _SIZE.fullmatch(text.strip())):
        raise InputError(f"{VARIABLE} must be a size, such as 500MB or 2GiB, not {text!r}")
    number, prefix, binary = found.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


def use(section: Path) -> None:
    """Call it before anything in that folder of the cache is read or written."""
    root = section.parent.absolute()
    (root / RECORDS).mkdir(exist_ok=True)
    _join(root)
    (root / RECORDS / section.name).touch()


@functools.cache
def _join(root: Path) -> None:
    most, held = limit(), _open_lock(root)
    _lock(held, alone=False)
    atexit.register(_leave, root, most, held, os.getpid(), time.monotonic())


def _leave(root: Path, most: int, held: int, owner: int, joined: float) -> None:
    if os.getpid() != owner:
        return
    with contextlib.suppress(OSError):  # the cache may be deleted at any time
        # Opened anew, since a forked child that is still running shares the first.
        os.close(held)
        held = _open_lock(root)
        try:
            _trim_if_due(root, most, time.monotonic() - joined, alone=_lock(held, alone=True))
        finally:
            os.close(held)


def _open_lock(root: Path) -> int:
    return os.open(root / RECORDS / _LOCK, os.O_RDWR | os.O_CREAT, 0o666)


def _lock(file: int, *, alone: bool) -> bool:
    """A shared lock waits for a trim to end. Where there are no locks, nobody counts as alone."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
            return True
    return False


def _trim_if_due(root: Path, most: int, worked: float, *, alone: bool) -> None:
    record = root / RECORDS / _LAST_TRIM
    try:
        last_most, rest, finished = json.loads(record.read_bytes())
        rest -= worked
        due = rest <= 0 or most != last_most or (alone and not finished)
    except (OSError, ValueError, TypeError):
        due = True
    if due:
        began = time.thread_time()
        items = sorted(_items(root))
        seconds = time.thread_time() - began
        rest = _WORK_PER_TRIM * seconds if seconds > _FREE_SECONDS else 0
        finished = _trim(root, items, most, alone=alone)
    record.write_text(json.dumps([most, rest, finished]))


def _trim(root: Path, items: list[_Item], most: int, *, alone: bool) -> bool:
    """False if something must wait for the other processes."""
    size, finished = sum(item.size for item in items), True
    goal = most * _TRIMMED_TO if size > most else most
    for item in items:
        if size <= goal:
            break
        size -= item.size
        if not (alone or is_entry(item.name)):
            finished = False
        elif is_ours(item.name, path := root / item.name):
            with contextlib.suppress(OSError):
                shutil.rmtree(path) if item.name.startswith(_OF_FOLDERS) and path.is_dir() else path.unlink()
                if item.name.count("/") > 1:
                    path.parent.rmdir()  # if that was its last
    return finished


def _items(root: Path) -> Iterator[_Item]:
    for section in (root / RECORDS).iterdir():
        if not section.name.startswith("."):
            yield from _items_in(root, section.name, 2 if section.name in DEEP_SECTIONS else 0)


def _items_in(root: Path, folder: str, depth: int) -> Iterator[_Item]:
    with contextlib.suppress(OSError), os.scandir(root / folder) as listing:
        for found in listing:
            if looks_ours(name := f"{folder}/{found.name}"):
                with contextlib.suppress(OSError):  # another process has just deleted it
                    yield _Item(*_measure(found), name)
            elif depth and found.is_dir(follow_symlinks=False):
                yield from _items_in(root, name, depth - 1)


def _measure(found: os.DirEntry[str]) -> tuple[float, int]:
    """When it was last used, and the room that it takes. PoCL touches a file of a program at each build."""
    status = found.stat(follow_symlinks=False)
    used, size = status.st_mtime, max(status.st_size, 512 * getattr(status, "st_blocks", 0))
    if found.is_dir(follow_symlinks=False):
        with os.scandir(found.path) as listing:
            for inner_used, inner_size in map(_measure, listing):
                used, size = max(used, inner_used), size + inner_size
    return used, size
