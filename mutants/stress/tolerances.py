"""What the tests' comparisons allow, beside what they need, and the survivors that live in the gap."""

import dataclasses
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator

from kernelbite.core.words import count
from kernelbite.mutants.engine.clean_run import CleanRun, Target
from kernelbite.mutants.engine.messages import Result, Trial, Until
from kernelbite.mutants.engine.pool import Pool
from kernelbite.mutants.engine.progress import Progress
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.stress import Tolerance
from kernelbite.mutants.model.verdict import OUT_OF_TIME, Verdict
from kernelbite.mutants.stress._bench import place_of
from kernelbite.mutants.stress._cases import varied_cases
from kernelbite.mutants.stress._comparisons import is_asserted
from kernelbite.mutants.stress._measuring import limits_of
from kernelbite.mutants.stress.records import Asked, Compared, Line

_ROOM = 10
"""A safe tolerance is this many times the error seen, and this many units in the last place, for other devices."""
_CASES = 4
"""Of each parametrised test, a survivor meets so many."""

_Group = tuple[Line, tuple[float, float] | None, str]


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
    found, targets = tolerances_of(clean), clean.targets()
    factors = {group: _factor(one) for group, one in found.items() if one.safe}
    loose = {
        test
        for test, run in clean.runs.items()
        if any(_group(one) in factors for one in _with_a_tolerance(run.usage.compared))
    }
    survivors = (one for one in report.outcomes if one.verdict is Verdict.SURVIVED and one.change != 0)
    tried = [targets[id] for one in survivors if (id := one.mutant.id) in targets and loose & set(targets[id].tests)]

    def caught_by(target: Target) -> set[_Group] | None:
        if time.monotonic() > deadline:
            return None
        tests = varied_cases(clean, loose.intersection(target.tests), _CASES)
        shares = ((_group(one), one.share) for one in _compared_with(target, tests, clean, pool))
        return {group for group, share in shares if share > factors.get(group, math.inf)}

    if tried:
        bar.phase("Trying the survivors with tighter tolerances", len(tried))
    catches: dict[_Group, list[str]] = defaultdict(list)
    untried = 0
    for target, groups in pool.each(caught_by, tried):
        untried += groups is None
        for group in groups or ():
            catches[group].append(target.mutant.id)
        bar.advance()
    if untried:
        report.notes.append(f"{count(untried, 'survivor')} met no tighter tolerance: {OUT_OF_TIME}")
    report.tolerances = [
        dataclasses.replace(one, catches=tuple(sorted(catches[group]))) for group, one in found.items()
    ]
    catching = {id: one for one in reversed(report.tolerances) for id in one.catches}
    for outcome in report.outcomes:
        if (one := catching.get(outcome.mutant.id)) and one.safe:
            outcome.add_reason(f"caught if the tolerance at {one.place} is rtol={one.safe[0]:g}, atol={one.safe[1]:g}")


def _compared_with(target: Target, tests: list[str], clean: CleanRun, pool: Pool) -> Iterator[Compared]:
    seen, ties = clean.observations, clean.ties
    planting = dataclasses.replace(clean.planting(target), asked=Asked())
    script = sorted([*tests, *ties.before(tests)], key=ties.position.__getitem__)
    limits = tuple(dataclasses.replace(clean.limits(test), prepares=test not in tests) for test in script)
    trial = Trial(planting, limits, until=Until.END, reset_fixtures=seen.fixtures_launch, fresh=target.fresh)
    for test_run in pool.attempt(trial, pristine=any(map(ties.binds, tests)))[0]:
        if test_run.result is Result.PASSED:
            yield from _with_a_tolerance(test_run.records)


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
