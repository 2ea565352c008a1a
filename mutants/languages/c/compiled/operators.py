"""The operators that change a launch: `grid`, `launch-axes` and `shared-bytes`."""

import re
from collections.abc import Iterator, Sequence

from kernelbite.mutants.languages.c.compiled.launches import Change, HostFile, Launch
from kernelbite.mutants.languages.c.parse.tokens import is_name

_ROUNDS_UP = re.compile(r"\w*(ceil_?div|div_?(ceil|up|round_?up))\w*|cdiv", re.IGNORECASE)


def grids(launch: Launch) -> Iterator[Change]:
    """Each division that rounds up on the way to the grid."""
    file, texts = launch.file, launch.file.texts
    for at in (at for source in launch.sources(0) for at in source):
        if texts[at] == "/" and texts[at - 1] == ")" and (found := _quotient_rounded_down(file, at)):
            yield _rounded_down(*found)
        elif texts[at + 1] == "(" and texts[at - 1] not in (".", "->") and is_name(texts[at]):
            arguments, start = file.listed(at + 2), at
            while texts[start - 1] == "::":
                start -= 1 + is_name(texts[start - 2])
            call = range(start, arguments[-1].stop + 1)
            if _ROUNDS_UP.fullmatch(texts[at]) and len(arguments) == 2:
                yield _rounded_down(call, _fitted(file, call, *map(file.operand, arguments)))
            elif texts[at] in ("ceil", "ceilf"):
                yield _rounded_down(call, file.written(call).replace("ceil", "floor", 1))


def _rounded_down(tokens: range, instead: str) -> Change:
    return Change("grid", "the grid rounded down", ((tokens, instead),))


def _quotient_rounded_down(file: HostFile, slash: int) -> tuple[range, str] | None:
    """`(n + b - 1) / b`, `(n + 255) / 256` or `(n - 1) / b + 1`."""
    texts, opener = file.texts, file.opener(slash - 1)
    rest = file.outside_brackets(range(slash + 1, file.listed(slash + 1)[0].stop))
    ends = (at for at in rest if not (texts[at][0].isalnum() or texts[at][0] in "_.()[]" or texts[at] in ("->", "::")))
    divisor = range(slash + 1, next(ends, rest[-1] + 1 if rest else slash + 1))
    if not divisor or is_name(texts[opener - 1]) or texts[opener - 1] in ("*", "/", "%", ">"):
        return None
    by, whole = _bare(texts, divisor), range(opener, divisor.stop)
    extras = [f"+{by}-1", f"-1+{by}", *([f"+{int(by) - 1}"] if by.isdecimal() else [])]
    if texts[divisor.stop : divisor.stop + 2] == ["+", "1"] and texts[divisor.stop + 2] not in ("*", "/"):
        extras, whole = ["-1"], range(opener, divisor.stop + 2)
    for at in file.outside_brackets(range(opener + 1, slash - 1))[1:]:
        if texts[at] in ("+", "-") and _bare(texts, range(at, slash - 1)) in extras:
            return whole, _fitted(file, whole, file.operand(range(opener + 1, at)), file.written(divisor))
    return None


def _bare(texts: Sequence[str], tokens: range) -> str:
    return "".join(texts[at] for at in tokens if texts[at] not in "()")


def _fitted(file: HostFile, tokens: range, dividend: str, divisor: str) -> str:
    tight = file.texts[tokens.start - 1] in ("*", "/", "%", ")")
    return f"({dividend} / {divisor})" if tight else f"{dividend} / {divisor}"


def axes(launch: Launch) -> Iterator[Change]:
    file = launch.file
    for setting, what in enumerate(("grid", "block")):
        for at in (at for source in launch.sources(setting) for at in source if file.texts[at] == "dim3"):
            opener = at + 1 + is_name(file.texts[at + 1])
            sizes = file.listed(opener + 1)[:2] if file.texts[opener] == "(" else []
            if len({*map(file.written, sizes)}) == 2:
                swaps = zip(sizes, map(file.written, reversed(sizes)), strict=True)
                yield Change("launch-axes", f"x and y of the {what} swapped", tuple(swaps))


def shared_bytes(launch: Launch) -> Iterator[Change]:
    for size in launch.settings[2:3]:
        if launch.file.written(size) != "0":
            yield Change("shared-bytes", "dynamic shared memory halved", ((size, f"{launch.file.operand(size)} / 2"),))
