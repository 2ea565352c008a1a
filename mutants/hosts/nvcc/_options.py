"""Those of a build's flags that bear on a kernel, as the options of a source: one word each, good in any folder."""

import re
from collections.abc import Iterator

from kernelbite.devices.nvcc.compiles import Compile

_SPELLINGS = {
    "-I": "--include-path", "-D": "--define-macro", "-U": "--undefine-macro", "-isystem": "--system-include",
    "-include": "--pre-include", "-std": "--std", "-ccbin": "--compiler-bindir", "-Xcompiler": "--compiler-options",
    "-Xptxas": "--ptxas-options", "-Xcicc": "", "-Xcudafe": "", "--fmad": "-fmad", "--ftz": "-ftz",
    "--prec-div": "-prec-div", "--prec-sqrt": "-prec-sqrt", "-dopt": "--dopt",
}  # fmt: skip
"""Those that take a value, and their other names."""
_USUAL = {other: name for name, other in _SPELLINGS.items()} | {name: name for name in _SPELLINGS}
_PATHS = ("-I", "-isystem", "-include")
_SWITCHES = re.compile(r"--?(use_fast_math|(expt-)?extended-lambda|expt-relaxed-constexpr|allow-unsupported-compiler)")
_OF_THE_HOSTS_COMPILER = re.compile(r"-[DUI].+|-f(openmp|(un)?signed-char|short-enums|pack-struct.*)|-m.+")


def options_of(compile: Compile) -> tuple[str, ...]:
    return (str(compile.nvcc), *_options(compile, list(compile.flags)))


def _options(compile: Compile, words: list[str]) -> Iterator[str]:
    while words:
        word = words.pop(0)
        name, _, value = (word[:2], "", word[2:].removeprefix("=")) if word[:2] in _SPELLINGS else word.partition("=")
        if _SWITCHES.fullmatch(word):
            yield word
        elif name in _USUAL:
            name, value = _USUAL[name], value or (words.pop(0) if words else "")
            if name in _PATHS:
                joint = "" if name == "-I" else "="
                yield from (f"{name}{joint}{_found(compile, name, path)}" for path in value.split(",") if path)
            elif name == "-Xcompiler":
                inner = [
                    one for one in re.split(r"[,\s]+", value.strip("'\"")) if _OF_THE_HOSTS_COMPILER.fullmatch(one)
                ]
                words[:0] = [one for one in inner if one[:2] in _SPELLINGS]
                yield from (f"{name}={one}" for one in inner if one[:2] not in _SPELLINGS)
            elif name in ("-D", "-U"):
                yield from (name + one for one in ([value] if re.search(r"[\"'(\\]", value) else value.split(",")))
            else:
                yield f"{name}={value}"


def _found(compile: Compile, option: str, path: str) -> str:
    """A header to be read first may be one of those that the folders hold."""
    whole = (compile.folder / path).resolve()
    return path if option == "-include" and not whole.exists() else str(whole)
