"""nvcc, for device code alone. The first of a source's options is the compiler, and the others are one word each."""

import functools
import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kernelbite.core import cache
from kernelbite.core.errors import DeviceError
from kernelbite.core.files import sizes_and_times
from kernelbite.devices.device import compile_error
from kernelbite.devices.source import Source

FILE = "kernel.cu"
ARCHITECTURE = "-arch=compute_"
"""Starts the option that tells for which GPU the project was built."""
CONSTANT = "-DKERNELBITE_CONSTANT_"
"""Before the name of a variable that cannot change. A form keeps its own value of that, which a mutant may be in."""

_SECTION = "device-code"
_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS")
_FILE_HASHES = re.compile(rb"(_GLOBAL__N__|_INTERNAL_)[\da-f]{8}(_\d+_kernel_cu_)[\da-f]{8}")
_FILE_FOLDER = re.compile(rb'(\.file\s+\d+ ")[^"]*/kernelbite-\w+/')


class Surroundings(NamedTuple):
    """What the compiler adds to a build's own options."""

    folders: list[str]
    macros: list[str]


def ptx(source: Source, architecture: int) -> str:
    """With the kernels that `source.templates` names, even if nothing launches them."""
    uses = (f"void *kb_instance_{n}() {{ return (void *)({one}); }}" for n, one in enumerate(source.templates))
    options = [*_for(source.options, architecture), "-ptx", "-lineinfo"]
    made = _run(options, FILE, "\n".join([source.text, *uses, ""]))[0]
    # Both come of the temporary folder, and would make the same code look different.
    return _FILE_FOLDER.sub(rb"\1", _FILE_HASHES.sub(rb"\g<1>00000000\g<2>00000000", made)).decode(errors="replace")


def cubin(source: Source, architecture: int, more: Sequence[str] = ()) -> bytes:
    options = [*_for(source.options, architecture)[:-1], f"-arch=sm_{architecture}", "-cubin", *more]
    return _run(options, "kernel.ptx", ptx(source, architecture))[0]


def preprocessed(source: Source, architecture: int, start: str) -> str:
    """As the compiler of device code gets it, from the word `start` on."""
    return _run([*_for(source.options, architecture), "-E"], FILE, source.text, start)[0].decode(errors="replace")


@functools.cache
def surroundings(options: tuple[str, ...]) -> Surroundings:
    chosen = [option for option in options[1:] if option.startswith((ARCHITECTURE, "-ccbin", "--expt", "--extended"))]
    log = _run([options[0], *chosen, "-E", "-v", "-Xcompiler=-v"], FILE, "", "nothing")[1]
    command = next((line for line in log.splitlines() if line.startswith("#$") and "-D__CUDACC__" in line), "")
    folders = re.search(r"^#include <\.\.\.> search starts here:\n(.*?)^End of", log, re.DOTALL | re.MULTILINE)
    if not (command and folders):
        raise DeviceError(f"{options[0]} does not say where it looks for headers")
    macros = [word for word in shlex.split(command) if word.startswith("-D")]
    return Surroundings([line.strip() for line in folders[1].splitlines()], macros)


def _for(options: Sequence[str], architecture: int) -> list[str]:
    return [*(option for option in options if not option.startswith(ARCHITECTURE)), f"{ARCHITECTURE}{architecture}"]


def _run(command: Sequence[str], name: str, text: str, start: str = "") -> tuple[bytes, str]:
    """The output and the log. They are kept for as long as no file that the compiler has read changes."""
    key = f"{command} {start} {[os.environ.get(name) for name in _VARIABLES]}\n{text}"
    if entry := cache.fetch(_SECTION, key):
        notes, _, made = entry.partition(b"\n")
        log, stamps = json.loads(notes)
        if sizes_and_times(stamps) == stamps:
            return made, log
    with tempfile.TemporaryDirectory(prefix="kernelbite-") as temporary:
        folder = Path(temporary)
        (folder / name).write_text(text, encoding="utf-8")
        words = [*command, "-Xcompiler=-MD,-MF,read", name, "-o", "made"]
        try:
            done = subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
        except OSError as error:
            raise DeviceError(f"cannot run {command[0]}: {error.strerror}") from None
        if done.returncode:
            raise compile_error("nvcc", done.stderr + done.stdout)
        made = (folder / "made").read_bytes()
        listed = (folder / "read").read_text(errors="replace") if name == FILE else ""
    made = made.partition(start.encode())[2] if start else made
    files = [word.replace("\\ ", " ") for word in re.findall(r"(?<!\S)/(?:\\ |\S)+", listed)]
    cache.store(_SECTION, key, json.dumps([done.stderr, sizes_and_times([command[0], *files])]).encode() + b"\n" + made)
    return made, done.stderr
