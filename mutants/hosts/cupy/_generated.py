"""The kernels that CuPy writes around marked snippets: seeing each compiled, and taking its launches."""

import dataclasses
import functools
import importlib
import re
from typing import Any

from kernelbite.devices.cuda.cupy_compiler import FunctionMaker, on_compile
from kernelbite.devices.source import Source
from kernelbite.mutants.hosts.cupy._launches import intercept
from kernelbite.mutants.hosts.host import Connection
from kernelbite.mutants.languages.snippets import MARKED, has_snippets

_MOST_BLOCKS = 2**31 - 1
_PASSES = {"-DFIRST_PASS=1": "_pass1", "-DSECOND_PASS=1": "_pass2"}
_AS_VARIABLES = {
    rf"#define REDUCE\(a, b\) \((?P<it>{MARKED})\)": (
        r"#define REDUCE(_x, _y) [&](_type_reduce a, _type_reduce b) { return (\g<it>); }(_x, _y)"
    ),
    rf"(?P<head>const _type_reduce &b\) const \{{\s*return )(?P<it>{MARKED})": r"\g<head>[&] { return (\g<it>); }()",
    rf"#define POST_MAP\(a\) +\((?P<it>{MARKED})\)": r"#define POST_MAP(_x) { _type_reduce &a = _x; (\g<it>); }",
}
"""A reduction's `a` and `b` are parameters of macros in one of CuPy's kernels, and of a method in another. Bound
alike in both, its snippets get the same mutants whichever kernel a call takes."""


def install(hooks: Connection) -> None:
    class Function(importlib.import_module("cupy.cuda.function").Function):  # type: ignore[misc]
        def __init__(self, source: Source, module: Any, name: str) -> None:
            super().__init__(module, name)
            self._source, self._name = source, name.removesuffix(_pass_of(source))

        def linear_launch(
            self, size: int, args: Any, shared_mem: int = 0, block_max_size: int = 128, *others: Any, **named: Any
        ) -> None:
            __tracebackhide__ = True
            plain = functools.partial(super().linear_launch, size, args, shared_mem, block_max_size, *others, **named)
            grid, block = (min(_MOST_BLOCKS, -(-size // block_max_size)),), (min(block_max_size, size),)
            intercept(hooks, plain, self._source, self._name, grid, block, args, shared_mem, *others, **named)

    def choose(source: Source) -> FunctionMaker | None:
        if not has_snippets(source.text):
            return None
        source = _to_mutate(source)
        hooks.programs.claim(source.text, older=True)
        return functools.partial(Function, source)

    on_compile(choose)


def _to_mutate(source: Source) -> Source:
    # Both passes of a reduction keep the user's name, which `--kernel` and the marks go by.
    text = re.sub(rf"(__global__ void \w+){_pass_of(source)}\(", r"\1(", source.text)
    for pattern, replacement in _AS_VARIABLES.items():
        text = re.sub(pattern, replacement, text)
    return dataclasses.replace(source, text=text)


def _pass_of(source: Source) -> str:
    """What CuPy has put after the kernel's name."""
    return "".join(_PASSES.get(option, "") for option in source.options)
