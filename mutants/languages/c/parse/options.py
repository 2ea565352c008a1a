"""A compiler's options, sorted into those that we carry out and those that are left to it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kernelbite.devices.source import Source
from kernelbite.mutants.languages.c.dialects import DIALECTS

_WORD = re.compile(r"""(?:\\.|"(?:\\.|[^"\\])*"|'[^']*'|\S)+""", re.S)
_OPTION = re.compile(
    r"""["']?(-D|-U|-I|--define-macro|--undefine-macro|--include-path|--pre-include|-include)=?(.*)""", re.S
)
_SHORT = {"--define-macro": "-D", "--undefine-macro": "-U", "--include-path": "-I", "--pre-include": "-include"}
_HEAD = re.compile(r"""[\s"']*([\w$]+(?:\([^()]*\))?)""")
_NEEDS_QUOTING = re.compile(r"""["'\\\s]""")
_STRICT_WARNINGS = ("-Werror", "--Werror", "--warning-as-error", "all-warnings", "-w", "--disable-warnings")


class Quoted(NamedTuple):
    """A definition with quotes or spaces in it, which each compiler reads in its own way."""

    head: str
    """The macro's name, and its parameters."""
    words: tuple[str, ...]


@dataclass
class CompilerOptions:
    directives: list[str | Quoted] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    searching: list[str] = field(default_factory=list)
    """The options that name `folders`."""
    left: list[str] = field(default_factory=list)


def read_options(source: Source) -> CompilerOptions:
    dialect = DIALECTS[source.language]
    words = iter(_WORD.findall(" ".join(source.options)) if dialect.joins_options else source.options)
    options = CompilerOptions()
    for word in words:
        if not (option := _OPTION.fullmatch(word.strip())):
            options.left.append(word)
            continue
        flag = _SHORT.get(option[1], option[1])
        given = (word,) if option[2].strip() else (word, next(words, ""))
        value = option[2].strip() or given[-1]
        unquoted = re.sub(r"""^'|'$|\"""", "", value)
        options.left += given if dialect.keeps_definitions and flag in ("-D", "-U") else ()
        if flag == "-I":
            options.folders.append(Path(unquoted))
            options.searching += given
            options.left += given if dialect.compiler_includes else ()
        elif flag != "-D":
            options.directives.append(f"#undef {unquoted}" if flag == "-U" else f'#include "{unquoted}"')
        elif _NEEDS_QUOTING.search(value) and (head := _HEAD.match(value)):
            options.directives.append(Quoted(head[1], given))
        else:
            name, equals, body = value.partition("=")
            options.directives.append(f"#define {name} {body if equals else 1}")
    options.folders += dialect.implied_folders()
    return options


def without_warnings(options: Sequence[str]) -> tuple[str, ...]:
    return (*(option for option in options if option.split("=")[0] not in _STRICT_WARNINGS), "-w")
