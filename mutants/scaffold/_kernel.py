"""Finding a kernel in a file, and the options with which it compiles."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelbite.core.c_lexer import lex
from kernelbite.core.errors import CompileError, InputError
from kernelbite.devices.device import Device
from kernelbite.devices.source import Source
from kernelbite.mutants.languages.c.compiled.excerpt import Excerpts
from kernelbite.mutants.languages.c.parse.tokens import ParseError
from kernelbite.mutants.languages.language import LANGUAGES, Origin
from kernelbite.mutants.languages.program import Parameter
from kernelbite.mutants.scaffold.wishes import Build

SECOND_AXIS = re.compile(r"get_(global|local|group)_id \( 1 \)|(blockIdx|threadIdx) \. y")
BLOCK_SIZE = r"(?i:(block|tile)_?(size|dim|width)?(_?x)?|(num_?|n)?threads(_?per_?block)?|(work_?)?group_?size)"
GRID_SIZE = r"(?i:num_?blocks|grid_?size(_?x)?)"

_UNDEFINED = re.compile(r"""identifier "(\w+)" is undefined|undeclared identifier '(\w+)'""")
_ADVICE = "-D NAME=VALUE defines a macro, and -I FOLDER tells where headers are"


@dataclass(frozen=True)
class Kernel:
    name: str
    """As C++ spells it, with its namespaces and a template's arguments."""
    parameters: tuple[Parameter, ...]
    cuda: bool
    code: str
    """Its tokens and those of what it uses, with a space between each two."""
    constants: dict[str, int]
    """The macros and constants that are plain whole numbers."""
    build: Build
    cut: bool
    """Its file does not compile whole."""
    notes: tuple[str, ...]

    @property
    def title(self) -> str:
        return self.name.partition("<")[0].rpartition("::")[2]

    @property
    def dynamic(self) -> bool:
        return bool(re.search(r"extern [^;{}]*__shared__|__shared__ extern", self.code))


def read_kernel(file: Path, text: str, name: str | None, build: Build, checker: Device) -> Kernel:
    """Macros that a tuner would define, such as `block_size_x`, are guessed."""
    guessed: dict[str, int] = {}
    while True:
        defines = [f"{macro}={value}" for macro, value in guessed.items()]
        try:
            kernel = _read(file, text, name, Build((*build.defines, *defines), build.folders), checker)
        except (CompileError, ParseError) as error:
            missing = {"".join(found) for found in _UNDEFINED.findall(str(error))} - guessed.keys()
            if not (more := {one: value for one in sorted(missing) if (value := _macro(one, text))}):
                raise type(error)(f"{error}\n{_ADVICE}") from None
            guessed |= more
        else:
            notes = [f"Guessed macros: {', '.join(defines)}. -D NAME=VALUE gives others."] * bool(defines)
            return dataclasses.replace(kernel, notes=(*kernel.notes, *notes))


def _macro(name: str, text: str) -> int:
    flat = not SECOND_AXIS.search(" ".join(lexeme.text for lexeme in lex(text)))
    usual = {
        r"tile_size(_[xyz])?|block_size_z|\w*unroll\w*": 1,
        r"(?i:block_?(size|dim)_?y)": 1 if flat else 16,
        BLOCK_SIZE: 64 if flat else 16,
        GRID_SIZE: 4,
    }
    return next((value for pattern, value in usual.items() if re.fullmatch(pattern, name)), 0)


def _read(file: Path, text: str, name: str | None, build: Build, checker: Device) -> Kernel:
    folders = (file.resolve().parent, *(folder.resolve() for folder in build.folders))
    options = (*(f"-I{folder}" for folder in folders), *(f"-D{define}" for define in build.defines))
    source, cuda, cut, notes = Source(checker.language, text, options), checker.language == "cuda", False, list[str]()
    if cuda:
        excerpts = Excerpts(file, options)
        name, notes = _instance(file, dict(_kernels(excerpts.words)), name)
        source, words, cut = dataclasses.replace(source, templates=(name,)), excerpts.words_of(name), True
        with contextlib.suppress(CompileError):
            checker.module(source)
            cut = False
        excerpt = excerpts.source(name)
        source, text = excerpt if cut else source, excerpt.text
    else:
        words = [lexeme.text for lexeme in lex(text)]
    try:
        checker.module(source)
    except CompileError as error:
        raise CompileError("\n".join([str(error), *notes])) from None
    language, origin = LANGUAGES[source.language], Origin(folders[0], [file])
    kernels = language.analyse(source, checker, origin, operators=["arithmetic"], listing=True).parameters
    name = _chosen(file, list(kernels), name)
    numbers = re.findall(
        r"(?:#\s*define\s+(\w+)[ \t]+|\bconst(?:expr)? [\w ]*?(\w+) *= *)\(?(\d+)[uU]?\b(?! *[-+*/<.])", text
    )
    constants = {macro or constant: int(value) for macro, constant, value in reversed(numbers)}
    constants |= {one[1]: int(one[2]) for define in build.defines if (one := re.fullmatch(r"(\w+)=(\d+)", define))}
    if cuda:
        arguments = zip(
            dict(_kernels(words)).get(name.partition("<")[0], ()), name.partition("<")[2].split(","), strict=False
        )
        constants |= {one.split()[-1]: int(x) for one, value in arguments if (x := value.strip(" >")).isdecimal()}
    return Kernel(name, kernels[name], cuda, " ".join(words), constants, build, cut, tuple(notes))


def _chosen(file: Path, kernels: Sequence[str], name: str | None) -> str:
    if not kernels:
        raise InputError(f"{file} holds no kernel; if a condition hides it, -D NAME=VALUE defines a macro")
    matches = [one for one in kernels if one == name] or [
        one for one in kernels if name is None or one.endswith(f"::{name}")
    ]
    if len(matches) != 1:
        raise InputError(f"{file} holds {', '.join(kernels)}; --kernel picks one")
    return matches[0]


def _instance(file: Path, kernels: dict[str, list[str]], name: str | None) -> tuple[str, list[str]]:
    """The kernel's whole name, and a note if a template's arguments had to be guessed."""
    wanted, angle, given = (name or "").partition("<")
    plain = [one for one, parameters in kernels.items() if not parameters]
    chosen = _chosen(file, list(kernels), wanted.strip() or (plain[0] if len(plain) == 1 else None))
    if angle or not kernels[chosen]:
        return chosen + angle + given, []
    arguments = []
    for kind, *_, parameter in (one.split() * 2 for one in kernels[chosen] if "=" not in one):
        is_block = re.fullmatch(BLOCK_SIZE, parameter)
        usual = {"typename": "float", "class": "float", "bool": "true"}
        arguments.append(usual.get(kind, "32" if is_block else "4"))
    instance = f"{chosen}<{', '.join(arguments)}>"
    return instance, [f"The template's arguments are guessed: --kernel '{instance}' is the way to give others."]


def _kernels(words: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    """Each that is defined, with its namespaces, and its parameters as a template."""
    scopes: list[str] = []
    head: list[str] = []
    depth = 0
    for word in words:
        depth += (word == "(") - (word == ")")
        if depth > (word == "("):
            continue
        if word == "{":
            text = " ".join(head)
            if "__global__" in head and (name := re.search(r"__global__ .*?\b(?!__\w+__ )(\w+) \(", f" {text}")):
                template = re.search(r"template < (.+?) > (?:static |inline |void |__\w+__ )", text)
                yield "::".join([*filter(None, scopes), name[1]]), template[1].split(" , ") if template else []
            scopes.append("".join(head[head.index("namespace") + 1 :]) if "namespace" in head else "")
        elif word == "}":
            del scopes[-1:]
        head = [] if word in ("{", "}", ";") else head if word.startswith("#") else [*head, word]
