"""From a range of expanded tokens to a place in the user's file, and from there to an id."""

import functools
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from kernelbite.mutants._sites.lexer import File, Span, Token, shared_depth
from kernelbite.mutants._sites.plan import Parts

_DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_DEFINITION = r"\w[\s*&]+({})\s*\([^;{{}}]*\)[\s\w]*\{{"
_END = re.compile(r"[;{}]")


@dataclass(frozen=True)
class Spelling:
    """Where a range of tokens was written."""

    span: Span
    depth: int

    @property
    def key(self) -> tuple[File, int, int]:
        return self.span.file, self.span.start, self.span.end


class Places:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self._tokens = tokens

    def spelling(self, tokens: range, pivot: int | None = None) -> Spelling:
        """With no pivot, what is all of a macro's expansion counts as written at the invocation."""
        first, last = self._tokens[tokens.start], self._tokens[tokens.stop - 1]
        depth = shared_depth(first, last)
        if pivot is not None:
            depth = min(depth, shared_depth(first, self._tokens[pivot]), shared_depth(last, self._tokens[pivot]))
        else:
            around = (
                *self._tokens[max(tokens.start - 1, 0) : tokens.start],
                *self._tokens[tokens.stop : tokens.stop + 1],
            )
            while depth and not first.path[depth - 1].parameter:
                if any(token.path[depth - 1 : depth] == first.path[depth - 1 : depth] for token in around):
                    break
                depth -= 1
        return Spelling(self._span(tokens, depth), depth)

    def _span(self, tokens: range, depth: int) -> Span:
        return self._tokens[tokens.start].path[depth].through(self._tokens[tokens.stop - 1].path[depth])

    def shown(self, parts: Parts, spelling: Spelling) -> str:
        """`parts`, with its ranges as the user wrote them."""
        return "".join(part if isinstance(part, str) else self._written(part, spelling) for part in parts)

    def _written(self, tokens: range, spelling: Spelling) -> str:
        span = self._span(tokens, spelling.depth)
        return span.file.text[span.start : span.end]

    def identity(self, spelling: Spelling, function: str, name_token: int, replacement: str) -> str:
        """A hash of the statement that holds the place, and of which one it is among those that read the same."""
        span = spelling.span
        code = span.file.code
        name = self._tokens[name_token].path[0]
        if name.file.library and (literal := _literal_around(span)):  # a snippet, in however many kernels
            start, end, twins = literal
            function, before, after = f"/{twins}", code[start : span.start], code[span.end : end]
        elif span.definition:
            function, body = span.definition
            before, after = code[body.start : span.start], code[span.end : body.end]
        else:
            name = name if name.file is span.file else _definition_before(function, span) or name
            # As it was written, so that the variants of a template share their mutants whatever they are called.
            function = name.file.text[name.start : name.end] if name.file is span.file else ""
            function += f"/{namesakes(function, name)}" if function else ""
            start = name.start if name.file is span.file and name.start <= span.start else 0
            stop = _END.search(code, span.end)
            before = _DIRECTIVE.sub("", code[start : span.start])
            after = _DIRECTIVE.sub("", code[span.end : stop.start() if stop else None])
        *earlier, head = _END.split(_squeezed(before))
        tail = _END.split(_squeezed(after))[0]
        original = _squeezed(code[span.start : span.end])
        ordinal = earlier.count(head + original + tail)
        key = (span.file.identity, function, head, original, tail, _squeezed(replacement), ordinal)
        return digest(key)


def _definition_before(function: str, span: Span) -> Span | None:
    """The function's name in the file of `span`, for a head that was rewritten past tracing."""
    found = [*re.finditer(_DEFINITION.format(re.escape(function)), span.file.code[: span.start])]
    return Span(span.file, *found[-1].span(1)) if found else None


def _literal_around(span: Span) -> tuple[int, int, int] | None:
    """The start and end of the Python string that holds `span`, and how many earlier ones read the same."""
    earlier: list[list[str]] = []
    for literal in filter(None, span.file.literals):
        words = [lexeme.text for lexeme in literal]
        if literal[0].start <= span.start < literal[-1].end:
            return literal[0].start, literal[-1].end, earlier.count(words)
        earlier.append(words)
    return None


def namesakes(function: str, name: Span) -> int:
    """How many functions of this name its file defines earlier: overloads, other variants, other programs."""
    return _count_definitions(function, name.file.code[: name.start])


@functools.lru_cache(maxsize=8)
def _count_definitions(function: str, code: str) -> int:
    return len(re.findall(_DEFINITION.format(re.escape(function)), code))


def digest(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:8]


def _squeezed(text: str) -> str:
    return "".join(text.split())
