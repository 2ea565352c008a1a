"""A digest of everything that a function's result depends on, or nothing where that cannot be known.

It follows the code that is loaded, not the files: a file may have been edited since, or a function patched.
"""

import collections
import dataclasses
import dis
import enum
import functools
import hashlib
import sys
import types
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np

_LIBRARIES = {
    *("__future__", "_collections", "_functools", "_heapq", "_operator", "abc", "bisect", "builtins", "cmath"),
    *("collections", "contextlib", "dataclasses", "enum", "fractions", "functools", "heapq", "itertools", "math"),
    *("mpmath", "numbers", "numpy", "operator", "statistics", "struct", "types", "typing"),
    *("_hashlib", "_sha3", "hashlib"),
}
"""Known by name and version, since they compute from their arguments alone."""
_IMPURE = {
    *("DataSource", "__import__", "eval", "exec", "fromfile", "fromregex", "genfromtxt", "globals", "input", "load"),
    *("loadtxt", "memmap", "open", "rand", "randmatrix", "random"),
}
"""The ways in which those libraries still reach files, chance or unseen code."""
_PLAIN = (
    type(None),
    type(...),
    type(dataclasses.MISSING),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    range,
    slice,
    Fraction,
)
_DESCRIPTORS = (types.GetSetDescriptorType, types.MemberDescriptorType)
_CLASS_NOTES = ("__annotations__", "__dataclass_fields__", "__dataclass_params__", "_abc_impl", "__slotnames__")
_FIELD = type(vars(collections.namedtuple("Named", "field"))["field"])
_CACHED = type(functools.cache(len))


class _Unsure(Exception):
    pass


def fingerprint(*values: object) -> str | None:
    """Covers code, defaults, closures and the globals that the code names, through every function it can call."""
    walk = _Walk()
    try:
        walk.add(values)
    except (_Unsure, RecursionError):
        return None
    return walk.digest.hexdigest()


class _Walk:
    def __init__(self) -> None:
        setting = (sys.version, np.__version__, mpmath.__version__, mpmath.mp.prec)
        self.digest = hashlib.sha256(repr(setting).encode())
        # The object is kept, so that its id is not used again.
        self._seen: dict[int, tuple[int, object]] = {}

    def add(self, value: Any) -> None:
        if type(value) in _PLAIN:
            self._write(type(value).__name__, "missing" if value is dataclasses.MISSING else repr(value))
        elif type(value) is np.ndarray or isinstance(value, np.generic):
            if value.dtype.hasobject:
                raise _Unsure
            self._write(type(value).__name__, value.dtype.descr, value.shape, value.strides)
            self.digest.update(value.tobytes())
        elif id(value) in self._seen:
            self._write("seen", self._seen[id(value)][0])
        else:
            if not isinstance(value, tuple):
                self._seen[id(value)] = (len(self._seen), value)
            parts = list(_parts(value))
            self._write(type(value).__name__, len(parts))
            for part in parts:
                self.add(part)

    def _write(self, *words: object) -> None:
        self.digest.update(repr(words).encode())


def _parts(value: Any) -> Iterator[object]:
    """What `value` is made of."""
    if type(value) in (tuple, list):
        yield from value
    elif type(value) in (set, frozenset):
        yield from sorted(value, key=repr)
    elif type(value) in (dict, types.MappingProxyType):
        yield from value.items()
    elif isinstance(value, types.CodeType):
        yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable)
        yield from (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags)
    elif isinstance(value, types.FunctionType):
        yield from _function_parts(value)
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, types.MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, _CACHED | staticmethod | classmethod):
        yield value.__wrapped__
    elif isinstance(value, property):
        yield from (value.fget, value.fset)
    elif isinstance(value, types.ModuleType):
        yield _library_name(value.__name__, value.__name__) or _namespace(vars(value))
    elif isinstance(value, type):
        own = {name: part for name, part in vars(value).items() if name not in _CLASS_NOTES}
        yield _library_name(value.__module__, value.__qualname__) or (value.__qualname__, value.__bases__, own)
    else:
        yield from _object_parts(value)


def _object_parts(value: Any) -> Iterator[object]:
    if isinstance(value, mpmath.MPContext):
        yield value.prec
    elif hasattr(value, "_mpf_") and isinstance(getattr(value, "context", None), mpmath.MPContext):
        yield from (tuple(map(int, value._mpf_)), value.context)
    elif isinstance(value, types.BuiltinFunctionType) and isinstance(value.__self__, types.ModuleType):
        yield from (value.__self__, _library_name(value.__self__.__name__, value.__name__))
        if value.__self__.__name__.partition(".")[0] not in _LIBRARIES:
            raise _Unsure
    elif isinstance(value, tuple) and hasattr(value, "_fields") and not hasattr(value, "__dict__"):
        yield from (type(value), *value)
    elif value is tuple.__new__:
        yield "a named tuple's constructor"
    elif isinstance(value, _FIELD):
        yield value.__reduce__()[1]
    elif isinstance(value, _DESCRIPTORS):
        yield value.__name__
    elif value is vars(np).get(name := str(getattr(value, "__name__", ""))):
        yield _library_name("numpy", name)
    elif isinstance(value, enum.Enum):
        yield from (type(value).__qualname__, value.name, value.value)
    elif isinstance(value, np.dtype):
        yield value.descr
    elif type(value).__module__ in ("typing", "__future__") or isinstance(value, types.GenericAlias | types.UnionType):
        yield repr(value)
    elif dataclasses.is_dataclass(value) and hasattr(value, "__dict__"):
        yield from (type(value), vars(value))
    else:
        raise _Unsure


def _function_parts(function: types.FunctionType) -> Iterator[object]:
    home = function.__globals__.get("__name__", "")
    try:
        # A library's decorator keeps the user's function in a closure.
        yield [cell.cell_contents for cell in function.__closure__ or ()]
    except ValueError:
        raise _Unsure from None
    if name := _library_name(home, function.__qualname__):
        yield name
        return
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
    for name in _globals_named(function.__code__):
        yield name, function.__globals__.get(name)


@functools.cache
def _globals_named(code: types.CodeType) -> tuple[str, ...]:
    names = []
    if not _IMPURE.isdisjoint(code.co_names):
        raise _Unsure
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            names.append(instruction.argval)
        elif instruction.opname == "IMPORT_NAME" and not _library_name(instruction.argval, instruction.argval):
            raise _Unsure
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names += _globals_named(constant)
    return tuple(dict.fromkeys(names))


def _library_name(module: str, name: str) -> str:
    """The full name of a thing from `_LIBRARIES`; nothing for the user's own."""
    package = module.partition(".")[0]
    if package not in _LIBRARIES:
        # A dataclass's own __repr__ is wrapped by reprlib.
        if package in sys.stdlib_module_names and package != "reprlib":
            raise _Unsure
        return ""
    if not _IMPURE.isdisjoint([*module.split("."), *name.split(".")]):
        raise _Unsure
    return f"{module}:{name}"


def _namespace(names: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in names.items() if not name.startswith(("__", "@"))}
