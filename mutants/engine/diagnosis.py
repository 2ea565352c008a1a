"""Why each survivor survived: the values that its site saw, and the input that its tests lack."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kernelbite.core.words import some
from kernelbite.mutants.engine.clean_run import CleanRun
from kernelbite.mutants.engine.gaps import KINDS, Gaps, Weighed
from kernelbite.mutants.languages import hints
from kernelbite.mutants.model.given import Given, Lack
from kernelbite.mutants.model.mutant import Mutant
from kernelbite.mutants.model.names import short_names
from kernelbite.mutants.model.verdict import GARBAGE, LAST_BITS, MISSED, OF_ROUNDING, RUINED, UNVARIED, Outcome, Verdict

_EDGES = (Lack.PARTIAL_BLOCK, Lack.PARTIAL_VECTOR)
_NEAR_ZERO = (Lack.ZERO_ROW, Lack.TINY_ROW)
_BOUNDARY, _AT_ZERO = "a moved boundary", "a moved boundary at 0"
_SHOWN_BY = {
    "floor": (*_NEAR_ZERO, Lack.NEGATIVE, Lack.LARGE),
    "guard": (*_EDGES, *_NEAR_ZERO, Lack.NEGATIVE),
    "mask": _EDGES,
    "other": (Lack.PARTIAL_BLOCK,),
    "infinity": (Lack.MASKED, Lack.NEGATIVE, Lack.NEGATIVE_ROW),
    "nan-count": (Lack.NOT_FINITE,),
    "stride": (Lack.STRIDED, Lack.OBLONG),
    "program-id": (Lack.SECOND_BLOCK,),
    "int32": (Lack.WIDE,),
    _AT_ZERO: (Lack.ZERO_ROW,),
}
"""The inputs that show an operator's bugs, the likeliest first."""
_OF_A_NUMBER = (Lack.OTHER_THAN_0, Lack.OTHER_THAN_1, Lack.STRIDED, Lack.OBLONG)
_IN_THE_CHANGE, _BY_OPERATOR, _ON_THE_LINE = 300, 200, 100
"""How sure an explanation is. A gap's weight, of up to 100, is added to the first and the last."""
_CONSTANT = 96
_VALUES_SHOWN = 3
_OPERAND_BEFORE, _OPERAND_AFTER = re.compile(r"(\w+)(?:\[[^]]*\])?[\s)]*$"), re.compile(r"^[\s(]*(\w+)")
_ZERO = re.compile(r"\s*0(\.0*)?f?(?![\w.])")


class _Site(NamedTuple):
    operator: str
    """Or a kind of change that several operators make."""
    line: str
    """Or its statement, where the line has several."""
    changed: list[str]
    """The names in the change, or beside it if it is of a sign or a number."""
    near: list[str]
    """Those and what is assigned to them."""
    related: list[str]
    """The same for its whole line."""
    divisors: Sequence[str] = ()
    """The same for what follows its first division."""


class _Explanation(NamedTuple):
    sureness: int
    cure: str
    saw: str


def diagnose(
    clean: CleanRun, outcomes: Sequence[Outcome], files: Mapping[str, str], changes: Callable[[str], dict[str, float]]
) -> None:
    """Gives missed mutants their `saw`, and survivors their `cure` where a missing input explains them.

    `changes` tells, for a mutant's id, how much it changed the output in each test.
    """
    missed = [one for one in outcomes if one.verdict in MISSED and one.launched and not one.mutant.is_catalogued]
    if not missed:
        return
    gaps, texts = Gaps(clean), {file: text.split("\n") for file, text in files.items()}
    names = short_names({clean.tests[test].function for test in clean.runs})
    for outcome in missed:
        if outcome.verdict is Verdict.NOT_REACHED:
            outcome.saw = _never_varied(gaps, outcome.kernels)
            continue
        mutant, change, by_test = outcome.mutant, outcome.change or 0, changes(outcome.mutant.id)
        # No input helps a test that passes with a ruined output. It may help the others.
        blind = {clean.tests[test].function for test, one in by_test.items() if one >= GARBAGE}
        others = tuple(test for test in by_test if clean.tests[test].function not in blind)
        tests = others if blind and others else outcome.reached_by
        found: list[_Explanation] = []
        values: list[str] = []
        for kernel in outcome.kernels:
            if given := gaps.given(kernel, tests):
                site = _site(mutant, texts.get(mutant.place.file, []), gaps.code(kernel))
                found += _constants(site, given, clean, kernel, tests)
                everywhere = {one.gap for one in gaps.of(kernel, tuple(clean.runs))}
                lacking = (one for one in gaps.of(kernel, tests) if one.gap in everywhere or not _selects(site, one))
                found += (_explained(site, one) for one in lacking)
                values += _values(site, given)
        least = _ON_THE_LINE if change <= LAST_BITS else _BY_OPERATOR if change < GARBAGE else _IN_THE_CHANGE
        best = max(found, key=lambda one: one.sureness, default=None)
        if best and (best.sureness < least or (mutant.operator in OF_ROUNDING and change)):
            best = None
        if blind:
            values.insert(0, f"{some(sorted(map(names.__getitem__, blind)), 2)} {RUINED}")
        if best and blind and others:
            where = some(sorted({names[clean.tests[test].function] for test in others}), 2)
            outcome.cure, values = best.cure, [f"in {where}, {best.saw}", values[0]]
        elif best and change < GARBAGE:
            outcome.cure, values = best.cure, [best.saw, *values]
        elif outcome.change == 0:
            values = [*values[: _VALUES_SHOWN - 1], *_never_varied(gaps, outcome.kernels)]
        outcome.saw = tuple(dict.fromkeys(values))[:_VALUES_SHOWN]


def _never_varied(gaps: Gaps, kernels: Sequence[str]) -> tuple[str, ...]:
    """They may reach a line through calls and conditions, which names do not show."""
    fixed = {name: value for kernel in kernels for name, value in gaps.fixed(kernel).items()}
    names = [f"`{name}` ({value})" for name, value in fixed.items()]
    return (f"{', '.join(names[:_VALUES_SHOWN])} {UNVARIED}",) if names else ()


def _selects(site: _Site, one: Weighed) -> bool:
    """The line tests this number for equality, so it may be reached only where the number has one value."""
    sides = re.findall(r"(\w+)\s*[=!]=\s*(\w+)", site.line)
    return one.gap.lack in _OF_A_NUMBER and any(name in pair for pair in sides for name in one.gap.parameters)


def _site(mutant: Mutant, text: Sequence[str], code: hints.Code) -> _Site:
    place = mutant.place
    whole = next(iter(text[place.line - 1 : place.line]), "")
    start, end = place.column - 1, place.end_column - 1 if place.end_line == place.line else len(whole)
    statement = whole[:start].rpartition(";")[2] + whole[start:end] + whole[end:].partition(";")[0]
    line = hints.line_of(place.file, place.line, statement).code
    changed = hints.names_in(whole[start:end])
    if named := re.match(r"(\w+)(?: and (\w+))? (ignored|swapped|read only|held in|never)", mutant.description):
        changed = list(filter(None, named.groups()[:2]))
    elif not changed:
        beside = _OPERAND_BEFORE.search(whole[:start]), _OPERAND_AFTER.search(whole[end:])
        changed = [operand[1] for operand in beside if operand]
    if mutant.operator in ("swap", "fmad", "fast-math"):  # they stand in a function's head
        return _Site(mutant.operator, "", changed, changed, changed)
    related = code.feeding([*changed, *hints.names_in(line)])
    kind = (_AT_ZERO if _ZERO.match(whole[end:]) else _BOUNDARY) if mutant.moves_a_boundary else mutant.operator
    division = hints.DIVISION.pattern.search(line)
    divisors = code.feeding(hints.names_in(line[division.start() :])) if division else []
    return _Site(kind, line, changed, code.feeding(changed), related, divisors)


def _constants(site: _Site, given: Given, clean: CleanRun, kernel: str, tests: Sequence[str]) -> Iterator[_Explanation]:
    for name in filter(given.lengths.__contains__, site.related):
        seen = {value for test in tests for value in clean.runs[test].usage.inputs.get((kernel, name), ())}
        if seen and all(value and value.startswith("all") for value in seen):
            sureness = (_IN_THE_CHANGE if name in site.changed else _ON_THE_LINE) + _CONSTANT
            saw = f"`{name}` was always {some(map(str, seen), 3, ' or ')}"
            yield _Explanation(sureness, f"Give `{name}` values that differ, such as random ones", saw)


def _explained(site: _Site, one: Weighed) -> _Explanation:
    kind, names = KINDS[one.gap.lack], " and ".join(f"`{name}`" for name in one.gap.parameters)
    return _Explanation(_sureness(site, one), kind.cure.format(names), f"{names} {kind.saw}".strip())


def _sureness(site: _Site, one: Weighed) -> int:
    (lack, parameters), kind = one.gap, KINDS[one.gap.lack]
    if lack is Lack.OTHER_THAN_1 and not (site.operator in ("input", "swap") or _is_factor(parameters[0], site.line)):
        return 0
    if lack in _OF_A_NUMBER and set(parameters) <= set(site.changed):
        return _IN_THE_CHANGE + one.weight
    if parameters and set(parameters).isdisjoint(site.related):
        return 0
    shown_by = _SHOWN_BY.get(site.operator, ())
    if site.operator == "nan-count" and hints.INFINITY.pattern.search(site.line):
        shown_by = (Lack.MASKED, *shown_by)
    elif site.operator == "other" and hints.INFINITY.pattern.search(site.line):
        shown_by = (*shown_by, Lack.NEGATIVE, Lack.NEGATIVE_ROW)
    elif site.operator == "guard" and hints.NAN.pattern.search(site.line):
        shown_by = (Lack.NOT_FINITE, *shown_by)
    elif site.operator in ("input", "term") and hints.EPSILON.pattern.search(" ".join(site.changed) or site.line):
        shown_by = _NEAR_ZERO[::-1]
    # A size explains a test only if the test is of that size.
    tested = not set(parameters).isdisjoint(site.near if site.operator in ("mask", "other") else _compared(site))
    # A guard may be against anything, so it takes a size that it tests, or a kernel that the input matters to.
    fits = tested or site.operator == "other" if lack in _EDGES else site.operator != "guard" or bool(one.why)
    if lack in shown_by and fits:
        return _BY_OPERATOR + 10 - shown_by.index(lack)
    if lack in _EDGES:
        is_vector = hints.VECTOR.pattern.search(site.line)
        return _ON_THE_LINE + one.weight if (tested or is_vector) and site.operator != _BOUNDARY else 0
    if lack is Lack.STRIDED:  # a stride feeds all that is loaded through it, and explains only the address
        return _ON_THE_LINE + one.weight if set(parameters) <= set(hints.names_in(site.line)) else 0
    if lack in _OF_A_NUMBER:
        return _ON_THE_LINE + one.weight if set(parameters) <= set(site.related) else 0
    if lack is Lack.TIE or site.operator in (_BOUNDARY, _AT_ZERO):  # only equal values can tell
        return _ON_THE_LINE + one.weight if (lack, site.operator) == (Lack.TIE, _BOUNDARY) and one.why else 0
    hinted = (pair for pair in kind.hinted if pair[0] is not hints.DIVISION or set(parameters) <= set(site.divisors))
    return next((_ON_THE_LINE + weight for hint, weight in hinted if hint.pattern.search(site.line)), 0)


def _is_factor(name: str, line: str) -> bool:
    return bool(re.search(rf"[*/%]=?\s*{re.escape(name)}\b|\b{re.escape(name)}\s*\*", line))


def _compared(site: _Site) -> list[str]:
    """What the line compares, and what that is made of."""
    sides = {name for pair in re.findall(r"(\w+)[\s)]*(?:[<>]=?|[=!]=|%)[\s(]*(\w+)", site.line) for name in pair}
    return site.related if "%" in site.line else [name for name in site.related if name in sides]


def _values(site: _Site, given: Given) -> Iterator[str]:
    for name in dict.fromkeys([*site.near, *site.related]):
        if name in given.ranges:
            low, high = given.ranges[name]
            how = "" if low != high else "always all " if name in given.lengths else "always "
            yield f"`{name}` was {how}{given.values_of(name)}"
