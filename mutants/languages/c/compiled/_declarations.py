"""C++ cut into its declarations, by tokens alone, so that host code need never be parsed."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from kernelbite.mutants.languages.c.parse.tokens import is_name

Side = Literal["host", "device", "both", "kernel"]

_CLASSES = ("struct", "class", "union", "enum")
_ACCESS = ("public", "private", "protected")
_TYPES = (*_CLASSES, "typedef", "using", "namespace", "concept")
_ON_DEVICE = {"__device__", "__constant__", "__shared__", "__managed__"}
_ATTRIBUTE = re.compile(
    r"alignas|decltype|noexcept|requires|explicit|__\w+__|__declspec|__attribute|\w*LAUNCH_BOUNDS\w*"
)
_EITHER_SIDE = re.compile(r"_*[A-Z][A-Z\d]*_\w*(DEVICE|HD|API|INLINE|FUNC)\w*|constexpr|consteval")
"""A library's macro for `__host__ __device__`, or what may be called at compile time."""
_AFTER_A_NAME = ("(", ";", "=", ",", "[", "{", ":", "final")
_ANGLES = {"<": 1, ">": -1, ">>": -2, ">>>": -3}


@dataclass(eq=False)
class Declaration:
    tokens: range
    names: set[str]
    """What it declares, and perhaps more."""
    side: Side
    is_function: bool = False
    storage: Literal["", "constant", "variable"] = ""
    """Of what lies in the device's memory for as long as the program runs."""
    members: list["Declaration"] = field(default_factory=list)

    def own_tokens(self) -> set[int]:
        return set(self.tokens).difference(*(member.tokens for member in self.members))

    def each(self) -> Iterator["Declaration"]:
        """Itself, its members and theirs."""
        yield self
        for member in self.members:
            yield from member.each()


class Cutter:
    def __init__(self, texts: Sequence[str], partner: dict[int, int]) -> None:
        self._texts, self._partner = texts, partner

    def declarations(self, stretch: range, within: str = "") -> Iterator[Declaration]:
        """Directives, and the heads and braces of namespaces, belong to none. `within` names a class."""
        texts, at = self._texts, stretch.start
        while at < stretch.stop:
            if texts[at].startswith("#") or texts[at] == ";":
                at += 1
            elif within and texts[at] in _ACCESS and texts[at + 1] == ":":
                at += 2
            elif (brace := self._scope_at(at, stretch.stop)) is not None:
                yield from self.declarations(range(brace + 1, self._partner[brace]))
                at = self._partner[brace] + 1
            else:
                yield (found := self._declaration(at, stretch.stop, within))
                at = found.tokens.stop

    def _scope_at(self, at: int, stop: int) -> int | None:
        texts = self._texts
        if texts[at] == "extern" and at + 2 < stop and texts[at + 1].startswith('"') and texts[at + 2] == "{":
            return at + 2
        if "namespace" not in texts[at : at + 1 + (texts[at] == "inline")]:
            return None
        end = next((end for end in range(at, stop) if texts[end] in ("{", "=", ";")), at)
        return end if texts[end] == "{" else None

    def _declaration(self, start: int, stop: int, within: str) -> Declaration:
        texts, head = self._texts, list[int]()
        """`head` has the tokens outside all brackets, up to the body, less those of initialisers."""
        at, valued, function, body = start, False, False, None
        while at < stop and texts[at] != ";":
            text, before = texts[at], texts[head[-1]] if head else ""
            if text == "operator" and not valued:
                head.append(at)
                at = next((one for one in range(at + 2, stop) if texts[one] in ("(", ";")), stop)
                function = True
                continue
            if text == "<" and at > start and is_name(texts[at - 1]) and (closer := self._angle_end(at, stop)):
                at = closer + 1
                continue
            if text == "(" and not valued and is_name(before) and not _ATTRIBUTE.fullmatch(before):
                function |= texts[at + 1] not in ("*", "&")
            head += [] if valued and text != "," else [at]
            valued = text == "=" or (valued and text != ",")
            if text == "{" and not valued:
                # In `Point(int a) : x{a} {}`, the body is the brace that nothing more follows.
                if function and not (is_name(before) and texts[self._partner[at] + 1 :][:1] in ([","], ["{"])):
                    return self._described(range(start, self._partner[at] + 1), head, True, None, within)
                body = at if body is None else body
            at = max(at, self._partner.get(at, at)) + 1
        return self._described(range(start, min(at + 1, stop)), [*head, min(at, stop - 1)], function, body, within)

    def _angle_end(self, at: int, stop: int) -> int | None:
        depth = 0
        while at < stop and self._texts[at] not in (";", "{"):
            if (depth := depth + _ANGLES.get(self._texts[at], 0)) <= 0:
                return at
            at = max(at, self._partner.get(at, at)) + 1
        return None

    def _described(self, tokens: range, head: list[int], function: bool, body: int | None, within: str) -> Declaration:
        texts = self._texts
        words = [texts[at] for at in head]
        cut = words.index(":") if ":" in words else len(words)
        pairs = itertools.pairwise(words[: cut + 1])
        names = {word for word, after in pairs if after in _AFTER_A_NAME and is_name(word)}
        names = {name for name in names if not _ATTRIBUTE.fullmatch(name)} - {*_TYPES, "const", "void"}
        names |= {texts[at + 2] for at in head if texts[at] == "(" and texts[at + 1] in ("*", "&")}
        if body is not None and words[-2] != "{" and not function:
            names.add(words[-2])
        if "enum" in words and body is not None:
            names |= {texts[at] for at in range(body, self._partner[body]) if texts[at - 1] in ("{", ",")}
        if "operator" in words and within:
            names.add(within)
        function &= not {"typedef", "using"} & {*words}
        found = Declaration(tokens, names, self._side(tokens, words, function, bool(within)), function)
        if found.side == "device" and not (function or within or "__shared__" in words):
            outermost = words[max((at for at, word in enumerate(words) if word == "*"), default=0) :]
            found.storage = "constant" if "const" in outermost or "constexpr" in words else "variable"
        if body is not None and not function and "enum" not in words and (key := {*_CLASSES} & {*words}):
            name = next((word for word in words[words.index(min(key)) :] if word in names), "{")
            found.members = list(self.declarations(range(body + 1, self._partner[body]), name))
            # A library may ask for `template <> struct Traits<Mine>`, which the kernel knows only as `Mine`.
            if texts[tokens.start + 1 : tokens.start + 3] == ["<", ">"] and "::" in words:
                found.names |= {text for text in texts[tokens.start : body] if is_name(text)}
        return found

    def _side(self, tokens: range, words: list[str], function: bool, is_member: bool) -> Side:
        first = self._texts[tokens.start : tokens.start + 2]
        if first == ["extern", "template"] or (first[0] == "template" and first[1:] != ["<"]):
            return "host"  # an instance, of which only the one that was launched is wanted
        if "__global__" in words:
            return "kernel"
        if "__device__" in words and function:
            return "both" if "__host__" in words else "device"
        if _ON_DEVICE & {*words}:
            return "device"
        if any(map(_EITHER_SIDE.fullmatch, words)):
            return "both"
        if not function:
            return "both" if is_member or {*_TYPES, "const"} & {*words} else "host"
        # These decide what a class is like: its size, and how it may be copied.
        ending = self._texts[tokens.stop - 2]
        if is_member and ("virtual" in words or ending in ("default", "delete") or words[0].isupper()):
            return "both"
        return "both" if not is_member and "const" in words[:2] and "{" not in words else "host"
