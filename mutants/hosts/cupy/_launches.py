"""Handing a call of a CuPy kernel to the interceptor."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import cupy

from kernelbite.devices.device import Launch, Memory
from kernelbite.devices.source import Source
from kernelbite.devices.virtual.checks import judged
from kernelbite.mutants.hosts.conditions import CONDITIONS
from kernelbite.mutants.hosts.cupy import _graphs
from kernelbite.mutants.hosts.cupy._arguments import arguments
from kernelbite.mutants.hosts.cupy._device import device_at
from kernelbite.mutants.hosts.host import Connection

_variables: dict[tuple[int, str], dict[str, Memory]] = {}


def variables_of(source: Source) -> dict[str, Memory]:
    """Those that the host has asked for. CuPy loads a source once on each device, however many modules name it."""
    return _variables.setdefault((cupy.cuda.runtime.getDevice(), source.digest), {})


def intercept(
    hooks: Connection,
    plain: Callable[[], object],
    source: Source,
    name: str,
    grid: Any,
    block: Any,
    args: Any,
    shared_mem: int | None = 0,
    stream: Any = None,
    enable_cooperative_groups: bool = False,
) -> None:
    """`plain` does the launch that the rest describes."""
    __tracebackhide__ = True
    grid, block = (tuple(max(1, int(size)) for size in (*sizes, 1, 1)[:3]) for sizes in (grid, block))
    given = arguments(args)
    launch = Launch(
        source,
        name,
        tuple(groups * size for groups, size in zip(grid, block, strict=True)),
        block,
        given.values,
        shared_bytes=shared_mem or 0,
        variables=tuple(variables_of(source).items()),
        opaque=given.opaque,
        views=given.views,
    )
    with hooks.lock, stream or contextlib.nullcontext():
        device = device_at(cupy.cuda.runtime.getDevice())
        if streams := _graphs.capturing():
            with _graphs.aside(streams):
                hooks.interceptor.missed(device, launch, f"{name} is launched while a CUDA graph is captured")
            plain()
        elif enable_cooperative_groups:
            hooks.interceptor.missed(device, launch, f"{name} is launched as a cooperative kernel")
            plain()
        else:
            CONDITIONS.finish(device)
            hooks.interceptor.launch(device, launch, functools.partial(judged, plain))
            CONDITIONS.finish(device)
