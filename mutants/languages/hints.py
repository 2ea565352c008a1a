"""What a line of a kernel does, as far as its words tell, in any language. It orders advice, and decides nothing."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from kernelbite.mutants.languages.program import Program

STRIDE = re.compile(r"stride|pitch|^ld[a-z]?$|^inc[a-z]$|^nb\d+$", re.IGNORECASE)
"""In a parameter's name."""
FLOOR = re.compile(r"eps|tiny|small|floor|thresh|tol|(^|_)(min|max)(_|$)", re.IGNORECASE)
"""The same."""


class Hint(NamedTuple):
    words: str
    """What the line does."""
    pattern: re.Pattern[str]


def _hint(words: str, pattern: str) -> Hint:
    return Hint(words, re.compile(pattern, re.IGNORECASE))


DIVISION = _hint("divides", r"(?<!/)/=?\s*[a-z_(]|div(ide|_rn)|rcp|recip|rsqrt|normali[sz]e|atan2")
ROOT = _hint("takes a root or a logarithm", r"sqrt|(?<![a-z])(log(2|10|1p)?|powr?|acosh?|asin|atanh)f?\(")
EXPONENTIAL = _hint("takes an exponential", r"(?<![a-z])(exp(2|10|m1)?|sinh|cosh|softmax|softplus)f?\(")
HALF = _hint("has halves", r"\b(__)?half[248]?\b|__h(add|mul|fma)|(?<!b)float16|fp16")
SQUARE = _hint("squares", r"(?<![\w.])([a-z_]\w*(?:\[[^]]*\])?)\s*\*\s*\1(?![\w\[])")
MAXIMUM = _hint("takes a maximum", r"(?<![a-z])(f|__h|atomic)?max(imum|f)?\s*\(")
SIGN = _hint("looks at a sign", r"abs\w?\(|sign\w*\(|relu|[<>]=?\s*0(\.0*)?f?(?![\w.])")
CHOICE = _hint("picks among values", r"arg_?m(ax|in)|sort|top_?k|best|rank|median|(max|min)_?(idx|ind|pos|at)")
INFINITY = _hint("has an infinity", r"(?<![a-z])inf(inity)?(?![a-z])|HUGE_VAL|-\s*(FLT|DBL)_MAX")
NAN = _hint("looks for a NaN", r"isnan|isinf|isfinite|\bnanf?\b|\b(\w+)\s*!=\s*\1\b")
MEAN = _hint("has a mean or a variance", r"mean|avg|(?<![a-z])(var(iance)?|r?std|mu|m2|sum_?sq)(?![a-z])")
EPSILON = _hint("has an epsilon", r"(?<![a-z])eps|\de-\d")
BLOCK = _hint("asks for its block", r"blockIdx|program_id|get_(group|global)_id|atomic")
VECTOR = _hint("has vectors", r"(float|double|half|int|char)(2|4|8|16)\b(?!_t)\s*\*|v(load|store)\d|%\s*(4|8|16)\b")

_COMMENT = {False: re.compile(r"//.*|/\*.*?\*/"), True: re.compile(r"#.*|/\*.*?\*/|(?:^|(?<=[;{}]))\s*//.*")}
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
_TARGET = re.compile(r"\b(\w+)\s*(?:\[[^=;\n]*\]\s*)?[-+*/]?=(?!=)")
_CONTINUATION = re.compile(r"\n(?=\s*[-+/?:|&])|(?<=[-+*/=?|&\\])\n")
_SUBSCRIPT = re.compile(r"\[[^][]*\]")
_MARK = re.compile(r"[][(),;\n]")


class Line(NamedTuple):
    file: str
    number: int
    code: str

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


def line_of(file: str, number: int, text: str) -> Line:
    return Line(file, number, _COMMENT[file.endswith(".py")].sub("", text))


def lines_by_kernel(programs: Iterable[Program]) -> dict[str, list[Line]]:
    """Of each function that a kernel reaches, those from its first site to its last."""
    numbers: dict[tuple[str, str, str], set[int]] = defaultdict(set)
    texts: dict[str, list[str]] = {}
    for program in programs:
        texts |= {file: text.split("\n") for file, text in program.files.items() if file not in texts}
        for site in program.sites.values():
            mutant, place = site.mutant, site.mutant.place
            for kernel in site.kernels:
                numbers[kernel, place.file, mutant.function].update((place.line, place.end_line))
    found: dict[str, list[Line]] = defaultdict(list)
    for (kernel, file, _), ends in sorted(numbers.items()):
        stretch = texts.get(file, [])[min(ends) - 1 : max(ends)]
        found[kernel] += [line_of(file, number, text) for number, text in enumerate(stretch, min(ends))]
    return found


def names_in(code: str) -> list[str]:
    return list(dict.fromkeys(_NAME.findall(code)))


class Code:
    """A kernel's lines, and which names are assigned to which. Their order and their scopes are ignored."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines = lines
        self._sources: dict[str, list[str]] = defaultdict(list)
        self._values: dict[str, list[str]] = defaultdict(list)
        text = _CONTINUATION.sub(" ", "\n".join(line.code for line in lines))
        for target in _TARGET.finditer(text):
            expression = _expression(text, target.end())
            self._sources[target[1]] += names_in(expression)
            self._values[target[1]] += _values_in(expression)

    def feeding(self, names: Iterable[str]) -> list[str]:
        """`names`, and then those that are assigned to them, the nearest first."""
        return _followed(names, self._sources)

    def uses(self, hint: Hint, arrays: Collection[str], sizes: Collection[str]) -> dict[str, Line]:
        """The first line with this hint that each array feeds, and under "" the first of all.

        If no array is seen to feed any, as through a helper's parameter, each is taken to feed the first.
        """
        found: dict[str, Line] = {}
        for line in self._lines:
            # To divide by a size is not to divide by data.
            code = _NAME.sub(lambda name: "9" if name[0] in sizes else name[0], line.code)
            if match := hint.pattern.search(code):
                names = _followed(_values_in(code[match.start() if hint is DIVISION else 0 :]), self._values)
                found = dict.fromkeys(["", *filter(arrays.__contains__, names)], line) | found
        return dict.fromkeys(["", *arrays], found[""]) if len(found) == 1 else found


def _followed(names: Iterable[str], sources: Mapping[str, list[str]]) -> list[str]:
    found = list(dict.fromkeys(names))
    seen = set(found)
    for name in found:
        found += (new := [source for source in dict.fromkeys(sources.get(name, ())) if source not in seen])
        seen.update(new)
    return found


def _values_in(code: str) -> list[str]:
    """An index chooses a value, and is not what is divided by or squared."""
    shorter = _SUBSCRIPT.sub(" ", code)
    return names_in(code) if shorter == code else _values_in(shorter)


def _expression(text: str, start: int) -> str:
    depth = 0
    for mark in _MARK.finditer(text, start):
        depth += (mark[0] in "([") - (mark[0] in ")]")
        if depth < 0 or mark[0] == ";" or (not depth and mark[0] in ",\n"):
            return text[start : mark.start()]
    return text[start:]
