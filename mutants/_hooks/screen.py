"""Running a launch under the checker, on copies of its inputs, before a real device sees it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbite.core.errors import DeviceError
from kernelbite.gpu_impl._devices.choice import get_device
from kernelbite.gpu_impl._devices.device import Device, Launch, Memory
from kernelbite.gpu_impl._devices.faults import listening
from kernelbite.gpu_impl._devices.source import Source
from kernelbite.mutants._hooks.instrumented import Words, memories, with_memories
from kernelbite.mutants._sites import state

WORK_LIMIT = 4_000_000
"""Oclgrind takes about a second for 200,000 loop iterations."""

_REMEMBERED = 50_000


class NoChecker(Exception):
    """Why this launch cannot be put to a checker."""


@dataclass(frozen=True)
class Log:
    findings: tuple[str, ...]
    spent: bool


def checker_for(launch: Launch, work: int) -> tuple[Device, Source]:
    """The checker, and the launch's program in its language."""
    source = launch.source
    if source.language == "cuda" and not source.portable:
        raise NoChecker("it must meet a race and bounds checker first, and there is none for CUDA C++")
    if launch.opaque:
        raise NoChecker("it must meet the checker, which cannot be given images, samplers or shared virtual memory")
    if work > WORK_LIMIT:
        raise NoChecker("it must meet the checker, and a test that reaches it is too large for that")
    try:
        checker = get_device("oclgrind")
    except DeviceError as error:
        raise NoChecker(f"it must meet a checker, and {error}") from None
    if source.language == "cuda":
        defines = tuple(option for option in source.options if option.startswith("-D"))
        source = Source("opencl", source.text, defines, portable=True)
    return checker, source


class Screen:
    def __init__(self) -> None:
        self._logs: dict[tuple[object, bytes], Log] = {}

    def log(self, checker: Device, device: Device, launch: Launch, name: object, run: Callable[[Launch], Words]) -> Log:
        """What the checker says when `run` does the launch. Tests repeat launches, so it is kept under `name`."""
        contents = {memory: device.download(memory) for memory in memories(launch)}
        inputs = hashlib.sha256(repr((launch.kernel, launch.threads, launch.group, launch.offset)).encode())
        for argument in launch.args:
            value = contents[argument] if isinstance(argument, Memory) else argument
            inputs.update(hashlib.sha256(_raw(value)).digest())
        key = (name, inputs.digest())
        if key not in self._logs:
            if len(self._logs) > _REMEMBERED:
                self._logs.clear()
            copies = {memory: checker.upload(content) for memory, content in contents.items()}
            with listening() as findings:
                words = run(with_memories(launch, copies))
            self._logs[key] = Log(tuple(findings), bool(words[state.SPENT]))
        return self._logs[key]


def _raw(argument: Any) -> bytes:
    if isinstance(argument, bytes):
        return argument
    if isinstance(argument, np.generic | np.ndarray):
        return argument.tobytes()
    return repr(getattr(argument, "size", None)).encode()  # local memory, or a null pointer
