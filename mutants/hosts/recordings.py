"""Each test's launches in the clean run, kept so that a mutant can meet them without the test.

If it leaves every buffer as the original did, the test would see no difference, and would pass as it did then.
And a launch that is steered as one of those was goes where that one went, whatever its other data.
"""

import dataclasses
import functools
import hashlib
import numbers
import pickle
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kernelbite.core.files import write_whole
from kernelbite.devices.device import Device, Launch, Memory
from kernelbite.devices.faults import is_listening
from kernelbite.devices.registry import compiler_of
from kernelbite.devices.source import Source
from kernelbite.mutants.hosts._contents import LEAST_CHANGE, Contents, has_untyped_buffers, largest_change
from kernelbite.mutants.hosts._snapshots import Snapshots
from kernelbite.mutants.languages.program import Program

if TYPE_CHECKING:
    from kernelbite.devices.virtual.recall import Recall

_BYTES_OF_A_TEST = 64 << 20
_BYTES_OF_A_WORKER = 512 << 20
"""Of inputs, and as many again of outputs."""
_BYTES_LEFT_FREE = 1 << 30
_LEFT_OUT = Source("opencl", "")
_CONTEXTS: dict[str, Device] = {}
"""By name, the first OpenCL device that a test has launched on. Another context would build each program again."""


class _State(NamedTuple):
    """Of a buffer."""

    digest: str
    never_written: int


@dataclass(frozen=True)
class Recorded:
    """Two are equal if their launches do the same. Most are only compared, so the details are read when asked for."""

    spec: str
    program: str
    """The file that holds its source."""
    kernel: str
    details: bytes
    heard: bool = dataclasses.field(compare=False)
    """The test listens for what a checker or a guard band finds."""

    @property
    def source(self) -> Source:
        return _source_in(self.program)

    @property
    def device(self) -> Device:
        known = _CONTEXTS.get(self.spec) if self.source.language == "opencl" else None
        return known or compiler_of(self.source, self.spec)

    @property
    def launch(self) -> Launch:
        """Its buffers have no handles."""
        return self._details[0]

    @property
    def before(self) -> dict[Memory, _State]:
        return self._details[1]

    @property
    def after(self) -> dict[Memory, _State]:
        return self._details[2]

    @functools.cached_property
    def _details(self) -> tuple[Launch, dict[Memory, _State], dict[Memory, _State]]:
        launch, before, after = pickle.loads(self.details)
        return dataclasses.replace(launch, source=self.source), before, after


class Recordings:
    """They lie in the run's folder, for all its workers. Tests often share their inputs, which are then held once."""

    def __init__(self, folder: Path) -> None:
        self._recall: Recall | None = None
        self._folder = folder
        self._stored: Counter[str] = Counter()
        self.begin()

    def begin(self) -> None:
        self._launches: list[Recorded] = []
        self._contents: dict[str, dict[str, NDArray[np.uint8]]] = {"inputs": {}, "outputs": {}}
        self._bytes = 0

    def add(self, device: Device, launch: Launch, shots: Snapshots, never_written: dict[Memory, int]) -> None:
        """`never_written` is from before the launch. A buffer that was written in part cannot be made again."""
        self._bytes += sum(memory.nbytes for memory in launch.memories)
        whole = all(memory.nbytes and count in (0, memory.nbytes) for memory, count in never_written.items())
        if not whole or self._bytes > _BYTES_OF_A_TEST or device.may_overlap(launch.memories):
            return
        if device.language == "opencl":
            _CONTEXTS.setdefault(device.spec, device)
        blanks = {memory: Memory(None, memory.nbytes) for memory in launch.memories}
        before, after = {}, {}
        for memory, blank in blanks.items():
            before[blank] = _State(digest := _digest(shots.before[memory]), never_written[memory])
            self._contents["inputs"][digest] = shots.before[memory]
            if shots.has_changed(memory):
                self._contents["outputs"][digest := _digest(shots.after[memory])] = shots.after[memory]
            after[blank] = _State(digest, device.never_written(memory))
        if not (program := self._folder / f"{launch.source.digest}.source").exists():
            write_whole(program, pickle.dumps(launch.source))
        details = pickle.dumps((dataclasses.replace(launch.on_copies(blanks), source=_LEFT_OUT), before, after))
        self._launches.append(Recorded(device.spec, str(program), launch.kernel, details, is_listening()))

    def discard(self) -> None:
        """The test at hand has a launch that would go otherwise in a replay, and so gets no recording."""
        self._launches.clear()

    def note_steering(self, device: Device, program: Program, launch: Launch) -> None:
        """Before the launch."""
        if path := self._path_of_steering(device, program, launch):
            path.touch()

    def knows_steering(self, device: Device, program: Program, launch: Launch) -> bool:
        path = self._path_of_steering(device, program, launch)
        return path is not None and path.exists()

    def _path_of_steering(self, device: Device, program: Program, launch: Launch) -> Path | None:
        if (steering := program.steering()) is None:
            return None
        parts: list[object] = [launch.source.digest, launch.threads, launch.views]
        for place, argument in enumerate(launch.args):
            if isinstance(argument, Memory):
                content = _digest(device.download(argument)) if place in steering else ""
                parts.append((launch.memories.index(argument), argument.nbytes, content))
            else:
                parts.append(argument if isinstance(argument, numbers.Number) else getattr(argument, "shape", None))
        return self._folder / f"{hashlib.sha256(repr(parts).encode()).hexdigest()}.steering"

    def keep(self, test: str, launches: int) -> None:
        """Only if those since `begin` are all `launches` of the test. Otherwise an earlier recording goes too."""
        path = self._path(test)
        path.unlink(missing_ok=True)
        if launches and launches == len(self._launches) and self._has_room():
            for kind in [kind for kind in self._contents if self._stored[kind] < _BYTES_OF_A_WORKER]:
                for digest, content in self._contents[kind].items():
                    if not (file := self._file(digest)).exists():
                        write_whole(file, content.tobytes())
                        self._stored[kind] += content.nbytes
            write_whole(path, pickle.dumps(self._launches))
        self.begin()

    def _has_room(self) -> bool:
        """They only save time, and must not be what fills a disk."""
        return self._stored["inputs"] < _BYTES_OF_A_WORKER and shutil.disk_usage(self._folder).free > _BYTES_LEFT_FREE

    def recalling(
        self, device: Device, launch: Launch, charge: Callable[[float], object]
    ) -> AbstractContextManager[None]:
        """Within it, the simulator does no launch of a compiled program twice in a run, whichever process asks."""
        if not (launch.source.is_compiled and device.kind == "checker"):
            return nullcontext()
        from kernelbite.devices.virtual.recall import Recall

        self._recall = self._recall or Recall(self._folder / "recalled", charge)
        return self._recall.active()

    def of(self, test: str) -> list[Recorded]:
        path = self._path(test)
        return pickle.loads(path.read_bytes()) if path.exists() else []

    def remade(self, recorded: Recorded) -> Launch:
        """The launch on new buffers, which hold what the test's did."""
        device, copies = recorded.device, {}
        for blank, state in recorded.before.items():
            content = np.fromfile(self._file(state.digest), np.uint8)
            copies[blank] = device.allocate(blank.nbytes)
            (device.restore if state.never_written else device.write)(copies[blank], content)
        return recorded.launch.on_copies(copies)

    def change(self, recorded: Recorded, program: Program, others: Contents) -> float | None:
        """How far `others` are from what the original left; None if that takes a launch with no mutant to tell."""
        files = {blank: self._file(recorded.after[blank].digest) for blank in others}
        if has_untyped_buffers(program, recorded.launch) or not all(file.exists() for file in files.values()):
            return None
        sound = {blank: np.fromfile(file, np.uint8) for blank, file in files.items()}
        change = largest_change(program, recorded.launch, sound, others)
        return None if change == LEAST_CHANGE else change  # our forms may give another NaN than the original

    def _file(self, digest: str) -> Path:
        return self._folder / f"{digest}.buffer"

    def _path(self, test: str) -> Path:
        return self._folder / f"{hashlib.sha256(test.encode()).hexdigest()}.launches"


def differences(recorded: Recorded, done: Launch) -> Contents:
    """What the remade launch `done` has left in each of the recorded buffers that is not as the original left it."""
    device, found = recorded.device, {}
    for (blank, then), memory in zip(recorded.after.items(), done.memories, strict=True):
        if _State(_digest(content := device.download(memory)), device.never_written(memory)) != then:
            found[blank] = content
    return found


@functools.cache
def _source_in(file: str) -> Source:
    source: Source = pickle.loads(Path(file).read_bytes())
    return source


def _digest(content: NDArray[np.uint8]) -> str:
    return hashlib.sha256(content.data).hexdigest()
