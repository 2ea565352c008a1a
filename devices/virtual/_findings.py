"""The runtime's notes, as faults, warnings and refusals that name the kernel's lines."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from kernelbite.devices.faults import on_doubt, report_fault
from kernelbite.devices.virtual._structures import Gravity
from kernelbite.devices.virtual.lowering.program import Program
from kernelbite.devices.virtual.refusal import SimulationWarning, refusal

_PLACE = re.compile("\1(\\d+)\2")
_LENGTH = re.compile(r"\d+")


def report(kernel: str, notes: Sequence[tuple[int, int, str]], program: Program, texts: Mapping[str, str]) -> None:
    """A note is its gravity, key and text. A source among `texts` has no file to open, so its lines are quoted."""
    __tracebackhide__ = True
    quoted: dict[tuple[str, int], str] = {}

    def name(found: re.Match[str]) -> str:
        path, line = program.places[int(found[1])]
        file = PurePath(path).name
        if file in texts and "#line" not in texts[file]:
            quoted[file, line] = "".join(texts[file].split("\n")[line - 1 : line]).strip()
        return f"{file}:{line}" if line else "a line that the PTX does not name"

    findings = [text for gravity, _, text in notes if gravity == Gravity.FINDING]
    # A read that comes too early is first seen as one of memory never written.
    if not any(text.startswith("a race") for text in findings):
        findings = [*(text for gravity, _, text in notes if gravity == Gravity.NEVER_WRITTEN), *findings]
    if findings:
        lines = [_PLACE.sub(name, text) for text in findings]
        lines += [f"{file}:{number}: {line}" for (file, number), line in sorted(quoted.items())]
        report_fault(f"cuda-sim: in {kernel}, " + "\n  ".join(lines))
        return
    for gravity, key, text in sorted(notes, reverse=True):
        text = _PLACE.sub(name, text)
        if gravity != Gravity.DOUBT:
            raise refusal(f"{f'{program.lacks[key]}, ' if gravity == Gravity.LACK else ''}{text}, in {kernel}")
        doubt = f"cuda-sim: in {kernel}, {text}; CUDA leaves that undefined"
        for hear in on_doubt:
            hear(doubt)
        warnings.warn(doubt, SimulationWarning, stacklevel=1)


def plain_name(symbol: str, *, of_kernel: bool = False) -> str:
    """What the source calls a variable or a kernel whose name C++ has mangled."""
    if not symbol.startswith("_Z"):
        return symbol
    names, at = [], 0
    while found := _LENGTH.search(symbol, at):
        at = found.end() + int(found[0])
        names.append(symbol[found.end() : at])
        if of_kernel and not symbol[at : at + 1].isdigit():
            break
    # A variable inside a function comes last, after the types of the function's parameters.
    for found in reversed(list(re.finditer(r"E(\d+)(?=[A-Za-z_])", symbol)) * (not of_kernel)):
        name, rest = symbol[found.end() :][: int(found[1])], symbol[found.end() :][int(found[1]) :]
        if symbol.startswith("_ZZ") and len(name) == int(found[1]) and re.fullmatch(r"[_\d]*", rest):
            return name
    return next(filter(None, reversed(names)), symbol)
