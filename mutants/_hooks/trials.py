"""A worker's part in a trial: one mutant against a list of tests."""

import time
from collections.abc import Callable

from kernelbite.conformance._quarry import hunting
from kernelbite.mutants._clock import Clock
from kernelbite.mutants._hooks.items import Items
from kernelbite.mutants._hooks.planter import Planter, is_fault
from kernelbite.mutants._messages import Done, Limits, Meeting, Result, Trial


def run_trial(trial: Trial, items: Items, planter: Planter, clock: Clock, tell: Callable[[Meeting], None]) -> Done:
    if trial.reset_fixtures:
        items.reset()
    for index, limits in enumerate(trial.tests):
        if index and time.monotonic() > trial.deadline:
            return Done(index)
        clock.start(index, limits.seconds)
        meeting = _meet(trial, limits, items, planter)
        if meeting.result is Result.PASSED and not trial.measured:
            continue
        tell(meeting)
        if meeting.result not in (Result.PASSED, Result.UNSAFE, Result.INVALID) and not trial.fresh:
            # The verdict stands only if the test passes without the mutant, here and now.
            if trial.reset_fixtures:
                items.reset()
            clock.start(index, limits.seconds)
            control = _meet(trial, limits, items, planter, planted=False)
            if control.result is not Result.PASSED:
                return Done(index + 1, spoiled=control.reason)
        if meeting.ends(trial.until):
            return Done(index + 1)
        if trial.reset_fixtures:
            items.reset()
    return Done(len(trial.tests))


def _meet(trial: Trial, limits: Limits, items: Items, planter: Planter, *, planted: bool = True) -> Meeting:
    planter.begin(trial, limits, planted=planted)
    with hunting(trial.quarry, planted=planted):
        ran = items.run(limits.test, brief=True)
    if planter.stopped:
        return Meeting(limits.test, *planter.stopped)
    if ran.failure:
        return Meeting(limits.test, Result.CRASHED if is_fault(ran.error) else Result.FAILED, ran.failure)
    if planter.objection:
        return Meeting(limits.test, Result.CRASHED, planter.objection)
    return Meeting(limits.test, Result.PASSED, change=planter.change if trial.measured else None)
