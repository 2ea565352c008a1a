"""Standing in for a library's function."""

import functools
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from kernelbite.core.imports import when_imported

Around = Callable[..., Any]
"""Called with the original function, and then with its arguments."""


class _StandIn:
    """It equals the original, since `__array_function__` and `__torch_function__` look functions up in tables."""

    def __init__(self, original: Callable[..., Any], around: Around, name: str) -> None:
        functools.update_wrapper(self, original, updated=())
        self._original, self._around, self._name = original, around, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return self._around(self._original, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self._original == other)

    def __hash__(self) -> int:
        return hash(self._original)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._name,)


class _ClassStandIn(_StandIn):
    """For a compiled class, whose constructor cannot be replaced."""

    _original: Any

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._original)

    def __subclasscheck__(self, other: type) -> bool:
        return issubclass(other, self._original)

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (self._original,)

    def __or__(self, other: Any) -> Any:
        return self._original | other

    __ror__ = __or__


def wrap(holder: Any, name: str, around: Around) -> None:
    """A function or class of a module, or a method of a class, if this version of the library has it."""
    if (original := getattr(holder, name, None)) is None:
        return
    if not isinstance(holder, type):
        kind = _ClassStandIn if isinstance(original, type) else _StandIn
        setattr(holder, name, kind(original, around, f"{holder.__name__}:{name}"))
        return

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return around(original, *args, **kwargs)

    setattr(holder, name, method)


def on_import(name: str, act: Callable[[Any], None]) -> None:
    """`act` gets the module, unless that is a mock or a mere folder of the name."""

    def once_there() -> None:
        if getattr(sys.modules[name], "__spec__", None) and sys.modules[name].__spec__.origin:  # type: ignore[union-attr]
            act(sys.modules[name])

    when_imported(name, once_there)
