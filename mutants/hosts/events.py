"""Python's audit events, through one hook for the whole process.

A hook is called for every event, and even `id` raises one. A plain function costs a quarter of what a method does.
"""

import sys
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

Listener = Callable[[FrameType | None, str, tuple[Any, ...]], None]
"""It gets the frame that has raised the event, the event's name and its arguments."""

_LISTENERS: dict[str, list[Listener]] = {}


def listen(events: Iterable[str], listener: Listener) -> None:
    if not _LISTENERS:
        sys.addaudithook(_hook)
    for event in events:
        _LISTENERS.setdefault(event, []).append(listener)


def _hook(event: str, args: tuple[Any, ...]) -> None:
    if event in _LISTENERS:
        for listener in _LISTENERS[event]:
            listener(sys._getframe().f_back, event, args)
