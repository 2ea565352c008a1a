"""OpenCL cannot tell a kernel's arguments, so each way of setting them leaves a note on the kernel."""

import copyreg
import struct
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyopencl as cl

from kernelbite.devices.device import OWNER, Memory, owner_of
from kernelbite.devices.opencl import private_api
from kernelbite.mutants.hosts.pyopencl._builds import source_of

_ARGUMENTS, _MEMORY = "_kernelbite_arguments", "_kernelbite_memory"
_HIDDEN = cl.mem_flags.HOST_NO_ACCESS | cl.mem_flags.HOST_READ_ONLY | cl.mem_flags.HOST_WRITE_ONLY
_another_handle = cl.Buffer.from_int_ptr


def install() -> None:
    def noting(name: str, pairs: Callable[..., Iterable[tuple[int, Any]]]) -> None:
        def note(kernel: Any, _: None, *args: Any) -> None:
            if source_of(kernel) is None:
                return  # it is never mutated, and a note would keep the buffers of its last launch alive
            vars(kernel).setdefault(_ARGUMENTS, {}).update((index, _as_set(value)) for index, value in pairs(*args))

        _after(cl.Kernel, name, note)

    for name in ("set_arg", *private_api.SETS_ONE):
        noting(name, lambda index, value: [(index, value)])
    noting(private_api.SETS_NULL, lambda index: [(index, None)])
    for name in private_api.SETS_PAIRS:
        noting(name, lambda flat: zip(flat[::2], flat[1::2], strict=True))
    noting(private_api.SETS_PACKED, lambda flat: zip(flat[::3], map(_pack, flat[1::3], flat[2::3]), strict=True))
    _after(cl.Kernel, "clone", lambda kernel, clone: setattr(clone, _ARGUMENTS, dict(vars(kernel).get(_ARGUMENTS, {}))))
    _follow_allocations()
    copyreg.pickle(cl.LocalMemory, lambda memory: (cl.LocalMemory, (memory.size,)))  # for a recorded launch


def for_launch(kernel: Any) -> tuple[Any, ...] | None:
    """The arguments as a `Launch` holds them. None if one was not seen to be set, or has been freed since."""
    noted, buffers, args = vars(kernel).get(_ARGUMENTS, {}), dict[int, Memory](), []
    for index in range(kernel.num_args):
        if index not in noted:
            return None
        value = noted[index]
        if isinstance(value, weakref.ref) and (value := value()) is None:
            return None
        if isinstance(value, Memory):
            noted[index] = weakref.ref(value)  # a kernel that outlives the test must not keep its buffers alive
            value = buffers.setdefault(value.handle.int_ptr, value)
        args.append(value)
    return tuple(args)


def is_opaque(argument: Any) -> bool:
    return not (argument is None or isinstance(argument, Memory | bytes | np.generic | cl.LocalMemory))


def _as_set(value: Any) -> Any:
    """The driver copies a value when it is set, and the caller may then reuse what held it."""
    if isinstance(value, cl.MemoryObjectHolder):
        if value.type != cl.mem_object_type.BUFFER or value.flags & _HIDDEN:
            return value
        if _MEMORY not in vars(value):  # a handle of its own, or the two would keep each other alive
            vars(value).setdefault(_MEMORY, Memory(_another_handle(value.int_ptr), value.size, owner_of(value)))
        return vars(value)[_MEMORY]
    if isinstance(value, np.number | np.bool_):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return value.tobytes("A")
    try:
        return memoryview(value).tobytes("A")
    except TypeError:  # local or shared virtual memory, a sampler, a queue or None
        return value


def _follow_allocations() -> None:
    def share(whole: Any, part: Any, *_: object, **__: object) -> None:
        setattr(part, OWNER, owner_of(whole))

    def forget(buffer: Any, _: None) -> None:
        for name in (OWNER, _MEMORY):
            vars(buffer).pop(name, None)

    def from_int_ptr(*args: Any, **kwargs: Any) -> Any:
        buffer = _another_handle(*args, **kwargs)
        setattr(buffer, OWNER, None)
        return buffer

    _after(cl.Buffer, "get_sub_region", share)
    _after(cl.Buffer, "__getitem__", share)
    _after(cl.MemoryObject, "release", forget)
    _after(private_api.pooled_buffer_class(), "release", forget)
    cl.MemoryObject.from_int_ptr = staticmethod(from_int_ptr)


def _after(owner: type, name: str, note: Callable[..., None]) -> None:
    """Call `note` with the object, the result and the arguments of each call of a method, if this pyopencl has it."""
    if (method := getattr(owner, name, None)) is None:
        return

    def hooked(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        note(self, result, *args, **kwargs)
        return result

    setattr(owner, name, hooked)


def _pack(code: bytes, value: Any) -> bytes:
    try:
        return struct.pack(code, value)
    except (struct.error, OverflowError):  # pyopencl casts as C does
        return bytes(np.array(value).astype(code.decode()).tobytes())
