"""A program with its includes read in, its conditions decided and its macros expanded.

What comes out is both parsed and compiled, so no code can reach a device unseen and without its loop budgets.
"""

import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelbite.core.c_lexer import SPLICE, Lexeme, lex
from kernelbite.core.errors import KernelbiteError
from kernelbite.devices.device import Device
from kernelbite.devices.source import Source
from kernelbite.mutants.languages.c.dialects import DIALECTS
from kernelbite.mutants.languages.c.parse import built_ins, conditions, limits
from kernelbite.mutants.languages.c.parse._headers import Headers
from kernelbite.mutants.languages.c.parse._macros import Macro, Macros
from kernelbite.mutants.languages.c.parse.options import Quoted, read_options
from kernelbite.mutants.languages.c.parse.questions import Question, ask
from kernelbite.mutants.languages.c.parse.tokens import File, ParseError, Span, Token, is_name
from kernelbite.mutants.languages.c.parse.tracing import Traced, Tracer

OPTIONS_LABEL = "<options>"

_DEEPEST_INCLUDE = 100
_COMPILER = File("<compiler>", "<compiler>", "", [], library=True)
_COUNTING = ("__LINE__", "__COUNTER__")


@dataclass
class Expanded:
    tokens: list[Token] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    """The options that are left to the compiler."""
    answers: dict[Question, str] = field(default_factory=dict)
    included: set[Path] = field(default_factory=set)
    missed: set[Path] = field(default_factory=set)
    inclusions: dict[tuple[File, int], Path] = field(default_factory=dict)
    """The header of the project that each include names, by the place of its `#`."""


def preprocess(source: Source, tracer: Tracer, device: Device, traced: Traced) -> Expanded:
    """The program is read with a guess for each open question, and again until the compiler has answered them all."""
    answers: dict[Question, str] = {}
    while True:
        reader = _Preprocessor(source, tracer, device, answers)
        try:
            reader.run(*traced)
        except ParseError:
            if not reader.open:
                raise
        if not reader.open:
            return reader.result
        try:
            answers |= ask(device, list(reader.open))
        except KernelbiteError:  # the one that does not compile may lie in a branch that only a guess led to
            question, at = next(iter(reader.open.items()))
            try:
                answers |= ask(device, [question])
            except KernelbiteError as error:
                raise at.error(f"cannot evaluate `{question.text}`: {error}") from None


def preprocess_by_guess(path: Path, source: Source, tracer: Tracer, device: Device) -> Expanded:
    """The file, with the options of `source`, as if the compiler defined no macro itself."""
    reader, file = _Preprocessor(source, tracer, device, {}), tracer.read(path)
    reader.run(file.lexemes, [Span(file, lexeme.start, lexeme.end) for lexeme in file.lexemes], (path,))
    return reader.result


class _Preprocessor:
    def __init__(self, source: Source, tracer: Tracer, device: Device, answers: dict[Question, str]) -> None:
        self._source = source
        self._dialect = DIALECTS[source.language]
        self._tracer = tracer
        self._answers = answers
        self._options = read_options(source)
        self._headers = Headers(self._options.folders, device, answers)
        self.result = Expanded(options=self._options.left, missed=self._headers.missed)
        self.open: dict[Question, Token] = {}
        """What had to be guessed, and where."""
        self._macros = Macros(self._built_in)
        self._undefined: set[str] = set()
        self._pushed: dict[str, list[Macro | None]] = defaultdict(list)
        self._passed_on: tuple[str, ...] = ()
        self._counter = itertools.count()
        self._once: set[Path] = set()
        self._pending: list[Token] = []
        self._tokens_read = 0

    def run(self, lexemes: Sequence[Lexeme], spans: Sequence[Span], within: tuple[Path, ...] = ()) -> None:
        self._read_invented(OPTIONS_LABEL, list(self._option_directives()))
        self._read(self._source.text, lexemes, spans, within)
        self._flush()

    def _answer(self, question: Question, at: Token, guess: Callable[[], str]) -> str:
        if question not in self._answers:
            self.open.setdefault(question, at)
            return guess()
        self.result.answers[question] = self._answers[question]
        return self._answers[question]

    def _option_directives(self) -> Iterator[str]:
        quoted = [one for one in self._options.directives if isinstance(one, Quoted)]
        names = {one.head.partition("(")[0] for one in quoted}
        words = tuple(word for one in quoted for word in one.words)
        # The body is wanted as it is written, before the compiler's own macros change it.
        inner = sorted(set(re.findall(r"\b[A-Za-z_]\w*", " ".join(words))) - names - {"defined"})
        at = Token("", (Span(File(OPTIONS_LABEL, OPTIONS_LABEL, "", []), 0, 0),))
        for one in self._options.directives:
            if isinstance(one, str):
                yield one
            elif "(" in one.head and re.search(r"#|\.\.\.", "".join(one.words)):
                raise at.error(f"cannot ask the compiler how it reads {' '.join(one.words)}; define it in the source")
            else:
                options = (*self._options.left, *words)
                question = Question("expansion", one.head, options, tuple(f"#undef {name}" for name in inner))
                yield f"#define {one.head} {self._answer(question, at, str)}"

    def _built_in(self, name: Token) -> Token:
        if name.text in _COUNTING:
            value = str(name.line if name.text == "__LINE__" else next(self._counter))
        elif built_ins.VERSION_MACRO.fullmatch(name.text) and name.text not in self._undefined:
            question = Question("expansion", name.text, tuple(self._options.left), self._passed_on)
            value = self._answer(question, name, lambda: "1")
        else:
            return name
        return Token(value, (*name.path, Span(_COMPILER, 0, 0)), name.spaced) if re.fullmatch(r"\d\w*", value) else name

    def _read_invented(self, label: str, lines: Sequence[str]) -> None:
        text = "\n".join(lines)
        self._read_file(File(label, label, text, lex(text), library=True), ())

    def _read_file(self, file: File, within: tuple[Path, ...]) -> None:
        self._read(file.text, file.lexemes, [Span(file, lexeme.start, lexeme.end) for lexeme in file.lexemes], within)

    def _read(self, text: str, lexemes: Sequence[Lexeme], spans: Sequence[Span], within: tuple[Path, ...]) -> None:
        # For each open #if: its token, whether this branch is taken, and whether a later one may be.
        opened: list[tuple[Token, bool, bool]] = []
        shift = 0
        for line in _lines(text, lexemes, spans):
            self._tokens_read += len(line)
            if self._tokens_read > limits.TOKENS:
                raise limits.too_much(line[0], "the source and its headers have too many tokens", limits.TOKENS)
            for token in line if shift else ():
                token.line += shift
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
            elif active and (name == "line" or name.isdigit()):
                for number in self._macros.expand(line[1 + (name == "line") :])[:1]:
                    shift += int(number.text) - line[-1].line - 1 if number.text.isdecimal() else 0
            elif active:
                self._obey(name, line, within)
        if opened:
            raise opened[-1][0].error("#if has no #endif")

    def _obey(self, name: str, line: list[Token], within: tuple[Path, ...]) -> None:
        rest = line[2:]
        if name in ("", "warning"):
            return
        self._flush()
        if name == "define" and rest:
            self._macros.define(rest)
        elif name == "undef" and rest:
            self._macros.pop(rest[0].text, None)
            self._undefined.add(rest[0].text)
        elif name == "include" and rest:
            self._include(line, within)
        elif name == "pragma":
            self._pragma(line[0], rest, within)
        else:
            raise line[0].error(_joined(line) if name == "error" else f"cannot understand `{_joined(line)}`")

    def _pragma(self, at: Token, words: list[Token], within: tuple[Path, ...]) -> None:
        if _joined(words) == "once":
            self._once.update(within[-1:])
        elif stacking := re.fullmatch(r'(push|pop)_macro ?\( ?"(\w+)" ?\)', _joined(words)):
            name = stacking[2]
            if stacking[1] == "push":
                self._pushed[name].append(self._macros.get(name))
            elif self._pushed[name]:
                self._macros.pop(name, None)
                self._macros.update({name: macro} if (macro := self._pushed[name].pop()) else {})
        else:
            words = self._macros.expand(words) if words and words[0].text == "unroll" else words
            self.result.tokens.append(Token("#pragma " + " ".join(token.text for token in words), at.path))

    def _include(self, line: list[Token], within: tuple[Path, ...]) -> None:
        spelled = _joined(self._macros.expand(line[2:]) if is_name(line[2].text) else line[2:])
        path = self._headers.find(spelled, line[0], within)
        if self._dialect.leaves_to_compiler(spelled[1:-1], path):
            self._pass_on(spelled, line[0])
            self._read_invented(spelled, self._dialect.loop_macros(path) if path else [])
        elif path is None:
            raise line[0].error(f"cannot find the header {spelled}")
        elif len(within) > _DEEPEST_INCLUDE:
            raise line[0].error(f"{spelled} includes itself without end")
        elif path in self._once:
            self.result.inclusions[line[0].path[0].file, line[0].path[0].start] = path
        else:
            try:
                if path.stat().st_size > limits.CHARACTERS:
                    raise limits.too_much(line[0], f"{spelled} has too many characters", limits.CHARACTERS)
                file = self._tracer.read(path)
            except OSError as error:
                raise line[0].error(f"cannot read the header {spelled}: {error}") from None
            self.result.included.add(path)
            self.result.inclusions[line[0].path[0].file, line[0].path[0].start] = path
            self._read_file(file, (*within, path))

    def _pass_on(self, spelled: str, at: Token) -> None:
        """Leave an include to the compiler, with the macros that may configure it."""
        settings = {
            name: " ".join(token.text for token in macro.body)
            for name, macro in self._macros.items()
            if macro.parameters is None and built_ins.configures_toolkit(name)
        }
        lines = [f"#define {name} {body}" for name, body in settings.items()]
        lines += [f"#include {spelled}", *(f"#undef {name}" for name in settings)]
        self.result.tokens += [Token(line, at.path) for line in lines]
        self._passed_on += tuple(lines)

    def _holds(self, line: list[Token], within: tuple[Path, ...]) -> bool:
        """We put in what the program itself defines. What is then not plain arithmetic goes to the compiler."""
        directive, rest = line[1].text, line[2:]
        if directive.endswith("def") and rest:
            words = [*(["!"] if directive.endswith("ndef") else []), self._defined(rest[0].text)]
        else:
            words = list(self._left_of_condition(self._macros.expand(rest, condition=True), within))
        with contextlib.suppress(ValueError, IndexError):
            return bool(conditions.evaluate(words))
        text, options = " ".join(words), self._options
        searching = options.searching if "__has_include" in text and not self._dialect.compiler_includes else ()
        question = Question("condition", text, (*options.left, *searching), self._passed_on)
        return self._answer(question, line[0], lambda: _guess(words)) == "1"

    def _defined(self, name: str) -> str:
        if name in self._macros or name in _COUNTING:
            return "1"
        return "0" if name in self._undefined else f"defined({name})"

    def _left_of_condition(self, tokens: Sequence[Token], within: tuple[Path, ...]) -> Iterator[str]:
        index = 0
        while index < len(tokens):
            token, end = tokens[index], index + 1
            if token.text == "defined" or token.text.startswith(("__has_", "__is_")):
                closers = (at + 1 for at in range(end, len(tokens)) if tokens[at].text == ")")
                bracketed = end < len(tokens) and tokens[end].text == "("
                end = next(closers, len(tokens)) if bracketed else end + (token.text == "defined")
                operand = _joined(tokens[index + 1 : end]).strip("() ")
                if token.text == "defined":
                    yield self._defined(operand)
                elif token.text == "__has_include":
                    yield self._headers.has_include(operand, within)
                else:
                    yield _joined(tokens[index:end])
            else:
                yield "0" if token.text in self._macros or token.text in self._undefined else token.text
            index = end

    def _flush(self) -> None:
        tokens = self._macros.expand(self._pending)
        self._pending = []
        index = 0
        while index < len(tokens):
            token = tokens[index]
            if token.text == "_Pragma" and index + 3 < len(tokens):
                token = Token("#pragma " + tokens[index + 2].text[1:-1].replace('\\"', '"'), token.path)
                index += 3
            self.result.tokens.append(token)
            if len(self.result.tokens) > limits.TOKENS:
                raise limits.too_much(token, "the program has too many tokens", limits.TOKENS)
            index += 1


def _lines(text: str, lexemes: Sequence[Lexeme], spans: Sequence[Span]) -> Iterator[list[Token]]:
    line: list[Token] = []
    number, start, end = 1, 0, 0
    for lexeme, span in zip(lexemes, spans, strict=True):
        if lexeme.opens_line and line:
            yield line
            line = []
        number += text.count("\n", start, lexeme.start)
        gap = text[end : lexeme.start]
        line.append(Token(lexeme.text, (span,), bool(SPLICE.sub("", gap) if "\\" in gap else gap), line=number))
        start, end = lexeme.start, lexeme.end
    if line:
        yield line


def _guess(words: Sequence[str]) -> str:
    """The answer if the compiler defines nothing. It only decides which questions are asked together."""
    try:
        return str(int(bool(conditions.evaluate(["0" if re.match(r"[A-Za-z_]", word) else word for word in words]))))
    except (ValueError, IndexError):
        return "0"


def _joined(tokens: Sequence[Token]) -> str:
    return "".join(" " * token.spaced + token.text for token in tokens).strip()
