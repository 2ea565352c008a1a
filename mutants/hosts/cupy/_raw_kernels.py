"""`cupy.RawKernel` and `cupy.RawModule`."""

import functools
import operator
import threading
from collections.abc import Callable
from typing import Any

import cupy

from kernelbite.devices.source import Source
from kernelbite.mutants.hosts.cupy._device import bytes_at, size_of
from kernelbite.mutants.hosts.cupy._launches import intercept, variables_of
from kernelbite.mutants.hosts.cupy._pickling import Picklable
from kernelbite.mutants.hosts.host import Connection

_UNSUPPORTED = ("path", "jitify", "translate_cucomplex", "enable_cooperative_groups")


class _Inside(threading.local):
    """CuPy's methods read their own `kernel` and `module`, and must get the real thing, with no second hook."""

    active = False

    def call(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        before, self.active = self.active, True
        try:
            return method(*args, **kwargs)
        finally:
            self.active = before


_inside = _Inside()


def classes(hooks: Connection, library: Any) -> dict[str, type]:
    """Subclasses of those in the module `library`."""

    def claimed(settings: dict[str, Any]) -> Source | None:
        unsupported = [name for name in _UNSUPPORTED if settings.get(name)]
        unsupported += ["backend='nvcc'"] if settings.get("backend") == "nvcc" else []
        templates = tuple(settings.get("name_expressions") or ())
        source = Source("cuda", settings.get("code") or "", tuple(settings.get("options", ())), templates)
        # A copy is made by whichever library unpickles it.
        if not (hooks.programs.is_claimed(source) or hooks.programs.claim(source.text, older=True)):
            return None
        if unsupported:
            hooks.programs.notes.add(f"CuPy kernels made with {unsupported[0]} cannot be mutated")
            return None
        return source

    class RawKernel(Picklable, library.RawKernel):  # type: ignore[misc]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self._kernelbite_given = args, kwargs
            source = claimed(dict(zip(("code", "name", "options", "backend"), args, strict=False), **kwargs))
            self._kernelbite_source = source

        def __call__(self, grid: Any, block: Any, args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            if self._kernelbite_source is None or _inside.active:
                super().__call__(grid, block, args, **kwargs)
            else:
                plain = functools.partial(_inside.call, super().__call__, grid, block, args, **kwargs)
                intercept(hooks, plain, self._kernelbite_source, self.name, grid, block, args, **kwargs)

        @property
        def kernel(self) -> Any:
            real, source = super().kernel, self._kernelbite_source
            return real if source is None or _inside.active else _Loaded(hooks, real, source, self.name)

    class RawModule(Picklable, library.RawModule):  # type: ignore[misc]
        def __init__(self, **kwargs: Any) -> None:
            super().__init__(**kwargs)
            self._kernelbite_given = (), kwargs
            self._kernelbite_source = claimed(kwargs)

        @property
        def module(self) -> Any:
            # Compiled code of CuPy's checks its type, so nothing can stand in for it.
            real = super().module
            if self._kernelbite_source is not None and not _inside.active:
                hooks.programs.notes.add("kernels launched from RawModule.module cannot be mutated; use get_function")
            return real

        def get_function(self, name: str) -> Any:
            kernel = _inside.call(super().get_function, name)
            return kernel if self._kernelbite_source is None else _Function(hooks, self, kernel, name)

        def get_global(self, name: str) -> Any:
            pointer, source = _inside.call(super().get_global, name), self._kernelbite_source
            if source is not None:
                variables_of(source)[name] = bytes_at(pointer, _inside.call(size_of, self, name, pointer))
            return pointer

    return {"RawKernel": RawKernel, "RawModule": RawModule}


class _Loaded:
    """What `RawKernel.kernel` gives. All but its call goes to the real one."""

    def __init__(self, hooks: Connection, real: Any, source: Source, name: str) -> None:
        vars(self).update(_hooks=hooks, _real=real, _source=source, _name=name)

    def __getattr__(self, name: str) -> Any:
        if name == "linear_launch":
            self._hooks.programs.notes.add(f"{self._name} cannot be mutated where it is launched by linear_launch")
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._real, name, value)

    def __call__(self, grid: Any, block: Any, args: Any, *others: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        plain = functools.partial(_inside.call, self._real, grid, block, args, *others, **kwargs)
        intercept(self._hooks, plain, self._source, self._name, grid, block, args, *others, **kwargs)


class _Function(_Loaded):
    """A kernel of one of the user's modules."""

    def __init__(self, hooks: Connection, module: Any, real: Any, name: str) -> None:
        super().__init__(hooks, real, module._kernelbite_source, name)
        vars(self)["_module"] = module

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return cupy.RawKernel

    @property
    def kernel(self) -> _Loaded:
        return _Loaded(self._hooks, self._real.kernel, self._source, self._name)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return operator.methodcaller("get_function", self._name), (self._module,)
