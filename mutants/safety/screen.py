"""Running a launch under the checker, on copies of its inputs, before a real device sees it."""

import hashlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernelbite.core.errors import DeviceError
from kernelbite.devices.device import Device, Launch, Memory
from kernelbite.devices.faults import CannotRun, listening
from kernelbite.devices.registry import checkers_for
from kernelbite.devices.source import Source
from kernelbite.mutants.languages import state
from kernelbite.mutants.languages.state import Words

_REMEMBERED = 50_000


class NoChecker(Exception):
    """Why this launch cannot be put to a checker."""


@dataclass(frozen=True)
class Log:
    findings: tuple[str, ...]
    spent: bool


def checker_for(launch: Launch, work: int) -> tuple[Device, Source]:
    """The checker, and the launch's program in its language."""
    if launch.opaque:
        raise NoChecker("it must meet a checker, which cannot be given images, textures or memory that is not copied")
    reasons = []
    for family in checkers_for(launch.source):
        try:
            found = family.checker(launch.source)
        except DeviceError as error:
            reasons.append(str(error))
            continue
        if work <= family.work_limit:
            return found
        reasons.append("a test that reaches it is too large for that")
    raise NoChecker(f"it must meet a checker, and {reasons[0] if reasons else 'its language has none'}")


class Screen:
    def __init__(self) -> None:
        self._logs: dict[tuple[object, bytes], Log] = {}

    def log(
        self, checker: Device, device: Device, launch: Launch, name: object, run: Callable[[Launch], Words | None]
    ) -> Log:
        """What the checker says when `run` does the launch. Tests repeat launches, so it is kept under `name`.

        `run` gives the state that the kernel leaves, if it has loop budgets.
        """
        contents = {memory: device.download(memory) for memory in launch.memories}
        shape = launch.kernel, launch.threads, launch.group, launch.offset, launch.shared_bytes, launch.views
        inputs = hashlib.sha256(repr(shape).encode())
        # One buffer that is passed twice can race where two with the same bytes cannot.
        prints = {
            memory: b"%d " % at + hashlib.sha256(contents[memory].data).digest() for at, memory in enumerate(contents)
        }
        for argument in (*launch.args, *(memory for _, memory in launch.variables)):
            inputs.update(hashlib.sha256(prints[argument] if isinstance(argument, Memory) else _raw(argument)).digest())
        key = (name, inputs.digest())
        if key not in self._logs:
            if len(self._logs) > _REMEMBERED:
                self._logs.clear()
            copies = {memory: checker.upload(content) for memory, content in contents.items()}
            try:
                # A checker's warning is none of the test's, which may turn warnings into errors.
                with listening() as findings, warnings.catch_warnings(action="ignore"):
                    words = run(launch.on_copies(copies))
            except CannotRun as error:
                raise NoChecker(f"it must meet a checker, and {error}") from None
            self._logs[key] = Log(tuple(findings), words is not None and bool(words[state.SPENT]))
        return self._logs[key]


def _raw(argument: Any) -> bytes:
    if isinstance(argument, bytes):
        return argument
    if isinstance(argument, np.generic | np.ndarray):
        return argument.tobytes()
    if isinstance(argument, int | float | complex):
        return repr(argument).encode()
    return repr(getattr(argument, "size", None)).encode()  # local memory, or a null pointer
