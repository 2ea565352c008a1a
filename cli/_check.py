"""`kernelbite check` and `kernelbite certify`."""

import dataclasses
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelbite.cli._options import (
    Bars,
    BuildCommand,
    Commands,
    Ctest,
    DateOrder,
    Decimal,
    DeviceName,
    Keyword,
    Paths,
    Until,
    choose_device,
    choose_tests,
    series_of,
)
from kernelbite.core.errors import InputError, KernelbiteError

if TYPE_CHECKING:
    from kernelbite.conformance.compare.golden import Golden, Witness
    from kernelbite.mutants.project.options import Tests
    from kernelbite.mutants.runners.commands import Outcome

Record = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Save the outputs as a golden file: .npz, or .json for hashes.")
]
Verify = Annotated[
    Path | None, typer.Option(metavar="FILE", readable=False, help="Require the outputs of this golden file.")
]


def check(
    context: typer.Context,
    paths: Paths = None,
    keyword: Keyword = None,
    build: BuildCommand = None,
    run: Commands = None,
    ctest: Ctest = None,
    until: Until = None,
    device: DeviceName = None,
    bars: Bars = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    record: Record = None,
    verify: Verify = None,
) -> None:
    """Run the conformance tests."""
    from kernelbite.cli._building import entered
    from kernelbite.conformance.compare import golden as _golden
    from kernelbite.core.words import count
    from kernelbite.devices.registry import get_device

    clashing = {"-k": keyword, "--bars": bars, "--record": record, "--verify": verify}
    tests = choose_tests(paths, context.obj, build=build, run=run, ctest=ctest, until=until, clashing=clashing)
    if record and (record.is_dir() or not os.access(record.parent, os.W_OK)):
        raise InputError(f"cannot write the golden file {record}")
    if record and record.exists():
        try:
            _golden.Golden(record)
        except InputError as error:
            raise InputError(f"{error}; delete it, or record to another name") from None
    golden = _golden.Golden(verify) if verify else None
    files = [path for path in (record, verify) if path]
    witness = _golden.Witness(keep=any([_golden.holds_arrays(path) for path in files]))  # noqa: C419  (it checks each)
    with series_of(bars, decimal, date_order) as series:
        spec = choose_device(device, for_nvcc=bool(tests.build))
        with entered(dataclasses.replace(tests, device=spec, series=series, keyword=keyword), {}) as tests:
            passed = _commands_pass(tests) if tests.commands else _passes(tests, witness if files else None)
    if files and passed and not witness.outputs:
        raise KernelbiteError("no test called assert_bit_identical or assert_within_ulps, so there are no outputs")
    if golden is not None:
        passed &= _agrees(golden, witness, whole=False)
    if record and passed:
        _golden.record(record, witness, str(get_device()))
        typer.echo(f"recorded the outputs of {count(len(witness.outputs), 'test')} in {record}")
    elif record:
        typer.echo(f"{record} was not written, since the run failed")
    raise typer.Exit(0 if passed else 1)


def certify(device: DeviceName = None) -> None:
    """Check that a device gives the same bits for all of kernelbite's kernels as every other has."""
    from kernelbite.conformance.compare.golden import Golden, Witness
    from kernelbite.conformance.suite.places import HASHES, SUITE
    from kernelbite.devices.registry import get_device
    from kernelbite.mutants.project.finding import find_project
    from kernelbite.mutants.project.options import Tests

    golden, witness = Golden(HASHES), Witness(keep=False)
    tests = Tests(project=find_project([str(SUITE)]), device=choose_device(device), extra=("-m", "not explores"))
    passed = _passes(tests, witness)
    passed &= _agrees(golden, witness, whole=True)
    typer.echo(f"{'Certified' if passed else 'Not certified'}: {get_device()}")
    raise typer.Exit(0 if passed else 1)


def _commands_pass(tests: "Tests") -> bool:
    from kernelbite.core.startup import starting_with
    from kernelbite.core.words import count, some
    from kernelbite.devices.cudart import record
    from kernelbite.mutants.project.build import group_of_processes
    from kernelbite.mutants.reports.inert import log_line
    from kernelbite.mutants.runners import commands

    verdicts: dict[str, list[str]] = {verdict: [] for verdict in ("PASSED", "FAILED", "REFUSED", "SKIPPED")}
    launched = False
    with tempfile.TemporaryDirectory(prefix="kernelbite-") as folder, group_of_processes() as group:
        startup = starting_with("kernelbite.conformance.plugin.scripts", "show_device", Path(folder, "startup"))
        environment = {**os.environ, **startup, record.UNTIL: tests.until or ""}
        for test in (found := commands.tests_of(tests.commands)):
            outcome = commands.run(test, environment, show=lambda line: print(log_line(line), flush=True), group=group)
            verdict, why = _verdict(outcome, is_built=bool(tests.build))
            typer.echo("\n".join(map(log_line, f"{verdict} {test.id}{why and ': '}{why}".splitlines())))
            verdicts[verdict].append(test.id)
            launched |= verdict == "PASSED" and bool(outcome.notes["launch"])
    noun = "command" if [test.id for test in found] == list(tests.commands) else "test"
    typer.echo(f"{len(verdicts['PASSED']):,} of {count(len(found), noun)} passed")
    if verdicts["FAILED"]:
        return False
    if verdicts["REFUSED"]:
        raise KernelbiteError(f"not checked, for what the simulator lacks: {some(verdicts['REFUSED'], 3)}")
    if not verdicts["PASSED"]:
        raise KernelbiteError("every test was skipped, so nothing was checked")
    if tests.build and not launched:
        raise KernelbiteError(f"no kernel was launched by {some(verdicts['PASSED'], 3)}, so nothing was checked")
    return True


def _verdict(outcome: "Outcome", *, is_built: bool) -> tuple[str, str]:
    """And its reason. A finding or a refusal counts whatever the exit status."""
    if outcome.notes["finding"]:
        return "FAILED", outcome.notes["finding"][0]
    if outcome.notes["refusal"]:
        return "REFUSED", outcome.notes["refusal"][0]
    if outcome.status:
        return "FAILED", outcome.ending
    if outcome.skipped:
        return "SKIPPED", ""
    return "PASSED", "it launched no kernel" * (is_built and not outcome.notes["launch"])


def _passes(tests: "Tests", witness: "Witness | None") -> bool:
    from kernelbite.conformance.plugin import check as _run

    arguments = ["-q", "-rfEs", *tests.selection, *tests.series_arguments]
    failures = _run.check(arguments, [witness] if witness else [], built=bool(tests.build))
    if not failures:
        return True
    from kernelbite.mutants.causes import confirm
    from kernelbite.mutants.engine.restart import again_if_asked
    from kernelbite.mutants.reports.inert import log_line

    try:
        for line in again_if_asked(lambda: list(confirm(tests, failures)))():
            typer.echo(log_line(line))
    except KernelbiteError as error:
        typer.echo(log_line(f"the cause could not be confirmed: {error}"))
    return False


def _agrees(golden: "Golden", witness: "Witness", *, whole: bool) -> bool:
    """With `whole`, a test that only one side has is a finding."""
    from kernelbite.core.words import count, some
    from kernelbite.mutants.reports.inert import log_line

    both, new, absent = golden.coverage(witness)
    findings = golden.findings(witness)
    lines = [line for finding in findings for line in f"DIFFERS {finding}".splitlines()]
    for tests, fate in ((new, "not in the golden file"), (absent, "in the golden file, with no output in this run")):
        lines += [f"{count(len(tests), 'test')} {fate}: {some(tests, 3)}"] if tests else []
    lines.append(f"{len(both) - len(findings):,} of {count(len(both), 'test')} as recorded on {golden.device}")
    typer.echo("\n".join(map(log_line, lines)))
    if not both:
        raise KernelbiteError("no test is in both the golden file and this run, so nothing was verified")
    return not (findings or (whole and (new or absent)))
