"""From a range of expanded tokens to a place in the user's file."""

from collections.abc import Sequence
from dataclasses import dataclass

from kernelbite.mutants.languages.c.emit.rewrite import Parts
from kernelbite.mutants.languages.c.parse.tokens import File, Span, Token, shared_depth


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
        ends = self._tokens[tokens.start], self._tokens[tokens.stop - 1]
        if any(len(token.path) <= spelling.depth for token in ends):  # they stand outside the spelling's macro
            return " ".join(token.text for token in self._tokens[tokens.start : tokens.stop])
        span = self._span(tokens, spelling.depth)
        return span.file.text[span.start : span.end]
