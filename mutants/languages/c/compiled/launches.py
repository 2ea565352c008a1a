"""The launches in host code, and that code with all their mutants behind a switch.

They are found in a file's text as it stands, so that the build and the analysis find the same.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kernelbite.core.c_lexer import lex
from kernelbite.mutants.languages import operators
from kernelbite.mutants.languages.c.parse.tokens import is_name

SWITCHED = "-DKERNELBITE_LAUNCH_SWITCH"
"""Among a source's options, it says that the project was built with `switched`."""

_HEAD = 'extern "C" int kernelbite_site(const char *) __attribute__((weak));\n#line 1\n'
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_ANGLES = {"<": 1, ">": -1, ">>": -2}
_CONTROL = ("if", "for", "while", "switch", "catch", "constexpr", "]")
_AT_COMPILE_TIME = {"constexpr", "static", "#"}


class Change(NamedTuple):
    operator: str
    description: str
    swaps: tuple[tuple[range, str], ...]
    """Whole expressions, by their tokens, and what stands for each in the mutant."""


class Launch:
    """One `<<<`, in a host function."""

    def __init__(self, file: "HostFile", at: int) -> None:
        self.file, self.at = file, at
        texts = file.texts
        self.settings = file.listed(at + 1)
        self.start, self.function = file.function_around(at)
        """The tokens of its function's brace, and of the name."""
        before, depth = at - 1, 0
        while before > 0 and ((depth := depth + _ANGLES.get(texts[before], 0)) or not is_name(texts[before])):
            before -= 1
        self.kernel = texts[before]

    def sources(self, setting: int) -> list[range]:
        """One of its settings, and the expressions by which the function has given a value to the names in it."""
        found, seen = self.settings[setting : setting + 1], set[str]()
        for expression in found:
            names = {text for text in self.file.texts[expression.start : expression.stop] if is_name(text)} - seen
            seen |= names
            found += [value for name in sorted(names) for value in self._values(name, expression.start)]
        return found

    def _values(self, name: str, before: int) -> Iterator[range]:
        file, texts = self.file, self.file.texts
        for at in reversed(range(self.start, before)):
            if texts[at] != name or texts[at - 1] in (".", "->", "::"):
                continue
            sign = at + (3 if texts[at + 1] == "." else 1)
            declared = is_name(texts[at - 1]) and texts[at - 1] not in ("else", "return")
            opener = next((one for one in range(at, self.start, -1) if texts[one - 1] in (";", "{", "}")), at)
            if _AT_COMPILE_TIME.isdisjoint(texts[max(opener, at - 5) : at]):
                if texts[sign] == "=":
                    yield file.listed(sign + 1)[0]
                elif declared and texts[sign] == "(":
                    yield range(at - 1, file.listed(sign + 1)[-1].stop + 1)
            if declared:
                return


Finder = Callable[[Launch], Iterator[Change]]
"""What an operator registers for the language `nvcc`."""


@dataclass(frozen=True)
class LaunchSite:
    key: str
    """What the built program calls it."""
    change: Change
    launches: list[Launch]

    @property
    def tokens(self) -> range:
        return range(self.change.swaps[0][0].start, self.change.swaps[-1][0].stop)


class HostFile:
    def __init__(self, text: str) -> None:
        self.text, self.lexemes = text, lex(text)
        self.texts = [*(lexeme.text for lexeme in self.lexemes), ";", ";", ";", ";"]

    def sites(self) -> list[LaunchSite]:
        """Those of every operator, so that one build serves any run."""
        finders: list[Finder] = operators.finders("nvcc")
        found: dict[Change, LaunchSite] = {}
        whole = hashlib.sha256(self.text.encode(errors="replace")).hexdigest()
        for launch in (Launch(self, at) for at, text in enumerate(self.texts) if text == "<<<"):
            for change in (change for finder in finders for change in finder(launch)):
                if not any("#" in self.texts[tokens.start : tokens.stop] for tokens, _ in change.swaps):
                    key = hashlib.sha256(repr((whole, change)).encode()).hexdigest()[:16]
                    found.setdefault(change, LaunchSite(key, change, [])).launches.append(launch)
        return list(found.values())

    def switched(self, sites: Sequence[LaunchSite]) -> str:
        """No line moves."""
        added: list[tuple[int, int, str]] = []
        for site in sites:
            for tokens, instead in site.change.swaps:
                opener = f'(kernelbite_site && kernelbite_site("{site.key}") ? ({instead}) : ('
                added += [(self.lexemes[tokens.start].start, -len(tokens), opener)]
                added += [(self.lexemes[tokens.stop - 1].end, -len(self.texts), "))")]
        parts, done = [_HEAD], int(self.text.startswith("\ufeff"))
        for offset, _, text in sorted(added):
            parts, done = [*parts, self.text[done:offset], text], offset
        return "".join([*parts, self.text[done:]])

    def written(self, tokens: range) -> str:
        """On one line."""
        some = self.lexemes[tokens.start : tokens.stop]
        gaps = (one.start > before.end for before, one in zip([*some[:1], *some], some, strict=False))
        return "".join(" " * gap + one.text for gap, one in zip(gaps, some, strict=True))

    def operand(self, tokens: range) -> str:
        """Fit to be divided, or to divide."""
        inner = [self.texts[at] for at in self.outside_brackets(tokens)]
        simple = all(is_name(text) or text[0].isdigit() or text in (".", "->", "::", *_DEPTH) for text in inner)
        return self.written(tokens) if simple else f"({self.written(tokens)})"

    def listed(self, start: int) -> list[range]:
        """The expressions from `start` to the end of their list or statement."""
        found, depth, angles = [], 0, 0
        for at in range(start, len(self.texts)):
            text = self.texts[at]
            depth += _DEPTH.get(text, 0)
            if not depth and (angles or (text == "<" and self._opens_angles(at))):
                angles = max(angles + _ANGLES.get(text, 0), 0)
            if depth < 0 or text in (";", ">>>") or (text == "," and not depth and not angles):
                found.append(range(start, at))
                if text != ",":
                    break
                start = at + 1
        return found

    def _opens_angles(self, at: int) -> bool:
        """As in `max<int, long>(` or `Shape<1, 2>::size`."""
        end = next(end for end in range(at, len(self.texts)) if self.texts[end] in (">", ">>", ">>>", ";", ")"))
        return self.texts[end] in (">", ">>") and self.texts[end + 1] in ("(", "::", "{")

    def outside_brackets(self, tokens: range) -> list[int]:
        """With the brackets themselves."""
        found, depth = [], 0
        for at in tokens:
            after = depth + _DEPTH.get(self.texts[at], 0)
            found += [] if depth and after else [at]
            depth = after
        return found

    def opener(self, closer: int) -> int:
        depth = 0
        return next((at for at in range(closer, -1, -1) if not (depth := depth + _DEPTH.get(self.texts[at], 0))), 0)

    def function_around(self, at: int) -> tuple[int, int]:
        """The tokens of its brace and of its name. In a macro's body, that of the `#` and of the macro's name."""
        texts, line = self.texts, next(one for one in range(at, -1, -1) if self.lexemes[one].opens_line)
        if texts[line] == "#":
            return line, line + 2
        while (at := at - 1) > 0:
            if texts[at] == "}":
                at = self.opener(at)
            elif texts[at] == "{":
                closer = at - 1 - (texts[at - 1] in ("const", "noexcept", "override"))
                if texts[closer] == ")" and texts[(name := self.opener(closer) - 1)] not in _CONTROL:
                    return at, name
        return 0, 0
