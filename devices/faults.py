"""What a checker or a guard band finds, and who gets to hear of it."""

import contextlib
from collections.abc import Callable, Iterator

from kernelbite.core.errors import KernelbiteError

_listeners: list[list[str]] = []
on_doubt: list[Callable[[str], None]] = []
"""Each hears of what a checker only warns of, whatever becomes of the warning."""


class KernelFault(KernelbiteError):
    """A race, an access out of bounds, or a barrier that not all threads reach."""

    exit_status = 1


class DeviceLost(KernelFault):
    """A kernel has left its process with no use of the device."""


class CannotRun(KernelbiteError):
    """A checker lacks something that the kernel uses."""


def report_fault(finding: str) -> None:
    """Hand `finding` to the test that listens for it; with none listening, raise it."""
    if not _listeners:
        raise KernelFault(finding)
    _listeners[-1].append(finding)


@contextlib.contextmanager
def listening() -> Iterator[list[str]]:
    """Collect findings in place of raising them. The caller asserts on the list."""
    findings: list[str] = []
    _listeners.append(findings)
    try:
        yield findings
    finally:
        _listeners.pop()


def findings_heard() -> int:
    """By the test that listens, so far."""
    return len(_listeners[-1]) if _listeners else 0


def is_listening() -> bool:
    return bool(_listeners)
