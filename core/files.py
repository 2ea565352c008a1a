"""Writing a file whole or not at all, and whether there is room to."""

import contextlib
import mmap
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from kernelbite.core.errors import InputError

_ROOM_BYTES = 16 << 20


@contextlib.contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A file that replaces `path` in one step when the block ends well, so that nobody ever meets half of it."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.{uuid.uuid4().hex[:8]}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[Path]:
    """`draft_of` a file that the user named, and whose failure is theirs to mend."""
    try:
        with draft_of(path.resolve()) as draft:
            yield draft
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror or error}") from None


@contextlib.contextmanager
def locked(folder: Path, when_waiting: Callable[[], object] = lambda: None) -> Iterator[None]:
    """One process at a time has the folder, which need not exist. However that process ends, the lock is free."""
    import fcntl

    with folder.with_name(f".{folder.name}.lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            when_waiting()
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_machine_code_with(path: Path, signs: Iterable[bytes]) -> bool:
    """Is it a program, an object or a library, with one of these anywhere in it?"""
    with path.open("rb") as file:
        if file.read(4) not in (b"\x7fELF", b"!<ar"):
            return False
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return any(content.find(sign) >= 0 for sign in signs)


def is_full(folder: Path | str) -> bool:
    """So nearly that a compiler may fail there."""
    return shutil.disk_usage(folder).free < _ROOM_BYTES


def write_whole(path: Path, content: bytes, *, mode: int | None = None) -> None:
    with draft_of(path) as draft:
        draft.write_bytes(content)
        if mode is not None:
            draft.chmod(mode)


def sizes_and_times(files: Iterable[str]) -> dict[str, list[int]]:
    """As JSON would give them back. A file that is gone is left out, which tells of a change too."""
    found = {}
    for file in files:
        with contextlib.suppress(OSError):
            status = Path(file).stat()
            found[file] = [status.st_size, status.st_mtime_ns]
    return found
