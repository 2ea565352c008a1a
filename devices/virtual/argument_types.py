"""Finding an argument whose type is not its parameter's. CuPy hands a kernel the bytes of each, and converts none."""

import dataclasses
import enum
import functools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernelbite.core.c_lexer import lex
from kernelbite.core.errors import CompileError
from kernelbite.devices.cuda import nvrtc
from kernelbite.devices.faults import KernelFault, report_fault
from kernelbite.devices.source import Source
from kernelbite.devices.virtual._build import ARCHITECTURE
from kernelbite.devices.virtual._parameter_names import parameter_names
from kernelbite.devices.virtual.refusal import SimulationWarning

_ADDRESS = np.dtype(np.uint64)


class _Kind(enum.Enum):
    """In the order of `argument_types.cuh`. The value is NumPy's letter, where it has one."""

    OTHER = "V"
    BOOL = "b"
    SIGNED = "i"
    UNSIGNED = "u"
    FLOAT = "f"
    HALF = "half"
    """A 16-bit float of either sort."""
    COMPLEX = "c"
    WHOLE = "whole"
    """An enum or a plain `char`, whose sign does not matter."""


class _Parameter(NamedTuple):
    kind: _Kind
    size: int
    pointer: bool
    """Then the kind and the size are those of what it points to."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype({_Kind.HALF: "f", _Kind.WHOLE: "i"}.get(self.kind, self.kind.value) + str(self.size))

    def __str__(self) -> str:
        element = {_Kind.OTHER: f"{self.size} bytes", _Kind.HALF: "a 16-bit float"}.get(self.kind)
        if self.pointer:
            return "a pointer" if self.kind is _Kind.OTHER else f"a pointer to {element or self.dtype}"
        return element or str(self.dtype)


def check_arguments(source: Source, kernel: str, args: Sequence[Any], *, padded: bool = False) -> None:
    """`source` has all the options that it is compiled with, and `kernel` is a name as the host spelled it.

    `padded` says that zeros follow each scalar, so that a narrow integer which is not negative arrives whole.
    """
    __tracebackhide__ = True
    parameters = _parameters(source, kernel)
    if parameters is None:
        return
    if len(args) != len(parameters):
        wanted = f"{len(parameters)} argument{'s' * (len(parameters) != 1)}"
        finding = f"cuda-sim: {kernel} takes {wanted}, and was given {len(args)}"
        if len(args) < len(parameters):  # it cannot be launched, whoever listens
            raise KernelFault(finding)
        report_fault(finding)
    elif wrong := dict(_mismatches(parameters, args)):
        names = parameter_names(source.text, re.split(r"\W+", kernel.partition("<")[0].strip())[-1], len(args))
        lines = [f"{f'`{names[at]}`' if names else f'argument {at + 1}'} {said}" for at, said in wrong.items()]
        finding = f"cuda-sim: in {kernel}, an argument is not of its parameter's type: " + "\n  ".join(lines)
        if padded and all(_widens(parameters[at], args[at]) for at in wrong):
            warnings.warn(f"{finding}; this CuPy fills the rest with zeros", SimulationWarning, stacklevel=1)
        else:
            report_fault(finding)


def _widens(parameter: _Parameter, given: Any) -> bool:
    whole = parameter.kind in (_Kind.SIGNED, _Kind.UNSIGNED, _Kind.WHOLE) and not parameter.pointer
    return (
        whole
        and isinstance(given, bool | np.bool_ | np.integer)
        and int(given) >= 0
        and np.array(given).nbytes < parameter.size
    )


def _mismatches(parameters: Sequence[_Parameter], args: Sequence[Any]) -> Iterator[tuple[int, str]]:
    for at, (parameter, given) in enumerate(zip(parameters, args, strict=True)):
        is_array = hasattr(given, "dtype") and hasattr(getattr(given, "data", None), "ptr")
        if wrong := (_wrong_array if is_array else _wrong_value)(parameter, given):
            yield at, f"takes {parameter}, {wrong}"


def _wrong_array(parameter: _Parameter, array: Any) -> str:
    dtype, said = array.dtype, f"and was given an array of {array.dtype}"
    if parameter.kind is _Kind.OTHER:  # void, a vector, a struct or a `CArray`
        return ""
    if not parameter.pointer:
        is_address = parameter.kind in (_Kind.SIGNED, _Kind.UNSIGNED) and parameter.size == _ADDRESS.itemsize
        return "" if is_address and array.ndim else f"{said}, so it sees the array's address"
    whole = parameter.kind in (_Kind.SIGNED, _Kind.UNSIGNED, _Kind.WHOLE)
    is_bytes = (whole and parameter.size == 1) or (dtype.kind in "iu" and dtype.itemsize == 1)
    if is_bytes or dtype.kind not in "biufc" or not array.size:
        return ""
    if parameter.kind is _Kind.HALF:  # NumPy has no bfloat16, so those come as integers
        return said if dtype.itemsize != parameter.size else ""
    return said if _part(dtype) != _part(parameter.dtype) else ""


def _part(dtype: np.dtype[Any]) -> tuple[int, bool]:
    """The size of a number or of each half of a complex one, and whether it is a float."""
    return dtype.itemsize // (2 if dtype.kind == "c" else 1), dtype.kind in "fc"


def _wrong_value(parameter: _Parameter, given: Any) -> str:
    if isinstance(given, np.generic | np.ndarray) and given.size == 1:
        value, name = np.asarray(given).reshape(()), f"a NumPy {given.dtype.name}"
    elif isinstance(given, int | float | complex):
        value, name = np.asarray(given), f"a Python {type(given).__name__}"
    else:  # a pointer, a texture, or what CuPy itself rejects
        return ""
    if value.dtype.hasobject:
        return ""
    size = _ADDRESS.itemsize if parameter.pointer else parameter.size
    if value.nbytes < size:
        return f"and was given {name}, which fills {value.nbytes} of its {size} bytes"
    if value.dtype.kind not in "biufc" or (parameter.kind is _Kind.OTHER and not parameter.pointer):
        return ""
    if not parameter.pointer and parameter.kind is _Kind.HALF and value.nbytes == size:
        return ""
    seen, meant = np.frombuffer(value.tobytes(), _ADDRESS if parameter.pointer else parameter.dtype, 1)[0], value.item()
    if parameter.pointer or parameter.kind is _Kind.WHOLE:
        same = seen.item() % 256**size == meant % 256**size if isinstance(meant, int) else seen.item() == meant
    elif parameter.kind is _Kind.BOOL:
        same = bool(value.tobytes()[0]) == bool(meant)
    else:
        same = seen.item() == meant or (seen != seen and meant != meant)
    return "" if same else f"and was given {name}, so it sees {meant} as {seen}"


@functools.lru_cache(maxsize=4096)
def _parameters(source: Source, kernel: str) -> tuple[_Parameter, ...] | None:
    """None if C++ has no such name, as with one that is given mangled."""
    spelled = kernel if kernel in source.templates else _qualified(source.text, kernel)
    question = f"kb_spell<decltype(kb_parameters({spelled}))>"
    text = Path(__file__).with_suffix(".cuh").read_text(encoding="utf-8") + source.text
    options = (*source.options, "--fdevice-syntax-only")
    try:
        asked = dataclasses.replace(source, text=text, options=options, templates=(question,))
        answer = nvrtc.compile_cubin(asked, ARCHITECTURE).symbols[question]
    except CompileError:
        return None
    numbers = map(int, re.findall(r"Li(\d+)E", answer))
    return tuple(_Parameter(list(_Kind)[number // 10 % 10], number // 100, bool(number % 10)) for number in numbers)


def _qualified(text: str, kernel: str) -> str:
    """The host names an `extern "C"` kernel without the namespaces that it stands in."""
    scopes: list[str] = []
    head: list[str] = []
    for word in (lexeme.text for lexeme in lex(text)) if "namespace" in text else ():
        if word == kernel and "__global__" in head:
            return "::".join([*filter(None, scopes), kernel])
        if word == "{":
            scopes.append("".join(head[head.index("namespace") + 1 :]) if "namespace" in head else "")
        elif word == "}":
            del scopes[-1:]
        head = [] if word in ("{", "}", ";") else [*head, word]
    return kernel
