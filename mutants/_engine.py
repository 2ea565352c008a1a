"""A whole run, from the options to the report."""

import contextlib
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from kernelbite.conformance._plugin import GATE_VARIABLE
from kernelbite.gpu_impl._devices import pocl
from kernelbite.gpu_impl._devices.choice import VARIABLE, get_device
from kernelbite.mutants._baseline import Baseline, Target, take_baseline
from kernelbite.mutants._judge import Judge, Request
from kernelbite.mutants._ledger import Ledger
from kernelbite.mutants._messages import Setup, Until
from kernelbite.mutants._model import MISSED, Outcome, Report, Verdict
from kernelbite.mutants._pool import Pool
from kernelbite.mutants._proofs import Prover
from kernelbite.mutants._reports.progress import Progress
from kernelbite.mutants._selection import Selection
from kernelbite.mutants._settings import Options


def run(options: Options, bar: Progress) -> Report:
    began = time.monotonic()
    selection = Selection(options)
    with _clean_run(options, bar) as (pool, baseline, folder):
        selection.choose(baseline)
        reuse = options.cache and options.only is None
        with contextlib.closing(Ledger(baseline, _run_key(options), folder, reuse=reuse)) as ledger:
            report = _judge_all(options, selection, baseline, Judge(baseline, pool, ledger), bar)
    if ledger.reused:
        report.notes.append("results of an earlier run were reused; --no-cache runs everything again")
    for outcome in report.outcomes:
        outcome.replay = options.replay(outcome.mutant.id)
    report.seconds = time.monotonic() - began
    return report


def list_mutants(options: Options, bar: Progress) -> tuple[list[Outcome], dict[str, str]]:
    """The mutants that `run` would try, and the text of their files."""
    selection = Selection(options)
    with _clean_run(options, bar) as (_, baseline, _):
        selection.choose(baseline)
    return [_unjudged(target, Verdict.NOT_RUN) for target in selection.chosen], selection.files


@contextlib.contextmanager
def _clean_run(options: Options, bar: Progress) -> Iterator[tuple[Pool, Baseline, Path]]:
    pocl.before_loading()  # so that every worker shares one cache of PoCL's
    with tempfile.TemporaryDirectory(prefix="kernelbite-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        arguments = (
            "-o",
            f"cache_dir={folder / 'pytest'}",
            "--color=no",
            *options.selection,
            *options.series_arguments,
        )
        setup = Setup(arguments, options.scope, folder, options.schemata, options.planted)
        environment = {VARIABLE: options.device, GATE_VARIABLE: "1", **get_device(options.device).single_threaded()}
        with Pool(setup, options.workers, environment) as pool:
            yield pool, take_baseline(pool, folder, bar, explore=options.gate), folder


def _judge_all(options: Options, selection: Selection, baseline: Baseline, judge: Judge, bar: Progress) -> Report:
    live = [target for target in selection.chosen if target.mutant.id not in selection.waived]
    prover = Prover(baseline, judge, live, bar)
    prover.check_names(selection.bug_names)
    named = [] if options.only else prover.prove_bites(selection.operators, options.kernels)
    if options.quick:
        wanted = {target.mutant.id for target in named}
        live = [target for target in live if target.mutant.id in wanted or target.patch]

    bar.phase("Trying the mutants", len(live))
    until = Until.END if options.matrix else Until.DETECTED
    judge.meet(
        [Request(target, target.tests, until) for target in live], lambda r: bar.advance(judge.outcome(r.target))
    )
    if open_cases := [target for target in live if judge.outcome(target).verdict in (*MISSED, Verdict.NOT_RUN)]:
        bar.phase("Looking for equivalent mutants", len(open_cases))
        judge.compare(open_cases, bar.advance)

    notes = sorted(baseline.sightings.notes)
    if (options.gate or options.matrix) and not (options.quick or options.operators or options.only):
        notes += prover.find_toothless(selection.left_out)
    if options.matrix:
        prover.find_smallest_errors()

    outcomes = [judge.outcome(target) for target in live]
    if not options.quick:
        waived = (target for target in selection.chosen if target.mutant.id in selection.waived)
        outcomes += [_unjudged(target, Verdict.WAIVED, selection.waived[target.mutant.id]) for target in waived]
    outcomes.sort(key=lambda outcome: (outcome.mutant.place, outcome.mutant.id))
    min_score = options.project.min_score if options.min_score is None else options.min_score
    return Report(
        ", ".join(sorted(baseline.sightings.names)),
        outcomes,
        list(prover.proofs.values()),
        selection.files,
        [] if options.quick else selection.unmutated,
        selection.problems(outcomes),
        notes,
        None if options.quick else min_score,
        options.matrix,
        options.gate,
    )


def _unjudged(target: Target, verdict: Verdict, reason: str = "") -> Outcome:
    return Outcome(target.mutant, verdict, tuple(sorted(target.kernels)), reason, tuple(target.tests))


def _run_key(options: Options) -> object:
    """What results depend on, beside the files that the tests read and the programs that they launch."""
    series = options.series and hashlib.sha256(options.series.read_bytes()).hexdigest()
    variables = sorted(item for item in os.environ.items() if item[0].startswith(("KERNELBITE_", "PYTEST_ADDOPTS")))
    return Path.cwd(), options.selection, options.scope, options.schemata, series, variables
