"""The runtime's streams, events and graphs. Work is done as it is submitted, unless its stream is being captured."""

import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, TypeVar

from kernelbite.devices.virtual import streams
from kernelbite.devices.virtual.api import errors
from kernelbite.devices.virtual.api.calls import Calls

Work = Callable[[streams.Stream], object]
Kind = TypeVar("Kind")

CALLS = Calls()

_LEGACY, _PER_THREAD = 1, 2
_NON_BLOCKING, _UNTIMED = 1, 2


@dataclass
class _Graph:
    work: list[Work] = field(default_factory=list)
    kept: list[object] = field(default_factory=list)
    """Memory that was allocated during the capture. On a GPU, CuPy's pool keeps it after its arrays are gone."""
    spoilt: bool = False


@dataclass(eq=False)
class _Queue:
    stream: streams.Stream
    flags: int = 0
    priority: int = 0


@dataclass
class _Event:
    flags: int
    mark: streams.Event | _Graph | None = None
    seconds: float | None = None


class _OfTheThread(threading.local):
    def __init__(self) -> None:
        self.queue = _Queue(streams.Stream())


_default = _Queue(streams.DEFAULT)
_thread = _OfTheThread()
_objects: dict[int, object] = {}
_captures: dict[_Queue, _Graph] = {}
_handles = itertools.count(0x1000, 0x10)


def submit(handle: int, work: Work) -> None:
    queue = _queue(handle)
    if queue in _captures:
        _captures[queue].work.append(work)
        return
    if queue is _default:
        _spoil([other for other in _captures if not other.flags & _NON_BLOCKING], errors.CAPTURE_IMPLICIT)
    work(queue.stream)


def stream_of(handle: int) -> streams.Stream:
    return _queue(handle).stream


def keep_for_graphs(allocation: object) -> None:
    for graph in _captures.values():
        graph.kept.append(allocation)


def _queue(handle: int) -> _Queue:
    if handle in (0, _LEGACY):
        return _default
    return _thread.queue if handle == _PER_THREAD else _found(handle, _Queue)


def _found(handle: int, kind: type[Kind]) -> Kind:
    found = _objects.get(handle)
    if not isinstance(found, kind):
        raise errors.runtime_error(errors.INVALID_HANDLE)
    return found


def _handle(made: object) -> int:
    handle = next(_handles)
    _objects[handle] = made
    return handle


def _spoil(queues: list[_Queue], status: int) -> None:
    """Waiting for a stream that is being captured is an error, and the end of that capture."""
    if graphs := [_captures[queue] for queue in queues if queue in _captures]:
        for graph in graphs:
            graph.spoilt = True
        raise errors.runtime_error(status)


def _destroy(handle: int, forget: Callable[[int, None], object] = _objects.pop) -> None:
    forget(handle, None)  # bound early, for the time when the interpreter has emptied this module


CALLS.update(dict.fromkeys(("streamDestroy", "eventDestroy", "graphDestroy", "graphExecDestroy"), _destroy))
CALLS.constant("graphUpload")


@CALLS.add
def streamCreateWithPriority(flags: int = 0, priority: int = 0) -> int:
    return _handle(_Queue(streams.Stream(non_blocking=bool(flags & _NON_BLOCKING)), flags, min(max(priority, -5), 0)))


CALLS.update(streamCreate=streamCreateWithPriority, streamCreateWithFlags=streamCreateWithPriority)
CALLS.update(streamGetFlags=lambda stream: _queue(stream).flags)
CALLS.update(streamGetPriority=lambda stream: _queue(stream).priority)


@CALLS.add
def streamSynchronize(stream: int) -> None:
    _spoil([_queue(stream)], errors.NOT_WHILE_CAPTURING)
    submit(stream, lambda stream: stream.synchronize())


@CALLS.add
def streamQuery(stream: int) -> int:
    """Always done. A host that has seen so has as good as waited."""
    streamSynchronize(stream)
    return 0


@CALLS.add
def deviceSynchronize() -> None:
    _spoil(list(_captures), errors.NOT_WHILE_CAPTURING)
    streams.synchronize()


@CALLS.add
def streamAddCallback(stream: int, callback: Callable[[int, int, int], object], arg: int, flags: int = 0) -> None:
    _spoil([_queue(stream)], errors.NOT_WHILE_CAPTURING)
    callback(stream, 0, arg)


@CALLS.add
def launchHostFunc(stream: int, callback: Callable[[Any], object], arg: object) -> None:
    submit(stream, lambda _: callback(arg))


CALLS["_launchHostFuncUnmanaged"] = lambda stream, call: launchHostFunc(stream, *call)


@CALLS.add
def eventCreateWithFlags(flags: int = 0) -> int:
    return _handle(_Event(flags))


CALLS["eventCreate"] = eventCreateWithFlags


@CALLS.add
def eventRecord(event: int, stream: int) -> None:
    found, queue = _found(event, _Event), _queue(stream)
    found.mark = _captures.get(queue) or queue.stream.record()
    found.seconds = None if found.flags & _UNTIMED else perf_counter()


@CALLS.add
def streamWaitEvent(stream: int, event: int, flags: int = 0) -> None:
    mark, queue = _found(event, _Event).mark, _queue(stream)
    if isinstance(mark, _Graph):
        if any(graph is mark for graph in _captures.values()):
            _captures[queue] = mark
    elif mark is not None:
        queue.stream.wait(mark)


@CALLS.add
def eventSynchronize(event: int) -> None:
    if isinstance(mark := _found(event, _Event).mark, streams.Event):
        mark.synchronize()


@CALLS.add
def eventQuery(event: int) -> int:
    eventSynchronize(event)
    return 0


@CALLS.add
def eventElapsedTime(start: int, end: int) -> float:
    """The simulator's time, which says nothing of a GPU's."""
    first, last = _found(start, _Event).seconds, _found(end, _Event).seconds
    if first is None or last is None:
        raise errors.runtime_error(errors.INVALID_HANDLE)
    return 1000 * (last - first)


@CALLS.add
def streamBeginCapture(stream: int, mode: int = 0) -> None:
    if _queue(stream) in _captures:
        raise errors.runtime_error(errors.ILLEGAL_STATE)
    _captures[_queue(stream)] = _Graph()


@CALLS.add
def streamIsCapturing(stream: int) -> bool:
    graph = _captures.get(_queue(stream))
    if graph is not None and graph.spoilt:
        raise RuntimeError("the stream was capturing, but an error has invalidated the capture sequence")
    return graph is not None


@CALLS.add
def streamEndCapture(stream: int) -> int:
    graph = _captures.get(_queue(stream))
    if graph is None:
        raise errors.runtime_error(errors.ILLEGAL_STATE)
    for queue in [queue for queue, theirs in _captures.items() if theirs is graph]:
        del _captures[queue]
    if graph.spoilt:
        raise errors.runtime_error(errors.CAPTURE_INVALIDATED)
    return _handle(graph)


@CALLS.add
def graphInstantiate(graph: int) -> int:
    return _handle(_found(graph, _Graph))


@CALLS.add
def graphLaunch(graph: int, stream: int) -> None:
    """In the order of the capture, whichever streams it was spread over."""
    __tracebackhide__ = True
    for work in _found(graph, _Graph).work:
        submit(stream, work)
