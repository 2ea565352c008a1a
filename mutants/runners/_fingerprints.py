"""A number for all the data that a Python value leads to, so that a change to it shows."""

import array
import collections
import contextlib
import functools
import gc
import inspect
import itertools
import random
import types
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

_DEEPEST = 40
_WHOLE_BYTES = 1 << 22
"""Of a larger array, about as much is looked at, spread evenly."""
_PLAIN = (bool, int, float, complex, str, bytes, range, np.generic)
_COMMONEST = frozenset([bool, int, str, bytes])
_ARRAYS = (np.ndarray, bytearray, array.array)
_SEQUENCES = (list, tuple, collections.deque)
_CACHE = type(functools.cache(int))
_ITERATORS: tuple[type, ...] = (itertools.count, type(iter([])), type(iter(())), type(iter(range(0))))
# A compiled kernel, a queue or a lock that a test keeps tells no other test anything.
_TOOLS = (
    *("pyopencl", "cupy", "cupy_backends", "pytools", "triton", "kernelbite", "_pytest", "hypothesis", "builtins"),
    *("threading", "_thread", "concurrent", "logging", "weakref", "re", "typing", "abc", "_abc", "jinja2", "mako"),
)
_TOOLS_DATA = ("Array", "Buffer", "PooledBuffer", "ndarray", "Tensor")


class Fingerprints:
    """One look at the heap, in which each object is visited once."""

    def __init__(self, owns: Callable[[str], bool]) -> None:
        self._owns = owns
        self._seen: dict[int, tuple[object, int | None]] = {}
        self.memos: dict[int, int | None] = {}
        """The results that `functools.cache` holds, by their ids. They are no part of any other number."""

    def of(self, value: Any, depth: int = 0) -> int | None:
        """None if it leads to no data, as with an empty cache or one that holds only compiled kernels."""
        kind = type(value)
        if type(kind) is type and kind in _COMMONEST:  # another metaclass may have no hash
            return hash(value)
        if value is None or issubclass(kind, types.ModuleType) or depth > _DEEPEST:
            return None
        if issubclass(kind, _PLAIN) and kind is not np.void:
            return hash(value if value == value else "nan")
        if (place := id(value)) not in self._seen:
            self._seen[place] = value, None  # for a cycle
            self._seen[place] = value, self._inside(value, kind, depth + 1)
        return self._seen[place][1]

    def _inside(self, value: Any, kind: type, depth: int) -> int | None:
        if kind is types.FunctionType:
            if self._owns(str(value.__globals__.get("__name__"))):
                return self._in_order(_parts_of_function(value), depth)
            return self.of(vars(value).get("__wrapped__"), depth)
        if issubclass(kind, _ARRAYS):
            return self._array(np.asarray(value), depth)
        if issubclass(kind, dict):
            return self._by_key(dict(dict.items(value)), depth)
        if issubclass(kind, _SEQUENCES):
            return self._in_order(list(value), depth)
        if issubclass(kind, (set, frozenset)):
            return _sum(self.of(member, depth) for member in list(value))
        if issubclass(kind, type):
            return self._by_key(variables_of(value), depth) if self._owns(str(value.__module__)) else None
        if kind is _CACHE:
            self.memos |= {id(result): self.of(result, depth) for result in _results_in(value)}
            return None
        if (parts := _parts(value, kind)) is not None:
            return self._in_order(parts, depth)
        package = str(kind.__module__).partition(".")[0]
        if kind is types.SimpleNamespace or self._owns(str(kind.__module__)) or package in ("collections", "queue"):
            return self._by_key(_attributes(value, kind), depth)
        if package == "torch" and kind.__name__ in ("Tensor", "Parameter"):
            return hash((id(value), value._version))
        return None if package in _TOOLS and kind.__name__ not in _TOOLS_DATA else id(value)

    def _array(self, values: np.ndarray[Any, Any], depth: int) -> int | None:
        step = 1 + values.nbytes // _WHOLE_BYTES
        some = values.flat[:: step | 1] if step > 1 else values
        if values.dtype.hasobject:
            return self._in_order(some.ravel().tolist(), depth)
        return hash((values.shape, zlib.crc32(some.tobytes())))

    def _by_key(self, entries: Mapping[Any, Any], depth: int) -> int | None:
        prints = [hash((key, found)) for key, value in entries.items() if (found := self.of(value, depth)) is not None]
        return sum(prints) if prints else None

    def _in_order(self, values: list[Any], depth: int) -> int | None:
        prints = [found for value in values if (found := self.of(value, depth)) is not None]
        return hash(tuple(prints)) if prints else None


def _results_in(cache: Any) -> list[Any]:
    """`functools` shows them only to the garbage collector: in a dict, or with a size limit, loose among their keys."""
    parts = [part for part in gc.get_referents(cache) if part is not vars(cache)]
    table = next((part for part in reversed(parts) if type(part) is dict), {})
    if cache.cache_info().maxsize is None:
        return list(table.values())
    keys = {id(table), *map(id, table)}
    return [part for part in parts if id(part) not in keys and type(part) is not object]


def variables_of(holder: Any) -> dict[str, Any]:
    """Those of a module, class or function, less what Python, pytest and Hypothesis keep there."""
    theirs = ("__", "@", "_hypothesis")
    return {name: value for name, value in list(vars(holder).items()) if not str(name).startswith(theirs)}


def _attributes(value: Any, kind: type) -> dict[str, Any]:
    """Read with none of the object's own code run."""
    found = {}
    slots = (name for base in kind.__mro__ for name, held in vars(base).items() if inspect.ismemberdescriptor(held))
    for name in ("__dict__", *slots):
        with contextlib.suppress(AttributeError):
            found[name] = object.__getattribute__(value, name)
    return found


def _parts_of_function(function: Any) -> list[Any]:
    cells = gc.get_referents(*function.__closure__ or ())
    return [*cells, function.__defaults__, function.__kwdefaults__, variables_of(function) if vars(function) else None]


def _parts(value: Any, kind: type) -> list[Any] | None:
    """What holds the state of a method, an iterator or a random generator."""
    if kind is types.MethodType:
        return [value.__self__, value.__func__]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is functools.partial:
        return [value.func, value.args, value.keywords]
    if kind is types.GeneratorType:
        return [value.gi_frame.f_lasti, dict(value.gi_frame.f_locals)] if value.gi_frame else ["ended"]
    if kind in _ITERATORS:
        return [repr(value) if kind is itertools.count else value.__length_hint__()]
    if issubclass(kind, random.Random) and kind is not random.SystemRandom:
        return [hash(value.getstate()[1])]
    if issubclass(kind, np.random.Generator):
        return [value.bit_generator.state]
    if issubclass(kind, np.random.RandomState):
        return [value.get_state(legacy=False)]
    if kind.__name__ == "Generator" and kind.__module__.startswith("torch"):
        return [value.get_state().numpy()]
    return None


def _sum(prints: Iterable[int | None]) -> int | None:
    found = [one for one in prints if one is not None]
    return sum(found) if found else None
