"""Compiling one source to an object. It is kept in the cache for as long as no file that it read has changed."""

import hashlib
import os
import pickle
import re
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelbite.core import cache
from kernelbite.core.environment import environment_with
from kernelbite.devices.nvcc.compiles import OVERLAY, WRITES, Compile, preloading, take_paths

_SECTION = "nvcc"
_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS")
_DEPENDENCY = re.compile(r"(?:\\.|[^\s\\])+")
_INSTALLED = re.compile(r"^/usr/|-packages/|/toolkits/")


@dataclass(frozen=True)
class Object:
    status: int
    log: bytes
    content: bytes = b""
    read: dict[str, object] = field(default_factory=dict)
    """The state of each file that went into it."""
    absent: tuple[str, ...] = ()
    """Where a header was looked for in vain. One that is put there would take the place of another."""


def object_of(compile: Compile, ours: Sequence[str], texts: Mapping[Path, str]) -> Object:
    """`texts` take the place of those files."""
    command = [str(compile.nvcc), *compile.flags, *ours, *compile.marking(), "-x", "cu", "-c", str(compile.source)]
    compiler = os.path.realpath(shutil.which("gcc") or "")
    key = repr((command, compile.folder, sorted(texts.items()), compiler, [os.environ.get(one) for one in _VARIABLES]))
    if stored := cache.fetch(_SECTION, key):
        known: Object = pickle.loads(zlib.decompress(stored))
        states = dict.fromkeys(known.absent) | known.read
        if all(_state(name) == state for name, state in states.items()):
            return known
    made = _compiled(command, texts)
    if not made.status:
        cache.store(_SECTION, key, zlib.compress(pickle.dumps(made), 1))
    return made


def _compiled(command: list[str], texts: Mapping[Path, str]) -> Object:
    with tempfile.TemporaryDirectory(prefix="kernelbite-nvcc-") as name:
        output, rule = Path(name, "unit.o"), Path(name, "unit.d")
        with environment_with(_overlay(texts, Path(name), Path(command[0]))):
            environment = os.environ | preloading(Path(command[0]).with_name(WRITES))
        environment["KERNELBITE_READS"] = f"{name}/reads"
        command = [*command, "-o", str(output), "-MD", "-MF", str(rule), "-MT", "unit"]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        if done.returncode:
            return Object(done.returncode, done.stdout)
        listed = _DEPENDENCY.findall(os.fsdecode(rule.read_bytes()).partition(":")[2])
        files = [re.sub(r"\\(.)", r"\1", word) for word in listed]
        tried = (file for file in take_paths(Path(name, "reads")) if not _INSTALLED.search(file))
        # `_state` tries to open each, so that a build which is watched in the same way learns of it.
        absent = tuple(file for file in tried if not os.path.lexists(file) and _state(file) is None)
        return Object(0, done.stdout, output.read_bytes(), {file: _state(file) for file in files}, absent)


def _overlay(texts: Mapping[Path, str], folder: Path, nvcc: Path) -> dict[str, str]:
    if not texts:
        return {}
    for path, text in texts.items():
        status = path.stat()
        (folder / f"{status.st_dev}-{status.st_ino}").write_text(text, encoding="utf-8", errors="surrogateescape")
    return preloading(nvcc.with_name(OVERLAY)) | {"KERNELBITE_OVERLAY": str(folder)}


def _state(name: str) -> object:
    try:
        if _INSTALLED.search(name):
            status = Path(name).stat()
            return status.st_size, status.st_mtime_ns
        return hashlib.sha256(Path(name).read_bytes()).digest()
    except OSError:
        return None
