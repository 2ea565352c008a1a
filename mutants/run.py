"""A whole run, from the options to the report."""

import contextlib
import dataclasses
import hashlib
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

from kernelbite.core.words import count, some
from kernelbite.mutants._hunt import hunt
from kernelbite.mutants._judging import judge_all, unjudged
from kernelbite.mutants._workers import workers
from kernelbite.mutants.engine.audit import audit
from kernelbite.mutants.engine.clean_run import CleanRun
from kernelbite.mutants.engine.clean_runner import CleanRunner
from kernelbite.mutants.engine.inputs import Inputs
from kernelbite.mutants.engine.judge import Judge
from kernelbite.mutants.engine.ledger import Ledger
from kernelbite.mutants.engine.pool import Pool
from kernelbite.mutants.engine.restart import again_if_asked
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.stress import StressReport
from kernelbite.mutants.model.verdict import MISSED, Outcome, Verdict
from kernelbite.mutants.project.baseline import Baseline
from kernelbite.mutants.project.changes import Changes
from kernelbite.mutants.project.kept_runs import KeptRuns
from kernelbite.mutants.project.options import Means, RunOptions, Tests
from kernelbite.mutants.project.selection import Selection
from kernelbite.mutants.project.since import LaunchRecord
from kernelbite.mutants.reports.progress import Progress
from kernelbite.mutants.stress.search import Choice, stress
from kernelbite.mutants.stress.tolerances import judge_tolerances

_VARIABLES = ("KERNELBITE_", "PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTHON", "PYOPENCL_", "POCL_", "CUPY_", "NVIDIA_TF32")


@again_if_asked
def run(options: RunOptions, bar: Progress) -> Report:
    began = time.monotonic()
    selection = Selection(options.tests, options.mutants)
    known = Baseline.read(options.tests.project.baseline) if options.has_baseline else None
    started = time.time_ns()
    with _clean_run(options, selection, bar) as (pool, clean, folder):
        selection.choose(clean)
        reuse, inputs = (
            options.means.cache and options.mutants.only is None,
            Inputs.of(clean, options.tests.project.root, folder),
        )
        with contextlib.closing(
            Ledger(clean, inputs, _run_key(options.tests, options.means), started, reuse=reuse)
        ) as ledger:
            judge = Judge(clean, pool, ledger, began + (options.means.max_time or math.inf))
            report = judge_all(options, selection, clean, judge, bar)
        end, seconds = began + (options.means.max_time or math.inf), options.means.hunt
        if not (options.rules.quick or options.mutants.only):
            judge_tolerances(report, clean, pool, end, bar)
        saved = hunt(seconds, report, clean, pool, folder, bar) if seconds else []
    if saved:
        # The saved cases are tests like any other, and must earn their verdicts in a run of their own.
        missed = sum(outcome.verdict in MISSED for outcome in report.outcomes)
        hunted = report
        report = run(dataclasses.replace(options, means=dataclasses.replace(options.means, hunt=None)), bar)
        report.added_inputs = hunted.added_inputs
        caught = missed - sum(outcome.verdict in MISSED for outcome in report.outcomes)
        cases = f"{count(len(saved), 'case')} saved in {some({str(path.parent.parent) for path in saved}, 3)}"
        report.notes.append(f"the hunt caught {caught:,} of {missed:,} missed mutants, with {cases}")
        report.seconds = time.monotonic() - began
        return report
    if known is not None:
        _apply_baseline(options, known, report, selection)
    report.notes += ledger.notes
    if ledger.reused:
        report.notes.append("results of an earlier run were reused; --no-cache runs everything again")
    for outcome in report.outcomes:
        outcome.replay = options.tests.replay(outcome.mutant.id)
    report.seconds = time.monotonic() - began
    return report


@again_if_asked
def list_mutants(options: RunOptions, bar: Progress) -> tuple[list[Outcome], dict[str, str]]:
    """The mutants that `run` would try, and the text of their files."""
    selection = Selection(options.tests, options.mutants)
    with _clean_run(options, selection, bar, listing=True) as (_, clean, _):
        selection.choose(clean)
    chosen = selection.in_shard(selection.sampled([*selection.chosen, *selection.unscored]))
    lines = audit(clean, chosen, options.mutants.kernels, options.means.workers, options.means.schemata)
    bar.say("Audit of the clean run", lines)
    bar.say("Left out", [selection.unlaunched_note] if selection.unlaunched_note else [])
    return [unjudged(target, Verdict.NOT_RUN) for target in chosen], selection.files


@again_if_asked
def run_stress(tests: Tests, choice: Choice, means: Means, bar: Progress) -> StressReport:
    began = time.monotonic()
    # A test that is red may have met a fault of its kernel's, which is a finding.
    with workers(dataclasses.replace(tests, skip_red=True), means, operators=(), quick=True) as (pool, folder):
        runner = CleanRunner(pool, folder, bar, explore=False, skip_red=True)
        report = stress(tests, choice, runner, pool, began + (means.max_time or math.inf), bar)
    report.seconds = time.monotonic() - began
    return report


@contextlib.contextmanager
def _clean_run(
    options: RunOptions, selection: Selection, bar: Progress, listing: bool = False
) -> Iterator[tuple[Pool, CleanRun, Path]]:
    started, tests, means = time.time_ns(), options.tests, options.means
    wanted = options.planted, listing, options.rules.quick, options.mutants.kernels
    with workers(tests, means, *wanted) as (pool, folder):
        runner = CleanRunner(pool, folder, bar, explore=options.rules.gate, skip_red=tests.skip_red)
        record = LaunchRecord(tests, runner.tests, folder, started, all_operators=not options.mutants.operators)
        kept = KeptRuns((_run_key(tests, means), tests.device, tests.project.harmless, wanted))
        unknown, changes = record.unknown(runner.run(())), options.mutants.changes
        first = record.with_searches(unknown) if changes else set(runner.tests)
        record.learn(runner.run(first), first)
        if changes:
            clean = _run_affected(changes, selection, runner, record, kept if means.cache else None)
        else:
            clean = runner.finish()
        kept.store(clean, record.evidence(clean), record.generation)
        yield pool, dataclasses.replace(clean, built=record.built), folder


def _run_affected(
    changes: Changes, selection: Selection, runner: CleanRunner, record: LaunchRecord, kept: KeptRuns | None
) -> CleanRun:
    """The tests that launch an affected file. One that the change does not touch may stand on an earlier run."""
    affected = record.affected(changes, selection.files_with_bugs)
    adopted: set[str] = set()
    if wanted := record.launching(affected.files):
        so_far = runner.run(record.launching(affected.files, but=affected.untouched))
        if kept is not None:
            kept.load(record.evidence(so_far), record.generation, so_far.observations.identities)
            adopted = runner.adopt(kept.of(wanted & affected.untouched & runner.waiting))
    # With no mutant to try, the run is green only if all of the tests are.
    runner.run(record.launching(affected.files, but=adopted) if wanted else runner.tests)
    clean = runner.finish()
    record.doubt_if_touched(clean)
    if affected.why_all:
        clean.observations.notes.add(f"since {changes.ref}, {affected.why_all}, which can affect any mutant")
    return dataclasses.replace(clean, affected=affected.files)


def _apply_baseline(options: RunOptions, known: Baseline, report: Report, selection: Selection) -> None:
    if (old := known.missed.keys() & selection.renamed.keys()) and not options.rules.update_baseline:
        them = count(len(old), "repeated statement")
        report.notes.append(f"the baseline has former ids for {them}; --update-baseline writes the present ones")
    known = known.renamed(selection.renamed)
    if options.rules.update_baseline:
        whole = options.tests.are_all and not (options.mutants.operators or options.mutants.changes)
        known = known.updated(report, selection.ids if whole else None, tests_judged=options.judges_tests)
        known.write(options.tests.project.baseline)
        report.notes.append(f"{options.tests.project.baseline} now lists {len(known.missed):,} missed mutants")
    known.apply(report)


def _run_key(tests: Tests, means: Means) -> object:
    """What results depend on, beside the files that the tests read and the programs that they launch."""
    series = tests.series and hashlib.sha256(tests.series.read_bytes()).hexdigest()
    variables = sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES) and "CACHE" not in item[0])
    return tests.key, means.schemata, series, variables
