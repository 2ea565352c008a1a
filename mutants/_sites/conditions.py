"""The arithmetic of `#if`."""

import operator
import re
from collections.abc import Callable, Sequence

from kernelbite.mutants._sites.lexer import is_name


def _quotient(a: int, b: int) -> int:
    """As C rounds it. Both sides of `&&` are computed here, so a zero divisor must not stop us."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


_LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda a, b: a << (b % 64), ">>": lambda a, b: a >> (b % 64)},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _quotient, "%": lambda a, b: a - b * _quotient(a, b)},
)
_UNARY: dict[str, Callable[[int], int]] = {"!": operator.not_, "~": operator.inv, "-": operator.neg, "+": operator.pos}


def integer(text: str) -> int:
    """The value of a C integer literal."""
    digits = text.replace("'", "").rstrip("uUlL")
    return int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)


def evaluate(words: Sequence[str]) -> int:
    """The value of an expanded condition, in which any name is 0. Raises ValueError if it has none."""
    waiting = ["", *reversed(words)]
    value = _choice(waiting)
    _expect(waiting, "")
    return value


def _expect(waiting: list[str], word: str) -> None:
    if waiting.pop() != word:
        raise ValueError(word)


def _choice(waiting: list[str]) -> int:
    value = _binary(waiting, 0)
    if waiting[-1] != "?":
        return value
    waiting.pop()
    chosen = _choice(waiting)
    _expect(waiting, ":")
    otherwise = _choice(waiting)
    return chosen if value else otherwise


def _binary(waiting: list[str], level: int) -> int:
    if level == len(_LEVELS):
        return _operand(waiting)
    value = _binary(waiting, level + 1)
    while waiting[-1] in _LEVELS[level]:
        value = _LEVELS[level][waiting.pop()](value, _binary(waiting, level + 1))
    return value


def _operand(waiting: list[str]) -> int:
    word = waiting.pop()
    if word in _UNARY:
        return _UNARY[word](_operand(waiting))
    if word == "(":
        value = _choice(waiting)
        _expect(waiting, ")")
        return value
    if is_name(word):
        if waiting[-1] == "(":  # a question to the compiler, such as __has_builtin(...)
            while (skipped := waiting.pop()) != ")":
                if not skipped:
                    raise ValueError(word)
        return word == "true"
    return ord(word[1]) if re.fullmatch(r"'.'", word) else integer(word)
