"""From a clean run to a report: trying the chosen mutants, and judging the tests by them."""

import dataclasses
import time
from pathlib import Path

from kernelbite.core.words import count
from kernelbite.mutants._suggestions import suggestions
from kernelbite.mutants.engine.audit import audit, unhooked
from kernelbite.mutants.engine.clean_run import CleanRun, Target
from kernelbite.mutants.engine.diagnosis import diagnose
from kernelbite.mutants.engine.inputs import digest
from kernelbite.mutants.engine.judge import Judge, Request
from kernelbite.mutants.engine.messages import Result, Until
from kernelbite.mutants.engine.proofs import Prover
from kernelbite.mutants.model.report import Report, Shard
from kernelbite.mutants.model.verdict import MISSED, OUT_OF_TIME, Outcome, Verdict
from kernelbite.mutants.project.options import Means, RunOptions
from kernelbite.mutants.project.selection import Selection
from kernelbite.mutants.reports.causes import cure_of
from kernelbite.mutants.reports.progress import Progress

_FOR_THE_RANKING = 0.15
"""The share of the time left that trying the mutants leaves for measuring the survivors."""
_IN_THE_FIRST_ROUND = 8
"""Under a time limit each worker first settles this many mutants, so that survivors are found from the start."""


def judge_all(options: RunOptions, selection: Selection, clean: CleanRun, judge: Judge, bar: Progress) -> Report:
    mutants, rules, means = options.mutants, options.rules, options.means
    unwaived = [target for target in selection.chosen if target.mutant.id not in selection.waived]
    sample = selection.sampled(unwaived)
    live = selection.in_shard(sample)
    unscored = [] if rules.quick else selection.sampled([*unwaived, *selection.unscored])[len(sample) :]
    audited = not (rules.quick or mutants.only)
    seen = audit(clean, [*sample, *unscored], mutants.kernels, means.workers, means.schemata) if audited else []
    bar.say("Audit of the clean run", seen)
    kernels = {kernel for target in selection.chosen for kernel in target.kernels}
    faults = {f"{kernel}: {finding}" for kernel, finding in clean.observations.faults if kernel in kernels}
    bar.say("Faults of the kernels as they are", sorted(faults))
    prover = Prover(clean, judge, selection.in_shard(unwaived) if rules.gate else live, bar)
    prover.check_names(selection.bug_names)
    elsewhere = [target for target in unwaived if not selection.in_shard([target])]
    proving = rules.gate or not mutants.sample
    named = (
        prover.prove_bites(selection.operators, mutants.kernels, [*selection.left_out, *elsewhere])
        if proving and not mutants.only
        else []
    )
    if rules.quick:
        wanted = {target.mutant.id for target in named}
        live = [target for target in live if target.mutant.id in wanted or target.patch]
    until = Until.END if rules.matrix else Until.DETECTED
    _try_all(means, until, clean, live, judge, bar, "Trying the mutants")

    faults.update(*map(judge.faults, live))

    blind, notes = _blind_programs(clean, live, judge)
    notes += sorted(clean.observations.notes) + selection.notes
    notes += [unhooked(clean.observations.foreign)] if clean.observations.foreign else []
    if len(sample) < len(unwaived) and mutants.sample:
        notes.append(f"the score is that of a sample: {len(sample):,} of {len(unwaived):,} mutants")
    if options.judges_tests:
        notes += prover.find_toothless(selection.left_out)
    if rules.matrix:
        prover.find_smallest_errors()
    if unranked := sum(judge.is_unmeasured(t) for t in live if judge.outcome(t).verdict is Verdict.SURVIVED):
        notes.append(f"{count(unranked, 'survivor')} could not be measured in the time, and so are not ranked")
    if judge.out_of_time or any(judge.outcome(target).reason == OUT_OF_TIME for target in live):
        notes.append(f"{OUT_OF_TIME}; the same command goes on from here")

    tolerance = options.tests.project.tolerance if rules.tolerance is None else rules.tolerance
    outcomes = [_tolerated(judge.outcome(target), tolerance) for target in live]
    if not (rules.quick or mutants.sample):
        waived = (target for target in selection.in_shard(selection.chosen) if target.mutant.id in selection.waived)
        outcomes += [unjudged(target, Verdict.WAIVED, selection.waived[target.mutant.id]) for target in waived]
    # Last, so that they take none of the time of those that decide the run.
    if unscored := selection.in_shard(unscored):
        _try_all(means, until, clean, unscored, judge, bar, "Trying the mutants that are not scored")
        outcomes += [dataclasses.replace(_tolerated(judge.outcome(one), tolerance), scored=False) for one in unscored]
        notes += _one_for_each_kernel(set().union(*map(judge.faults, unscored)) - faults)
    for outcome in outcomes:
        outcome.launched = outcome.mutant.id not in selection.unlaunched
    outcomes.sort(key=lambda outcome: (outcome.mutant.place, outcome.mutant.id))
    tried = {target.mutant.id: target for target in (*live, *unscored)}
    diagnose(clean, outcomes, selection.files, lambda id: judge.changes(tried[id]))
    for outcome in outcomes:
        outcome.cure = cure_of(outcome) if outcome.verdict in MISSED else ""
    notes += suggestions(clean, outcomes) if audited else []
    return Report(
        ", ".join(sorted(clean.observations.names)),
        outcomes,
        list(prover.proofs.values()),
        selection.files,
        unmutated=[] if rules.quick else selection.unmutated,
        problems=_one_for_each_kernel(faults) + blind + selection.problems(outcomes, gate=rules.gate),
        notes=notes,
        min_score=options.required_score,
        matrix=rules.matrix,
        gate=rules.gate,
        audit=seen,
        since=mutants.changes.ref if mutants.changes else "",
        compiled=any(program.source.is_compiled for program in clean.programs.values()),
        shard=mutants.shard and Shard(*mutants.shard, _whole_run(options, selection, clean)),
    )


def _one_for_each_kernel(faults: set[str]) -> list[str]:
    first = {fault.partition(": ")[0]: fault.partition(": ")[2] for fault in sorted(faults, reverse=True)}
    return [f"{kernel} has a fault with no mutant in it: {first[kernel]}" for kernel in sorted(first)]


def _whole_run(options: RunOptions, selection: Selection, clean: CleanRun) -> str:
    """It holds nothing that differs between machines, or between a warm cache and a cold one."""
    mutants = sorted((t.mutant.id, t.mutant.id in selection.waived, sorted(t.tests)) for t in selection.chosen)
    texts = sorted({selection.files.get(target.mutant.place.file, "") for target in selection.chosen})
    rules = options.rules
    asked = rules.gate, rules.quick, rules.matrix, options.mutants.sample, options.required_score, rules.tolerance
    modules = {Path(clean.tests[test].module) for target in selection.chosen for test in target.tests}
    read = sorted(digest(path.read_bytes()) for path in {*modules, options.tests.project.baseline} if path.is_file())
    return digest(mutants, texts, read, asked, options.tests.skip_red, *options.tests.commands)


def _try_all(
    means: Means, until: Until, clean: CleanRun, live: list[Target], judge: Judge, bar: Progress, phase: str
) -> None:
    bar.phase(phase, len(live))
    end = judge.deadline
    judge.deadline = end - _FOR_THE_RANKING * max(0.0, end - time.monotonic()) if means.max_time else end
    # An id is a hash, so what is judged in the time is a fair sample.
    waiting = sorted(live, key=lambda target: target.mutant.id) if means.max_time else live
    size = _IN_THE_FIRST_ROUND * means.workers if means.max_time else len(live)
    while waiting:
        now, waiting, size = waiting[:size], waiting[size:], 3 * size
        judge.meet(
            [Request(t, t.tests, until) for t in now], lambda request: bar.advance(judge.outcome(request.target))
        )
        if waiting:
            judge.measure(_survivors(now, judge), lambda: None)
    judge.deadline = end
    if survivors := _survivors(live, judge):
        bar.phase("Measuring what the survivors change", len(survivors))
        judge.measure(survivors, bar.advance)
    # One that changed an output cannot be the same code, and one in a kernel that no test launches is a gap anyway.
    launched = {kernel for run in clean.runs.values() for _, kernel in run.usage.probes}
    outcomes = ((target, judge.outcome(target)) for target in live if target.kernels & launched)
    open_cases = [t for t, outcome in outcomes if outcome.verdict in (*MISSED, Verdict.NOT_RUN) and not outcome.change]
    if open_cases:
        bar.phase("Looking for equivalent mutants", len(open_cases))
        judge.compare(open_cases, lambda target: bar.advance(judge.outcome(target)))


def _survivors(targets: list[Target], judge: Judge) -> list[Target]:
    return [one for one in targets if judge.outcome(one).verdict is Verdict.SURVIVED and one.is_in_a_kernel]


def _blind_programs(clean: CleanRun, live: list[Target], judge: Judge) -> tuple[list[str], list[str]]:
    """Those that exit 0 whatever happens: as problems if a kernel has no other test, or else as notes."""
    kernels = {
        test: {kernel for digest, kernel in run.usage.probes if clean.programs[digest].source.is_compiled}
        for test, run in clean.runs.items()
        if not (clean.tests[test].module or run.skipped)
    }
    met = [test_run for target in live for test_run in judge.test_runs(target).values()]
    doubted = {one.test for one in met} - {one.test for one in met if one.result is Result.FAILED}
    # One that only writes its results may have them checked by a later test, which launches nothing.
    checks = {one.test for one in met if one.result is Result.FAILED and not clean.runs[one.test].usage.probes}
    doubted = {test for test in doubted if checks.isdisjoint(clean.ties.after([test]))}
    blind = [test for test in kernels if kernels[test] and test in doubted and judge.is_blind(test)]
    tested = {kernel for test, run in clean.runs.items() if test not in blind for _, kernel in run.usage.probes}
    lines = [f"{test} exits 0 even if no kernel runs; it must fail when a result is wrong" for test in blind]
    return ([], lines) if all(kernels[test] <= tested for test in blind) else (lines, [])


def _tolerated(outcome: Outcome, tolerance: float) -> Outcome:
    if outcome.change and outcome.change <= tolerance:
        outcome.verdict = Verdict.TOLERATED
        outcome.reason = f"it changes the output by {outcome.change:.2g}, and the tolerance is {tolerance:g}"
    return outcome


def unjudged(target: Target, verdict: Verdict, reason: str = "") -> Outcome:
    return Outcome(target.mutant, verdict, tuple(sorted(target.kernels)), reason, tuple(target.tests))
