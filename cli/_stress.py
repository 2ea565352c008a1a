"""`kernelbite stress`."""

import dataclasses
import signal
import sys
from typing import Annotated

import typer

from kernelbite.cli._mutate import Include, Jobs, SkipRed
from kernelbite.cli._options import (
    BuildCommand,
    Commands,
    Ctest,
    DeviceName,
    Json,
    Keyword,
    Paths,
    Until,
    choose_device,
    choose_tests,
)
from kernelbite.core.errors import InputError

Cases = Annotated[int, typer.Option(min=1, metavar="N", help="Take up to N cases of each parametrised test.")]
Test = Annotated[str | None, typer.Option(metavar="ID", help="Only the test with exactly this id.")]
Only = Annotated[str | None, typer.Option(metavar="NAME", help="Only this transformation, such as times-100.")]
Inputs = Annotated[
    list[int] | None, typer.Option("--input", min=1, metavar="N", help="With --only: change this input. Repeatable.")
]
MaxTime = Annotated[float | None, typer.Option(metavar="SECONDS", help="Then stop, and name the tests that are left.")]


def stress(
    context: typer.Context,
    paths: Paths = None,
    keyword: Keyword = None,
    build: BuildCommand = None,
    run: Commands = None,
    ctest: Ctest = None,
    until: Until = None,
    device: DeviceName = None,
    json: Json = None,
    cases: Cases = 4,
    test: Test = None,
    only: Only = None,
    inputs: Inputs = None,
    include: Include = None,
    skip_red: SkipRed = False,
    max_time: MaxTime = None,
    jobs: Jobs = None,
) -> None:
    """Run the tests on harder inputs, and report the failures that rounding cannot explain."""
    from rich.console import Console

    from kernelbite.cli._building import entered, renamed
    from kernelbite.cli._output import Destinations
    from kernelbite.core.files import write_whole
    from kernelbite.mutants.project.options import Means
    from kernelbite.mutants.reports.progress import progress
    from kernelbite.mutants.reports.stress import print_report, to_json
    from kernelbite.mutants.run import run_stress
    from kernelbite.mutants.stress.hardenings import named
    from kernelbite.mutants.stress.search import Choice

    hardening = None if only is None else named(only)
    if max_time is not None and not max_time > 0:
        raise InputError(f"--max-time is a number of seconds above 0, not {max_time:g}")
    if inputs and not (hardening and hardening.statement and test):
        raise InputError("--input needs --test, and --only with a transformation of values")
    tests = choose_tests(paths, context.obj, build=build, run=run, ctest=ctest, until=until, clashing={"-k": keyword})
    json = json and json.absolute()
    Destinations(json)
    # As an exception, the signal lets the workers and the temporary files be cleared away.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    tests = dataclasses.replace(
        tests,
        device=choose_device(device, for_nvcc=bool(tests.build)),
        keyword=keyword,
        skip_red=skip_red,
        include=tuple(include or ()),
        replay_options=("--device", device) if device else (),
    )
    choice = Choice(cases=cases, test=test, only=hardening, inputs=frozenset(inputs or ()))
    means = Means(jobs=jobs, schemata=False, max_time=max_time, stressed=True)
    try:
        with entered(tests, hook={}) as tests, progress(Console(stderr=True)) as bar:
            report = renamed(run_stress(tests, choice, means, bar), tests.prefix)
    except KeyboardInterrupt:
        print("kernelbite: interrupted", file=sys.stderr)
        raise typer.Exit(130) from None
    print_report(report, Console())
    try:
        if json is not None:
            write_whole(json, to_json(report).encode())
    except OSError as error:
        raise InputError(f"cannot write the report to {json}: {error.strerror}") from None
    raise typer.Exit(report.exit_status)
