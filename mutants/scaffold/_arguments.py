"""What a test has to hand to a kernel: its parameters, and the arrays in constant memory."""

import contextlib
import keyword
import re
from dataclasses import dataclass

import numpy as np

from kernelbite.core.errors import InputError
from kernelbite.mutants.languages.c.parse import conditions
from kernelbite.mutants.languages.program import Parameter
from kernelbite.mutants.scaffold._kernel import Kernel

_TAKEN = {
    *("np", "cl", "cupy", "queue", "kernel", "module", "inputs", "bfloat16"),
    *("THREADS", "GROUP", "GRID", "BLOCK", "LENGTHS", "SHARED"),
}
_VARIABLE = re.compile(r"(?:__constant__|__device__) ([\w ]+) (\w+) ((?:\[ [^\]]* \] )*);")
_TYPES = {"float": "float32", "double": "float64", "int": "int32", "unsigned int": "uint32", "unsigned": "uint32"}
_VECTOR = re.compile(r"(float|double|int)([234])")


@dataclass(frozen=True)
class Argument:
    name: str
    dtype: str
    space: str
    """That of a `Parameter`, or `symbol` for a variable of the module."""
    lanes: int = 1
    length: int = 0
    """Of a symbol."""

    @property
    def variable(self) -> str:
        return self.name + "_" * (self.name in _TAKEN or keyword.iskeyword(self.name))

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def is_buffer(self) -> bool:
        return self.space in ("global", "constant", "symbol")

    @property
    def type(self) -> str:
        """As the test spells it."""
        return {"bfloat16": "bfloat16", "bool": "np.bool_"}.get(self.dtype, f"np.{self.dtype}")


def arguments_of(kernel: Kernel) -> tuple[list[Argument], list[str]]:
    """And the names of the module's variables for which no values can be made up."""
    arguments, unfilled = [_argument(kernel, *one) for one in enumerate(kernel.parameters, 1)], []
    if not any(one.space == "global" for one in arguments):
        raise InputError(f"{kernel.name} takes no buffer that it could write to, so it has no output to test")
    for found in _VARIABLE.finditer(kernel.code) if kernel.cuda else ():
        before = kernel.code[: found.start()]
        symbol = _symbol(*found.groups()) if before.count("{") == before.count("}") else None
        if symbol and "__constant__" in found[0] and symbol.name not in (one.name for one in arguments):
            arguments.append(symbol)
        else:
            unfilled.append(found[2])
    return arguments, unfilled


def _argument(kernel: Kernel, place: int, parameter: Parameter) -> Argument:
    name, value = parameter.name or f"unnamed_{place}", parameter.space == "value"
    if kernel.cuda and value and not (parameter.name or parameter.lanes):  # a tag, such as std::true_type
        return Argument(name, "uint8", "value")
    # A buffer of records whose fields are all of one type is taken for a longer one of that type.
    plain = parameter.dtype in ("f2", "bfloat16") or (kernel.cuda and not value and parameter.dtype != "u1")
    if not (parameter.lanes or plain) or (value and parameter.lanes > 1):
        raise InputError(
            f"no value can be made up for {name} of {kernel.name}: only numbers and buffers of numbers can. "
            "Write its declaration by hand"
        )
    dtype = parameter.dtype if parameter.dtype == "bfloat16" else np.dtype(parameter.dtype).name
    if dtype.endswith("int8") and re.search(rf"\bbool (const |\* |__restrict_* )*{re.escape(name)} [,)=]", kernel.code):
        dtype = "bool"
    return Argument(name, dtype, parameter.space, parameter.lanes or 1)


def _symbol(kind: str, name: str, sizes: str) -> Argument | None:
    kind = re.sub(r"(static|const|__\w+__) ", "", kind)
    kind, lanes = vector.groups() if (vector := _VECTOR.fullmatch(kind)) else (kind, 1)
    with contextlib.suppress(ValueError, IndexError, KeyError):
        words = [size.split() for size in re.findall(r"\[ ([^\]]*) \]", sizes)]
        if not any(word.isidentifier() for size in words for word in size):
            length = int(np.prod([conditions.evaluate(size) for size in words]))
            return Argument(name, _TYPES[kind], "symbol", int(lanes), length)
    return None
