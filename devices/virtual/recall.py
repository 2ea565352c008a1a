"""What a launch did, kept in a folder so that the same launch in another process need not be simulated again.

A launch here depends on nothing but its code, its arguments and the bytes that it reads. Addresses differ between
processes, so buffers go by their numbers, and a launch that stores an address is not kept. Nor is one that prints,
has a finding or a warning, or reaches a buffer through a pointer.
"""

import contextlib
import hashlib
import os
import pickle
import shutil
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kernelbite.core.files import draft_of, write_whole
from kernelbite.devices.virtual import memory, streams
from kernelbite.devices.virtual.memory import Allocation

_WORD = struct.Struct("Q")
_SMALL = 1 << 16
"""A buffer of up to this many bytes is held in the entry itself."""
_MOST_BYTES = 1 << 30
_LEAST_SECONDS = 0.02
_GAIN = 3
"""A launch is worth keeping if it takes this many times as long as reading its buffers does."""
_NEAR = 1 << 26
_CHUNK = 1 << 16

Uses = list[tuple[Allocation, str, streams.Use]]


@dataclass(frozen=True)
class Ran:
    uses: Uses
    filled: set[int]
    """The addresses of the buffers of which it wrote every byte."""
    quietly: bool
    """It printed nothing, and left no note."""


@dataclass(frozen=True)
class _Entry:
    before: dict[int, bytes]
    """By its number, a digest of each large buffer on which the result depends."""
    after: dict[int, tuple[bytes | str, bytes]]
    """The content or the name of its file, and which bytes have been written."""
    uses: list[tuple[int, str, streams.Use]]
    seconds: float


class Recall:
    def __init__(self, folder: Path, charge: Callable[[float], object]) -> None:
        """`charge` gets the seconds that each recalled launch once took, so that a time limit means what it did."""
        self._folder, self._charge = folder, charge
        self._quick: dict[object, float] = {}
        """The forms whose last launch was not worth keeping, and how long one would have to take for that."""

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        global current
        before, current = current, self
        try:
            yield
        finally:
            current = before

    def launch(self, form: object, arguments: bytes, variables: Sequence[Allocation], run: Callable[[], Ran]) -> Uses:
        """`form` is all else that decides what `run` does."""
        began = time.thread_time()
        if form in self._quick:
            uses = run().uses
            if time.thread_time() - began > self._quick[form]:
                del self._quick[form]
            return uses
        buffers, placed = _numbered(arguments, variables)
        sizes = [(one.size, one.size <= _SMALL and _state(one)) for one in buffers]
        name = hashlib.sha256(repr((form, placed, sizes)).encode()).hexdigest()
        states = _States(buffers)
        if (recalled := self._recalled(name, buffers, states)) is not None:
            return recalled
        before = {number: states[number] for number, one in enumerate(buffers) if one.size > _SMALL}
        read, started = time.thread_time(), time.monotonic()
        ran = run()
        if time.thread_time() - read < (worth := max(_LEAST_SECONDS, _GAIN * (read - began))):
            self._quick[form] = worth
        elif ran.quietly:
            with contextlib.suppress(OSError):  # that costs time, and no result
                self._keep(name, buffers, variables, before, ran, time.monotonic() - started)
        return ran.uses

    def _recalled(self, name: str, buffers: list[Allocation], states: "_States") -> Uses | None:
        for path in self._folder.glob(f"{name}/[!.]*"):
            entry: _Entry = pickle.loads(path.read_bytes())
            if any(states[number] != state for number, state in entry.before.items()):
                continue
            try:  # a file that is mapped outlasts its deletion
                contents = {number: self._content(content) for number, (content, _) in entry.after.items()}
            except FileNotFoundError:
                continue
            for number, (_, written) in entry.after.items():
                buffers[number].bytes()[:] = contents[number]
                memory.set_written(buffers[number], written)
            self._charge(entry.seconds)
            return [(buffers[number], label, use) for number, label, use in entry.uses]
        return None

    def _content(self, content: bytes | str) -> NDArray[np.uint8]:
        if isinstance(content, bytes):
            return np.frombuffer(content, np.uint8)
        os.utime(self._folder / content)
        return np.memmap(self._folder / content, np.uint8, "r")

    def _keep(
        self,
        name: str,
        buffers: list[Allocation],
        variables: Sequence[Allocation],
        before: dict[int, bytes],
        ran: Ran,
        seconds: float,
    ) -> None:
        if any(allocation not in buffers for allocation, _, _ in ran.uses):
            return
        uses = [(buffers.index(allocation), label, use) for allocation, label, use in ran.uses]
        read = {number for number, _, use in uses if use.way != "writes"}
        written = {number for number, _, use in uses if use.way != "reads"}
        replaced = {number for number in written - read if buffers[number].ptr in ran.filled}
        # The uses leave out our own variables.
        changed = {number: one for number, one in enumerate(buffers) if number in written or one in variables}
        if any(_holds_an_address(buffers[number], buffers) for number in written):
            return
        (self._folder / name).mkdir(parents=True, exist_ok=True)
        if not self._make_room(sum(one.size for one in changed.values())):
            return
        after = {number: (self._stored(one), memory.written_bits(one)) for number, one in changed.items()}
        before = {number: state for number, state in before.items() if number not in replaced}
        path = self._folder / name / hashlib.sha256(repr(before).encode()).hexdigest()
        write_whole(path, pickle.dumps(_Entry(before, after, uses, seconds)))

    def _stored(self, buffer: Allocation) -> bytes | str:
        if buffer.size <= _SMALL:
            return buffer.bytes().tobytes()
        path = self._folder / f"{hashlib.sha256(buffer.bytes().data).hexdigest()}.bytes"
        if not path.exists():
            with draft_of(path) as draft:
                draft.write_bytes(buffer.bytes().data)
        return path.name

    def _make_room(self, nbytes: int) -> bool:
        """What was used longest ago goes first."""
        files = sorted(((path.stat(), path) for path in self._folder.glob("*.bytes")), key=lambda one: one[0].st_mtime)
        held = sum(status.st_size for status, _ in files)
        room = min(_MOST_BYTES, (held + shutil.disk_usage(self._folder).free) // 4) - nbytes
        for status, path in files:
            if held > room >= 0:
                path.unlink(missing_ok=True)
                held -= status.st_size
        return room >= 0


current: Recall | None = None


class _States(dict[int, bytes]):
    """A buffer is read only if it is asked for."""

    def __init__(self, buffers: list[Allocation]) -> None:
        self._buffers = buffers

    def __missing__(self, number: int) -> bytes:
        return self.setdefault(number, _state(self._buffers[number]))


def _state(buffer: Allocation) -> bytes:
    digest = hashlib.sha256(buffer.bytes().data)
    digest.update(memory.written_bits(buffer))
    return digest.digest()


def _numbered(arguments: bytes, variables: Sequence[Allocation]) -> tuple[list[Allocation], list[object]]:
    """The launch's buffers, and its arguments with a buffer's number and an offset in place of each address."""
    buffers, whole = list(variables), len(arguments) // _WORD.size * _WORD.size
    placed: list[object] = [arguments[whole:]]
    for (word,) in _WORD.iter_unpack(arguments[:whole]):
        if (found := memory.find(word)) is not None and found not in buffers:
            buffers.append(found)
        placed.append(word if found is None else (buffers.index(found), word - found.ptr))
    return buffers, placed


def _holds_an_address(buffer: Allocation, buffers: list[Allocation]) -> bool:
    low = min(one.ptr for one in buffers if one.size) - _NEAR
    span = max(one.ptr + one.size for one in buffers) + _NEAR - low
    words = buffer.bytes()[: buffer.size // _WORD.size * _WORD.size].view(np.uint64)
    chunks = (words[start : start + _CHUNK] for start in range(0, words.size, _CHUNK))
    return any((chunk - np.uint64(low)).min() <= span for chunk in chunks)
