"""A worker's part in a trial: one mutant against a list of tests."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from kernelbite.conformance.declare.hunting import HuntTarget, hunting
from kernelbite.mutants.engine.messages import Done, Result, Seen, TestRun, Trial
from kernelbite.mutants.hosts.registry import tidy_hosts
from kernelbite.mutants.model.verdict import OUT_OF_TIME
from kernelbite.mutants.runners import _seeds
from kernelbite.mutants.runners._children import Children, Orders
from kernelbite.mutants.runners.runner import Ran, Runner

_MOST_TESTS_AHEAD = 16


def run_trial(trial: Trial, runner: Runner, children: Children, tell: Callable[[TestRun], None]) -> Done:
    """It ends with the first test that does not pass, since what follows a failure may be its doing."""
    planter, clock = runner.watch.planter, runner.watch.clock
    _seeds.overrule(trial.planting.hardened and not runner.in_order)
    if trial.reset_fixtures:
        runner.reset()
    met, ready, judged, guarded = 0, 2, False, False
    at_import = planter.seen.objection if trial.fresh else ""
    # A test in its order may be needed for what it leaves.
    replays = trial.replays and not (runner.in_order or trial.hunt)
    for limits in trial.tests:
        if (judged or limits.prepares) and time.monotonic() > trial.deadline:
            if not judged:
                tell(TestRun(limits.test, Result.UNSAFE, OUT_OF_TIME))
            return Done(met + (not judged), guarded)
        clock.start(met, limits.seconds)
        tidy_hosts()
        runner.watch.plant(trial.planting, limits)
        planter.seen.objection = at_import
        if replays and met == ready and (cores := runner.watch.setup.cores) > 1:
            ready += min(met, _MOST_TESTS_AHEAD)  # few at first, since most mutants meet few
            with contextlib.suppress(Exception):  # the launch that needs the form meets the same, and says so
                planter.compile_ahead([one.test for one in trial.tests[met:ready]], cores)
        children.order(Orders(planting=(trial.planting, limits)))
        with hunting(trial.hunt if isinstance(trial.hunt, HuntTarget) else None):
            replayed = replays and planter.replay(limits.test)
            ran = Ran() if replayed else runner.run(limits.test, brief=True)
        children.gather(limits.test)
        test_run = replace(_test_run(trial, limits.test, ran, planter.seen), records=tuple(planter.seen.records))
        if test_run.result is Result.PASSED:
            test_run = replace(test_run, replayed_change=planter.replayed_change())
        met, judged, guarded = met + 1, judged or not limits.prepares, guarded or planter.seen.guarded
        if limits.prepares and not planter.seen.stopped:
            continue
        if test_run != TestRun(limits.test, Result.PASSED):
            tell(test_run)
        if test_run.result is not Result.PASSED or test_run.ends(trial.until):
            break
    return Done(met, guarded, littered=planter.seen.lost)


def _test_run(trial: Trial, test: str, ran: Ran, seen: Seen) -> TestRun:
    checked, measured = trial.planting.checked, trial.planting.measured
    if seen.stopped:
        return TestRun(test, *seen.stopped, by_test=False, fault=seen.fault)
    # The test has passed without the checker. With nothing found, it can only have minded how slow that is.
    if ran.failure and (seen.objection or not checked or trial.hunt or trial.planting.hardened):
        by_test = not seen.objection if ran.crashed else not checked
        return TestRun(test, Result.CRASHED if ran.crashed else Result.FAILED, ran.failure, by_test=by_test)
    if seen.objection:
        return TestRun(test, Result.CRASHED, seen.objection, by_test=False)
    return TestRun(test, Result.PASSED, change=seen.change if measured else None, fault=seen.fault)
