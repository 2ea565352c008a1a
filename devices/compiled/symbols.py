"""The names of compiled kernels and variables, as C++ spells them."""

import ctypes
import functools
import itertools
import re
from collections.abc import Iterator

_ENTRY = re.compile(r"\.entry\s+([\w$]+)")
_FUNCTION = re.compile(r"^(?=(?:\.\w+ )?\.(?:entry|func)\b)", re.MULTILINE)
_DEFINED = re.compile(r"(?:\.\w+ )?\.(?:entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)[^;{]*\{")
_BY_ADDRESS = ".callprototype"
_VARIABLE = re.compile(r"^(?:\.visible |\.weak )?\.(?:global|const) [^=;\[]*?([\w$]+)\s*[=;\[]", re.MULTILINE)
_PRIVATE = re.compile(r"\(anonymous namespace\)::|\b_(?:INTERNAL|GLOBAL__N)_\w+::|\[abi:\w+\]")
_ADDRESS = re.compile(r"&\(([\w:]+)\([^()]*\)\)")
"""A function as a template's argument, which is demangled with its parameters."""
_DEPTH = {"(": 1, "<": 1, "[": 1, ")": -1, ">": -1, "]": -1}


def kernels_in(ptx: str) -> list[str]:
    return _ENTRY.findall(ptx)


def calling_by_address(ptx: str) -> set[str]:
    """The kernels that may call a function through a pointer, which is good only in the module that it came from."""
    if _BY_ADDRESS not in ptx:
        return set()
    parts = [part for part in _FUNCTION.split(ptx) if _BY_ADDRESS in part]
    in_kernels = [kernels_in(part) for part in parts]
    return {name for names in in_kernels for name in names} if all(in_kernels) else set(kernels_in(ptx))


def lines_of(ptx: str, kernel: str) -> set[tuple[str, int]]:
    """The files and lines from which it was compiled, and the functions that it may call."""
    parts = {head[1]: part for part in _FUNCTION.split(ptx) if (head := _DEFINED.match(part))}
    reached = [kernel] if kernel in parts else []
    for name in reached:  # it grows meanwhile
        called = re.findall(r"[\w$]+", parts[name])
        called += [one for one in parts if _BY_ADDRESS in parts[name] and not kernels_in(parts[one])]
        reached += [one for one in dict.fromkeys(called) if one in parts and one not in reached]
    files = dict(re.findall(r'\.file\s+(\d+) "([^"]*)"', ptx))
    places = (place for name in reached for place in re.findall(r"(?:\.loc|inlined_at)\s+(\d+) (\d+)", parts[name]))
    return {(files[file], int(line)) for file, line in places if file in files}


def variables_in(ptx: str) -> list[str]:
    return _VARIABLE.findall(ptx)


@functools.cache
def spelled(symbol: str) -> str:
    """Less the namespaces that the compiler makes up, which differ from one build to the next."""
    if not symbol.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6").__cxa_demangle
    demangle.restype = ctypes.c_char_p
    return _PRIVATE.sub("", (demangle(symbol.encode(), None, None, None) or symbol.encode()).decode())


@functools.cache
def expression_for(symbol: str) -> str:
    """What names this one kernel among its overloads and instances: `(void (*)(float*, int)) demo::scale<float>`."""
    text = spelled(symbol)
    if not text.endswith(")"):
        return text
    opener = max(_outside_brackets(text, "("))
    name = text[max(_outside_brackets(text[:opener], " "), default=-1) + 1 : opener]
    return f"(void (*){text[opener:]}) " + _ADDRESS.sub(r"&\1", name)


def qualified_name(expression: str) -> str:
    """`demo::scale<float>`."""
    return expression[min(_outside_brackets(expression, " "), default=-1) + 1 :]


def launch_name(expression: str) -> str:
    """`scale<float>`, as reports call it."""
    name = qualified_name(expression)
    return name[max(_outside_brackets(name, ":"), default=-1) + 1 :]


def parameter_types(expression: str) -> list[str]:
    """There are none to be had of a kernel that is `extern "C"`."""
    listed = expression.removesuffix(qualified_name(expression))[len("(void (*)(") : -len(")) ")]
    commas = [-1, *_outside_brackets(listed, ","), len(listed)]
    return [listed[start + 1 : stop].strip() for start, stop in itertools.pairwise(commas) if listed]


def _outside_brackets(text: str, wanted: str) -> Iterator[int]:
    depth = 0
    for at, letter in enumerate(text):
        if letter == wanted and not depth:
            yield at
        depth += _DEPTH.get(letter, 0)
