"""What a Triton `Source` holds: a kernel, all that it refers to, and what one compilation of it is told.

It is plain data, which can be read with no Triton installed. If it is self-contained, any process can compile it.
"""

import dataclasses
import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from kernelbite.devices.source import Source

Value = tuple[Any, ...]
"""A Python object, by its kind:

    ("literal", its repr)            ("constexpr", value)             ("tuple", values, the names of its fields)
    ("dtype", its name)              ("module", its name)             ("function", its place among the functions)
    ("object", module, name, what tells it from its namesakes)
    ("chooser", the object of a `constexpr_function`, the helpers that it gives: each as an object and as a function)
"""
Path = tuple[int, ...]
"""Of an argument: its position, and then that in each tuple which holds it."""


@dataclass(frozen=True)
class Function:
    """One `@triton.jit` function."""

    name: str
    text: str
    """From `def` on."""
    file: str = ""
    line: int = 1
    names: tuple[tuple[str, Value], ...] = ()
    """The globals that it reads. Of a module other than Triton's, each attribute is named too, with its dots."""
    noinline: bool = False
    mutable: bool = True
    """Off, it is a library's: it gets loop budgets and no mutants."""
    lines: tuple[int, ...] = ()
    """For a text that was rewritten, the line of `file` that each of its own stands for."""


@dataclass(frozen=True)
class Specialisation:
    functions: tuple[Function, ...]
    """The kernel comes first."""
    signature: tuple[tuple[str, Any], ...] = ()
    """Each parameter's type in Triton's words, or `(types, fields)` for a tuple. Empty if it was never launched."""
    constants: tuple[tuple[Path, Value], ...] = ()
    attributes: tuple[tuple[Path, Any], ...] = ()
    """What the compiler may assume of an argument, such as its alignment."""
    options: tuple[tuple[str, Any], ...] = ()

    @property
    def source(self) -> Source:
        return Source("triton", json.dumps({**vars(self), "functions": list(map(vars, self.functions))}))

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def of(source: Source) -> "Specialisation":
        fields = _frozen(json.loads(source.text))
        return Specialisation(**{**fields, "functions": tuple(Function(**one) for one in fields["functions"])})

    @functools.cached_property
    def leaves(self) -> list[tuple[str, str]]:
        """The name and type of each argument, with tuples taken apart."""
        return [leaf for name, kind in self.signature for leaf in _leaves(name, kind)]

    @functools.cached_property
    def is_self_contained(self) -> bool:
        """Otherwise it refers to an object with no name to import, such as a member of an enum or a NumPy number."""
        named = (*self.constants, *(pair for function in self.functions for pair in function.names))
        return all(_has_a_name(value) for _, value in named)

    def with_first(self, name: str, kind: str) -> "Specialisation":
        """With one more argument, before the others."""
        return dataclasses.replace(
            self,
            signature=((name, kind), *self.signature),
            constants=tuple(((path[0] + 1, *path[1:]), value) for path, value in self.constants),
            attributes=tuple(((path[0] + 1, *path[1:]), value) for path, value in self.attributes),
        )


def _has_a_name(value: Value) -> bool:
    match value:
        case ("constexpr", inner) | ("chooser", inner, _):
            return _has_a_name(inner)
        case ("tuple", members, _):
            return all(map(_has_a_name, members))
        case ("object", module, name, _):
            return all(map(str.isidentifier, f"{module}.{name}".split(".")))
    return True


def _leaves(name: str, kind: Any) -> Iterator[tuple[str, str]]:
    if isinstance(kind, str):
        yield name, kind
    else:
        for index, inner in enumerate(kind[0]):
            yield from _leaves(f"{name}[{index}]", inner)


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _frozen(inner) for key, inner in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
