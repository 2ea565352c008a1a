"""What the tests' comparisons allow, beside what they need, and the survivors that live in the gap."""

import dataclasses
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kernelbite.core.words import count
from kernelbite.mutants.engine.clean_run import CleanRun, Target
from kernelbite.mutants.engine.messages import Result, Trial, Until
from kernelbite.mutants.engine.pool import Pool
from kernelbite.mutants.engine.progress import Progress
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.stress import Tolerance
from kernelbite.mutants.model.verdict import OUT_OF_TIME, Outcome, Verdict
from kernelbite.mutants.reports.causes import COUNT, LOOSE, NO_ROOM, NOISE
from kernelbite.mutants.stress._bench import place_of
from kernelbite.mutants.stress._cases import varied_cases
from kernelbite.mutants.stress._comparisons import is_asserted
from kernelbite.mutants.stress._covering import covering
from kernelbite.mutants.stress._measuring import limits_of
from kernelbite.mutants.stress.records import Asked, Compared, Line

_ROOM = 10
"""A safe tolerance is this many times the error seen, and this many units in the last place, for other devices."""
_CASES = 4
"""Of each parametrised test, a survivor meets so many."""
_NARROW = 1e-4
"""A type with a greater eps is narrower than float32."""
_ENOUGH = 100
"""Of fewer elements, the share that differs says little."""
_SHARES = (0.01, 0.1)
_LAST_PLACES = 2

_Group = tuple[Line, tuple[float, float] | None, str]
_Place = tuple[str, Line]
"""A test, and the line of a comparison."""


class _Count(NamedTuple):
    """The share of a comparison's elements that differ, and a safe limit for it."""

    seen: float
    allowed: float


def tolerances_of(clean: CleanRun) -> dict[_Group, Tolerance]:
    """Those that zeros would pass come first, and then the loosest."""
    groups: dict[_Group, list[Compared]] = defaultdict(list)
    empty: set[_Group] = set()
    for run in clean.runs.values():
        made = list(_with_a_tolerance(run.usage.compared)) if run.usage.launches else []
        for compared in made:
            groups[_group(compared)].append(compared)
        # An array of zeros may well be expected of one output, but hardly of all.
        for compared in made:
            expects_zeros = compared.sides[1].is_zero
            if compared.sides[0].could_be_zero and not (expects_zeros and _has_more_to_say(compared, made)):
                empty.add(_group(compared))
    found = {group: _tolerance(group, each, group in empty) for group, each in groups.items()}
    return dict(sorted(found.items(), key=lambda item: (not item[1].passes_zeros, _factor(item[1]), item[0])))


def judge_tolerances(report: Report, clean: CleanRun, pool: Pool, deadline: float, bar: Progress) -> None:
    """Add them to the report, each with the survivors that it would catch if it were tightened."""
    found, targets, counts = tolerances_of(clean), clean.targets(), _counts(clean)
    factors = {group: _factor(one) for group, one in found.items() if one.safe}
    loose = {test for test, _ in counts} | {
        test
        for test, run in clean.runs.items()
        if any(_group(one) in factors for one in _with_a_tolerance(run.usage.compared))
    }
    survivors = {one.mutant.id: one for one in report.outcomes if one.verdict is Verdict.SURVIVED and one.change != 0}
    tried = [targets[id] for id in survivors if id in targets and loose & set(targets[id].tests)]

    def compared_with(target: Target) -> list[tuple[str, Compared]] | None:
        if time.monotonic() > deadline:
            return None
        return list(_compared_with(target, varied_cases(clean, loose.intersection(target.tests), _CASES), clean, pool))

    if tried:
        bar.phase("Trying the survivors with tighter tolerances", len(tried))
    catches: dict[_Group, set[str]] = defaultdict(set)
    counted: dict[_Place, set[str]] = defaultdict(set)
    untried = set()
    for target, made in pool.each(compared_with, tried):
        id = target.mutant.id
        untried |= {id} if made is None else set()
        for test, one in made or ():
            if one.share > factors.get(_group(one), math.inf):
                catches[_group(one)].add(id)
            if (place := (test, one.key[0])) in counts and _differing(one) > counts[place].allowed:
                counted[place].add(id)
        bar.advance()
    if untried:
        report.notes.append(f"{count(len(untried), 'survivor')} met no tighter tolerance: {OUT_OF_TIME}")
    report.tolerances = [
        dataclasses.replace(one, catches=tuple(sorted(catches[group]))) for group, one in found.items()
    ]
    left = {id: one for id, one in survivors.items() if id not in untried}
    for group, ids in covering(catches):
        _advise_tolerance(found[group], [left.pop(id) for id in ids])
    for place, ids in covering({place: counted[place] & left.keys() for place in counts}):
        _advise_count(place, counts[place], [left.pop(id) for id in ids])
    for outcome in left.values():
        _take_back(outcome, clean)


def _advise_tolerance(tolerance: Tolerance, caught: list[Outcome]) -> None:
    assert tolerance.safe is not None
    safe = f"rtol={tolerance.safe[0]:g}, atol={tolerance.safe[1]:g}"
    for outcome in caught:
        outcome.add_reason(f"caught if the tolerance at {tolerance.place} is {safe}")
        if outcome.cure == LOOSE:
            outcome.cure = f"{LOOSE} at {tolerance.place} to {safe}, for {tolerance.dtype}"


def _advise_count(place: _Place, limit: _Count, caught: list[Outcome]) -> None:
    test, where = place[0].partition("::")[2] or place[0], place_of(place[1])
    for outcome in caught:
        outcome.add_reason(f"caught if {test} lets only {limit.allowed:.0%} of the elements differ at {where}")
        if outcome.cure in (LOOSE, NOISE):
            check = f"assert (got != want).sum() <= {limit.allowed:g} * math.prod(want.shape)"
            outcome.cure = f"{COUNT} at {where}, in {test}: `{check}`"
            outcome.saw = (f"{100 * limit.seen:.2g}% differ with no mutant", *outcome.saw)


def _take_back(outcome: Outcome, clean: CleanRun) -> None:
    """The advice to tighten a tolerance, if each of its tests has one, and none that is safe catches it."""
    made = [list(_with_a_tolerance(clean.runs[test].usage.compared)) for test in outcome.reached_by]
    if outcome.cure == LOOSE and all(made):
        eps = max((limits_of(_group(one)[2])[0] for each in made for one in each), default=0.0)
        outcome.cure = NOISE if (outcome.change or 0) <= _LAST_PLACES * eps else NO_ROOM


def _counts(clean: CleanRun) -> dict[_Place, _Count]:
    """Where nearly all elements of a narrow type equal the reference.

    Such a result was worked in float32 and rounded once. No tolerance tells a second rounding from that one, but the
    second moves many elements.
    """
    shares: dict[_Place, list[float]] = defaultdict(list)
    for test, run in clean.runs.items():
        for one in _with_a_tolerance(run.usage.compared) if run.usage.launches else ():
            fit = limits_of(_group(one)[2])[0] > _NARROW and math.prod(one.shape) >= _ENOUGH
            shares[test, one.key[0]].append(_differing(one) if fit else 1.0)
    seen = {place: max(each) for place, each in shares.items()}
    return {
        place: _Count(share, allowed)
        for place, share in seen.items()
        if (allowed := next((one for one in _SHARES if _ROOM * share <= one), 0))
    }


def _differing(compared: Compared) -> float:
    return compared.differing / math.prod(compared.shape)


def _compared_with(target: Target, tests: list[str], clean: CleanRun, pool: Pool) -> Iterator[tuple[str, Compared]]:
    seen, ties = clean.observations, clean.ties
    planting = dataclasses.replace(clean.planting(target), asked=Asked())
    script = sorted([*tests, *ties.before(tests)], key=ties.position.__getitem__)
    limits = tuple(dataclasses.replace(clean.limits(test), prepares=test not in tests) for test in script)
    trial = Trial(planting, limits, until=Until.END, reset_fixtures=seen.fixtures_launch, fresh=target.fresh)
    for test_run in pool.attempt(trial, pristine=any(map(ties.binds, tests)))[0]:
        if test_run.result is Result.PASSED:
            yield from ((test_run.test, one) for one in _with_a_tolerance(test_run.records))


def _with_a_tolerance(records: Iterable[object]) -> Iterator[Compared]:
    """The code under test may call `isclose` for ends of its own."""
    held = (one for one in records if isinstance(one, Compared) and one.held and any(one.tolerance or ()))
    return (one for one in held if one.call != "isclose" or is_asserted(one.key[0]))


def _has_more_to_say(compared: Compared, made: list[Compared]) -> bool:
    """It holds a residual or a padding to 0, or its test compares other values too."""
    return not compared.sides[0].is_zero or not all(one.sides[0].could_be_zero for one in made)


def _group(compared: Compared) -> _Group:
    narrowest = max((side.dtype for side in compared.sides), key=lambda dtype: limits_of(dtype)[0])
    return compared.key[0], compared.tolerance, narrowest


def _tolerance(group: _Group, each: list[Compared], passes_zeros: bool) -> Tolerance:
    line, (rtol, atol), dtype = group[0], group[1] or (0, 0), group[2]
    nearest = max(each, key=lambda one: one.share)
    needed = _ROOM * max(nearest.share, *(one.rounding for one in each))
    factor = 10.0 ** math.ceil(math.log10(needed)) if 0 < needed < 1 else 1.0
    idle = rtol * factor < limits_of(dtype)[0] / 10  # all that matters is then in `atol`
    safe = (0.0 if idle else float(f"{rtol * factor:.3g}"), float(f"{atol * factor:.3g}")) if factor < 1 else None
    return Tolerance(
        place_of(line), nearest.call, dtype, rtol, atol, nearest.error, nearest.allowed, safe, passes_zeros
    )


def _factor(tolerance: Tolerance) -> float:
    return sum(tolerance.safe) / (tolerance.rtol + tolerance.atol) if tolerance.safe else 1.0
