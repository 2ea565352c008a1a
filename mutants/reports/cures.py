"""The parts of a report that say what to change in the tests: tolerances, and inputs to add."""

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

from kernelbite.core.words import count, some
from kernelbite.mutants.model.stress import AddedInput, Tolerance
from kernelbite.mutants.reports.printer import Printer

_SHOWN = 10
_IDS_SHOWN = 6


def tolerance_lines(tolerances: Sequence[Tolerance]) -> list[str]:
    """Those that catch most come first."""
    ordered = sorted(tolerances, key=lambda one: (not one.passes_zeros, -len(one.catches)))
    more = [f"and {len(ordered) - _SHOWN:,} more, which --json lists"] if ordered[_SHOWN:] else []
    return [*map(_tolerance, ordered[:_SHOWN]), *more]


def print_tolerances(tolerances: Sequence[Tolerance], out: Printer) -> None:
    if tolerances:
        out.heading("Tolerances")
    for line in tolerance_lines(tolerances):
        out.prose(line, first="  - ")


def added_heading(added: Sequence[AddedInput]) -> str:
    caught = count(sum(len(one.catches) for one in added), "missed mutant")
    return f"Add {count(len(added), 'input')} to catch {caught}"


def added_text(added: Sequence[AddedInput]) -> list[str]:
    """Python, a line each."""
    blocks = [f"# {one.test}, if {one.change}\n# catches {some(one.catches, _IDS_SHOWN)}\n{one.text}" for one in added]
    return "\n\n\n".join(blocks).split("\n") if added else []


def print_added(added: Sequence[AddedInput], out: Printer) -> None:
    if added:
        out.heading(added_heading(added))
        out.gap()
    for line in added_text(added):
        out.line((line, "dim" if line.startswith("#") else ""))


def tolerance_to_json(one: Tolerance) -> dict[str, Any]:
    fields = dataclasses.asdict(one)
    fields["passesZeros"] = fields.pop("passes_zeros")
    # JSON has no infinity
    return fields | {name: min(fields[name], sys.float_info.max) for name in ("rtol", "atol", "seen", "allowed")}


def tolerance_from_json(stored: dict[str, Any]) -> Tolerance:
    words = str(stored["place"]), str(stored["call"]), str(stored["dtype"])
    rtol, atol, seen, allowed = (float(stored[name]) for name in ("rtol", "atol", "seen", "allowed"))
    safe = (float(stored["safe"][0]), float(stored["safe"][1])) if stored["safe"] else None
    catches = tuple(map(str, stored["catches"]))
    return Tolerance(*words, rtol, atol, seen, allowed, safe, bool(stored["passesZeros"]), catches)


def added_from_json(stored: dict[str, Any]) -> AddedInput:
    words = str(stored["test"]), str(stored["transformation"]), str(stored["change"])
    return AddedInput(*words, tuple(map(str, stored["catches"])), str(stored["text"]))


def _tolerance(one: Tolerance) -> str:
    words = f"{one.place}: {one.call} of {one.dtype}, with {_both(one.rtol, one.atol)}, "
    words += f"allows an error of {one.allowed:.2g} where it saw {one.seen:.2g}."
    if one.passes_zeros:
        words += " All zeros would pass it."
    if one.safe:
        words += f" {_both(*one.safe)} would still be safe"
        ids = f"{count(len(one.catches), 'survivor')}: {some(one.catches, _IDS_SHOWN)}"
        words += f", and would catch {ids}." if one.catches else "."
    return words


def _both(rtol: float, atol: float) -> str:
    return f"rtol={rtol:g}, atol={atol:g}"
