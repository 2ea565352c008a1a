"""A program with its includes read in, its conditions decided and its macros expanded.

What comes out is both parsed and compiled, so no code can reach a device unseen and without its loop budgets.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelbite.gpu_impl._devices.source import Source
from kernelbite.mutants._sites import conditions, dialects
from kernelbite.mutants._sites.lexer import File, Lexeme, Span, Token, is_name, lex
from kernelbite.mutants._sites.macros import Macros
from kernelbite.mutants._sites.tracing import Tracer

OPTIONS_LABEL = "<options>"

_DEEPEST_INCLUDE = 100
_OPTION = re.compile(r"(-D|-U|-I|--define-macro|--undefine-macro|--include-path|--pre-include|-include)=?(.*)", re.S)
_SHORT = {"--define-macro": "-D", "--undefine-macro": "-U", "--include-path": "-I", "--pre-include": "-include"}


@dataclass
class Expanded:
    tokens: list[Token] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    """The options that are left to the compiler."""
    headers: list[str] = field(default_factory=list)
    """Includes that are left to the compiler."""
    assumed_undefined: set[str] = field(default_factory=set)
    included: set[Path] = field(default_factory=set)


def preprocess(source: Source, tracer: Tracer, predefined: Mapping[str, str], hints: Sequence[Path]) -> Expanded:
    return _Preprocessor(source, tracer).run(predefined, hints)


class _Preprocessor:
    def __init__(self, source: Source, tracer: Tracer) -> None:
        self._source = source
        self._tracer = tracer
        self._result = Expanded()
        self._macros = Macros()
        self._folders: list[Path] = []
        self._once: set[Path] = set()
        self._pending: list[Token] = []
        self._built_in = dialects.header_macros(source.language)

    def run(self, predefined: Mapping[str, str], hints: Sequence[Path]) -> Expanded:
        known = dialects.compiler_macros(self._source, predefined)
        self._read_invented("<compiler>", [f"#define {name} {value}" for name, value in known.items()])
        self._compiler_macros = set(self._macros)
        self._read_invented(OPTIONS_LABEL, self._take_options())
        self._read(*self._tracer.trace(self._source.text, hints), ())
        self._flush()
        return self._result

    def _take_options(self) -> list[str]:
        """The directives for which options stand."""
        words = list(self._source.options)
        if self._source.language == "opencl":
            words = re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", " ".join(words))
        directives = []
        while words:
            word = words.pop(0)
            if not (option := _OPTION.fullmatch(word.strip())):
                self._result.options.append(word)
                continue
            flag = _SHORT.get(option[1], option[1])
            value = option[2].strip() or (words.pop(0) if words else "")
            plain = "".join(shlex.split(value)) if re.fullmatch(r"""[^"']*(".*"|'.*')""", value) else value
            if flag == "-I":
                self._folders.append(Path(plain))
                self._result.options += [f"-I{value}"]
            elif flag == "-D":
                name, equals, body = (plain if self._source.language == "opencl" else value).partition("=")
                directives.append(f"#define {name} {body if equals else 1}")
            else:
                directives.append(f"#undef {plain}" if flag == "-U" else f'#include "{plain}"')
        return directives

    def _read_invented(self, label: str, lines: Sequence[str]) -> None:
        text = "\n".join(lines)
        self._read_file(File(label, label, text, lex(text), library=True), ())

    def _read_file(self, file: File, within: tuple[Path, ...]) -> None:
        self._read(file.lexemes, [Span(file, lexeme.start, lexeme.end) for lexeme in file.lexemes], within)

    def _read(self, lexemes: Sequence[Lexeme], spans: Sequence[Span], within: tuple[Path, ...]) -> None:
        lines: list[list[Token]] = []
        for index, (lexeme, span) in enumerate(zip(lexemes, spans, strict=True)):
            if lexeme.opens_line:
                lines.append([])
            lines[-1].append(Token(lexeme.text, (span,), lexeme.start != lexemes[index - 1].end))
        # For each open #if: its token, whether this branch is taken, and whether a later one may be.
        opened: list[tuple[Token, bool, bool]] = []
        for line in lines:
            active = not opened or opened[-1][1]
            name = line[1].text if len(line) > 1 else ""
            if line[0].text != "#":
                self._pending += line if active else ()
            elif name in ("if", "ifdef", "ifndef"):
                taken = active and self._holds(line, within)
                opened.append((line[0], taken, active and not taken))
            elif name in ("elif", "elifdef", "elifndef", "else", "endif"):
                if not opened:
                    raise line[0].error(f"#{name} has no #if")
                start, _, undecided = opened.pop()
                if name != "endif":
                    taken = undecided and (name == "else" or self._holds(line, within))
                    opened.append((start, taken, undecided and not taken))
            elif active:
                self._obey(name, line, within)
        if opened:
            raise opened[-1][0].error("#if has no #endif")

    def _obey(self, name: str, line: list[Token], within: tuple[Path, ...]) -> None:
        rest = line[2:]
        if name in ("", "line", "warning") or name.isdigit():
            return
        self._flush()
        if name == "define" and rest:
            self._macros.define(rest)
            self._result.assumed_undefined.discard(rest[0].text)
        elif name == "undef" and rest:
            self._macros.pop(rest[0].text, None)
        elif name == "include" and rest:
            self._include(line, within)
        elif name == "pragma":
            if _joined(rest) == "once":
                self._once.update(within[-1:])
            else:
                rest = self._macros.expand(rest) if rest and rest[0].text == "unroll" else rest
                self._result.tokens.append(Token("#pragma " + " ".join(token.text for token in rest), line[0].path))
        else:
            raise line[0].error(_joined(line) if name == "error" else f"cannot understand `{_joined(line)}`")

    def _include(self, line: list[Token], within: tuple[Path, ...]) -> None:
        spelled = _joined(self._macros.expand(line[2:]) if is_name(line[2].text) else line[2:])
        name = spelled[1:-1]
        path = self._find(name, within)
        if self._source.language == "cuda" and dialects.is_toolkit_header(name, found=path is not None):
            self._pass_on(spelled, line[0])
        elif path is None:
            raise line[0].error(f"cannot find the header {spelled}")
        elif len(within) > _DEEPEST_INCLUDE:
            raise line[0].error(f"{spelled} includes itself without end")
        elif path not in self._once:
            try:
                file = self._tracer.read(path)
            except OSError as error:
                raise line[0].error(f"cannot read the header {spelled}: {error}") from None
            self._result.included.add(path)
            self._read_file(file, (*within, path))

    def _pass_on(self, spelled: str, at: Token) -> None:
        """Leave an include to the compiler, with the macros that may configure it."""
        settings = {
            name: " ".join(token.text for token in macro.body)
            for name, macro in self._macros.items()
            if macro.parameters is None and name not in self._compiler_macros and dialects.configures_toolkit(name)
        }
        lines = [f"#define {name} {body}" for name, body in settings.items()]
        lines += [f"#include {spelled}", *(f"#undef {name}" for name in settings)]
        self._result.tokens += [Token(line, at.path) for line in lines]
        self._result.headers.append(spelled[1:-1])

    def _find(self, name: str, within: tuple[Path, ...]) -> Path | None:
        folders = (*(path.parent for path in within[-1:]), *self._folders, Path.cwd())
        return next(((folder / name).resolve() for folder in folders if (folder / name).is_file()), None)

    def _is_defined(self, name: str) -> bool:
        if name in self._macros or name in self._built_in or name == "__has_include":
            return True
        self._result.assumed_undefined.add(name)
        return False

    def _holds(self, line: list[Token], within: tuple[Path, ...]) -> bool:
        directive, rest = line[1].text, line[2:]
        if directive.endswith("def") and rest:
            return self._is_defined(rest[0].text) != directive.endswith("ndef")
        try:
            tokens = self._answered(self._macros.expand(self._answered(rest, within)), within)
            words = [self._built_in.get(token.text, token.text) for token in tokens]
            self._result.assumed_undefined.update(filter(is_name, words))
            return bool(conditions.evaluate(words))
        except (ValueError, IndexError):
            raise line[0].error(f"cannot evaluate `{_joined(line)}`") from None

    def _answered(self, tokens: Sequence[Token], within: tuple[Path, ...]) -> list[Token]:
        """`tokens` with `defined` and `__has_include` replaced by their answers."""
        result = []
        waiting = list(tokens)
        while waiting:
            token = waiting.pop(0)
            if token.text in ("defined", "__has_include"):
                count = [one.text for one in waiting].index(")") + 1 if waiting[0].text == "(" else 1
                asked = _joined(waiting[:count]).strip('()<>" ')
                del waiting[:count]
                answer = self._is_defined(asked) if token.text == "defined" else self._find(asked, within) is not None
                token = Token(str(int(answer)), token.path)
            result.append(token)
        return result

    def _flush(self) -> None:
        tokens = self._macros.expand(self._pending)
        self._pending = []
        index = 0
        while index < len(tokens):
            token = tokens[index]
            if token.text == "_Pragma" and index + 3 < len(tokens):
                token = Token("#pragma " + tokens[index + 2].text[1:-1].replace('\\"', '"'), token.path)
                index += 3
            self._result.tokens.append(token)
            index += 1


def _joined(tokens: Sequence[Token]) -> str:
    return "".join(" " * token.spaced + token.text for token in tokens).strip()
