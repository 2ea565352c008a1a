"""What a dialect of C must say of itself, and what the dialects share."""

import abc
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from kernelbite.devices.device import Device
from kernelbite.devices.source import Source
from kernelbite.mutants.languages.c.emit.rewrite import Change, Parts
from kernelbite.mutants.languages.c.parse.tree import Definition, Origin, Type

Use = tuple[Parts, tuple[str, ...]]
"""An expression, and the definitions that it needs."""

COMPLEX = ("thrust::complex<", "cuda::std::complex<")
PLAIN = {
    "add": "old + a", "sub": "old - a", "xchg": "a", "min": "a < old ? a : old", "max": "a > old ? a : old",
    "and": "old & a", "or": "old | a", "xor": "old ^ a", "inc": "old + 1", "dec": "old - 1",
    "cmpxchg": "old == a ? b : old",
}  # fmt: skip
"""What each atomic operation stores."""


class Dialect(abc.ABC):
    kernel_words: frozenset[str]
    """Any of them makes a function a kernel."""
    is_cpp: bool
    """It has lambdas, and declarations in conditions."""
    joins_options: bool
    """The compiler is given its options as one string, and parts them itself."""
    compiler_includes: bool
    """Some includes are left to the compiler, so it needs the options that name folders."""
    state_is_argument: bool
    """It has no mutable globals, so the state array is a hidden argument of every function."""
    separable_kernels: bool
    """A kernel that nothing names can be left out of the program."""
    count_leading_zeros: str
    fast_options: tuple[str, ...]
    """Those of fast math. The first flushes subnormals."""
    fast_math_contracts: bool
    """With fast math, contraction cannot be turned off."""
    fast_math_has_doubles: bool
    """Fast math changes more than 32-bit floats."""
    converts_vectors: bool
    """A vector becomes one of another type by `convert_TYPE`."""
    operators_of = ""
    """The language whose operators it has, if that is another."""
    keeps_definitions = False
    """The compiler is given the options that define macros too, since its libraries' headers may ask for any."""
    one_kernel = False
    """A source's only kernel is the one that its `templates` names."""

    def launch_name(self, instance: str) -> str:
        """What a launch calls one of a source's `templates`."""
        return instance

    @abc.abstractmethod
    def for_clang(self, lines: Sequence[str], options: Sequence[str]) -> tuple[list[str], str]:
        """libclang's arguments for parsing `lines`, and the text that it reads first."""

    def implied_folders(self) -> list[Path]:
        """Of headers, which the library that builds the program names after those of its options."""
        return []

    def headers(self, lines: Sequence[str], folders: Sequence[Path]) -> tuple[list[Path], str]:
        """Where the headers are that `lines` leave to the compiler, and a text that includes them."""
        return [], ""

    def leaves_to_compiler(self, header: str, found: Path | None) -> bool:
        """Whether an include is left to the compiler. libclang reads it for its types, and nothing in it is mutated."""
        return False

    def loop_macros(self, header: Path) -> list[str]:
        """The definitions in such a header that must be expanded all the same."""
        return []

    def origin(self, file: str, scopes: Sequence[str], name: str) -> Origin:
        """Of a function that the program does not declare. `scopes` are its namespaces and classes, from outside."""
        return ""

    @abc.abstractmethod
    def text_array(self, name: str, size: int) -> tuple[str, str]:
        """What stands before and after string literals to make them an array that `read_array` can fetch."""

    @abc.abstractmethod
    def read_array(self, device: Device, source: Source, name: str, size: int) -> bytes:
        """The bytes of a `text_array`, as the device has compiled it."""

    @abc.abstractmethod
    def preamble(self, words: int) -> list[str]:
        """The first lines of an instrumented program with a state array of this length."""

    @abc.abstractmethod
    def last_resort(self, definition: Definition, head: Collection[str]) -> str:
        """Ends a function that returns only from inside a loop, once the budget is spent. `head` precedes its name."""

    @abc.abstractmethod
    def flip_contraction(self, options: Sequence[str], pragmas: Mapping[int, str]) -> tuple[bool, Change]:
        """Whether contraction is off, and the opposite. `pragmas` has the word of each contraction pragma, by token."""

    @abc.abstractmethod
    def nudge(self, stored: Type, like: Parts, value: Parts) -> Use:
        """`value`, made the type `stored` of the expression `like`, and then moved a little."""

    @abc.abstractmethod
    def narrow(self, given: Type, value: Parts) -> Use:
        """`value` through half as many bits, and back to its own type."""

    @abc.abstractmethod
    def half(self, value: Parts) -> Use:
        """A float, rounded to the nearest half. It needs no header or extension."""

    @abc.abstractmethod
    def plain(self, operation: str, pointer: Type, count: int) -> tuple[str, str]:
        """The name and definition of a function that does an atomic's work without being atomic."""


def can_nudge(stored: Type) -> bool:
    return (stored.kind == "float" and stored.bits in (32, 64)) or stored.name.startswith(COMPLEX)


def narrower(given: Type) -> str:
    return "float" if given.kind == "float" else "unsigned" if "unsigned" in given.name else "int"


def lanes_of(given: Type) -> range:
    """Empty if it is no vector."""
    return range(given.count if given.name[-1:].isdecimal() else 0)


def plain_body(value: str, stored: str) -> str:
    return f"{value} old = *cell; *cell = {stored}; return old;"


def last_match(pattern: str, options: Sequence[str], default: str) -> str:
    return str([default, *re.findall(pattern, " ".join(options))][-1])
