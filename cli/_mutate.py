"""`kernelbite mutate` and `kernelbite gate`."""

import dataclasses
import gc
import inspect
import math
import re
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from kernelbite.cli._options import (
    Bars,
    BuildCommand,
    Commands,
    Ctest,
    DateOrder,
    Decimal,
    DeviceName,
    Html,
    Json,
    Junit,
    Keyword,
    Markdown,
    Paths,
    Sarif,
    Scheduler,
    Until,
    choose_device,
    choose_tests,
    series_of,
)
from kernelbite.core.errors import InputError

MinScore = Annotated[
    float | None,
    typer.Option(min=0, max=100, metavar="PERCENT", help="The score to reach. Default: the project's, else 100."),
]
Operators = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this operator or bug. Repeatable.")]
Kernels = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only mutants in this kernel. Repeatable.")]
LaunchedOnly = Annotated[
    bool, typer.Option("--launched-only", help="Sample and score only the kernels that a test launches.")
]
Include = Annotated[
    list[str] | None, typer.Option(metavar="PATH|PACKAGE", help="Only mutants in these files, installed or not.")
]
Exclude = Annotated[list[str] | None, typer.Option(metavar="PATH|PACKAGE", help="Leave out mutants in these files.")]
Only = Annotated[str | None, typer.Option(metavar="ID", help="Run this one mutant, waived or not.")]
List = Annotated[bool, typer.Option("--list", help="List the mutants and run none.")]
Matrix = Annotated[
    bool, typer.Option("--matrix", help="Let every test meet every mutant, and find the smallest error it notices.")
]
NoSchemata = Annotated[bool, typer.Option("--no-schemata", help="Compile each mutant on its own.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Reuse no result of an earlier run.")]
Jobs = Annotated[int | None, typer.Option(min=1, metavar="N", help="Worker processes. Default: the cores, up to 8.")]
Sample = Annotated[int | None, typer.Option(min=1, metavar="N", help="Try only N mutants, the same in every run.")]
MaxTime = Annotated[float | None, typer.Option(metavar="SECONDS", help="Then stop; the rest count as not run.")]
SkipRed = Annotated[bool, typer.Option("--skip-red", help="Leave out tests that fail with no mutant planted.")]
Tolerance = Annotated[
    float | None, typer.Option(metavar="ERROR", help="Do not score survivors whose relative change is this or less.")
]
UpdateBaseline = Annotated[
    bool, typer.Option("--update-baseline", help="Record today's gaps, so that only new ones fail from now on.")
]
Since = Annotated[
    str | None, typer.Option(metavar="REF", help="Only the mutants that changes since this commit can affect.")
]
Shard = Annotated[str | None, typer.Option(metavar="K/N", help="Only the Kth of N parts, for `kernelbite merge`.")]
Hunt = Annotated[bool, typer.Option("--hunt", help="Search for inputs that catch the survivors, to save or to paste.")]
HuntTime = Annotated[float, typer.Option(metavar="SECONDS", help="How long to search for each survivor.")]
Confirm = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Then check N verdicts, by editing a copy and running its tests.")
]
Quick = Annotated[bool, typer.Option("--quick", help="Stop after the bites marks and the catalogued bugs.")]


_CLASHES = {
    "--shard": ("--scheduler", "--hunt", "--only", "--update-baseline"),
    "--scheduler": ("--hunt", "--list", "--update-baseline"),
    "--hunt": ("--quick", "--list"),
    "--confirm": ("--scheduler", "--list"),
    "--build": ("--scheduler", "--hunt"),
}


def _refuse_clashes(flags: dict[str, object]) -> None:
    for flag, others in _CLASHES.items():
        for other in others:
            if flags[flag] and flags[other]:
                raise InputError(f"{flag} cannot be used with {other}")


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard takes K/N with K from 1 to N, such as 2/3, not {text!r}")
    return int(match[1]), int(match[2])


def _command(name: str, summary: str) -> Callable[..., None]:
    """The two commands differ only in what they hold the tests to."""

    def command(
        context: typer.Context,
        paths: Paths = None,
        quick: Quick = False,
        keyword: Keyword = None,
        build: BuildCommand = None,
        run: Commands = None,
        ctest: Ctest = None,
        until: Until = None,
        device: DeviceName = None,
        json: Json = None,
        html: Html = None,
        markdown: Markdown = None,
        junit: Junit = None,
        sarif: Sarif = None,
        min_score: MinScore = None,
        operator: Operators = None,
        kernel: Kernels = None,
        launched_only: LaunchedOnly = False,
        include: Include = None,
        exclude: Exclude = None,
        sample: Sample = None,
        max_time: MaxTime = None,
        skip_red: SkipRed = False,
        tolerance: Tolerance = None,
        update_baseline: UpdateBaseline = False,
        since: Since = None,
        shard: Shard = None,
        scheduler: Scheduler = None,
        hunt: Hunt = False,
        hunt_time: HuntTime = 5,
        confirm: Confirm = None,
        only: Only = None,
        listing: List = False,
        matrix: Matrix = False,
        no_schemata: NoSchemata = False,
        no_cache: NoCache = False,
        jobs: Jobs = None,
        bars: Bars = None,
        decimal: Decimal = None,
        date_order: DateOrder = None,
    ) -> None:
        from kernelbite.cli._building import entered
        from kernelbite.cli._output import Destinations, run_and_print
        from kernelbite.mutants.confirm.command import confirm_sample
        from kernelbite.mutants.hosts.nvcc.host import ENVIRONMENT
        from kernelbite.mutants.project.changes import changes_since
        from kernelbite.mutants.project.options import Means, Mutants, PassRules, RunOptions

        if quick and (matrix or min_score is not None or sample):
            raise InputError("--quick runs too few mutants for --matrix, --min-score or --sample")
        if update_baseline and (quick or only or listing):
            raise InputError("--update-baseline needs a run of the mutants, so not --quick, --only or --list")
        if max_time is not None and not max_time > 0:
            raise InputError(f"--max-time is a number of seconds above 0, not {max_time:g}")
        if tolerance is not None and not 0 <= tolerance < 1:
            raise InputError(f"--tolerance is a relative error, from 0 to below 1, not {tolerance:g}")
        if not 0 < hunt_time < math.inf:
            raise InputError(f"--hunt-time is a number of seconds above 0, not {hunt_time:g}")
        if shard is not None and not (json or listing):
            raise InputError("--shard needs --json FILE, for `kernelbite merge` to judge")
        flags: dict[str, object] = {
            "--shard": shard,
            "--scheduler": scheduler,
            "--hunt": hunt,
            "--only": only,
            "--list": listing,
        }
        flags |= {"--update-baseline": update_baseline, "--quick": quick, "--confirm": confirm}
        clashing = {"-k": keyword, "--bars": bars, "--hunt": hunt}
        tests = choose_tests(paths, context.obj, build=build, run=run, ctest=ctest, until=until, clashing=clashing)
        if confirm and tests.commands and not tests.build:
            raise InputError("--run cannot be used with --confirm, unless the project is built with --build")
        _refuse_clashes(flags | {"--build": tests.build})
        destinations = Destinations(json, html, markdown, junit, sarif)
        # As an exception, the signal lets the workers and the temporary files be cleared away.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        gc.set_threshold(100_000)  # the programs are millions of objects that stay, and there is little garbage
        shared = {"--device": device, "--bars": bars, "--decimal": decimal, "--date-order": date_order}
        with series_of(bars, decimal, date_order) as series:
            tests = dataclasses.replace(
                tests,
                device=choose_device(device, for_nvcc=bool(tests.build)) if scheduler is None else device or "",
                series=series,
                keyword=keyword,
                skip_red=skip_red,
                include=tuple(include or ()),
                exclude=tuple(exclude or ()),
                replay_options=tuple(word for flag, value in shared.items() if value for word in (flag, str(value))),
            )
            mutants = Mutants(
                operators=tuple(operator or ()),
                kernels=tuple(kernel or ()),
                launched_only=launched_only,
                only=only,
                sample=sample,
                changes=None if since is None else changes_since(since, tests.project.root),
                shard=None if shard is None else _shard(shard),
            )
            rules = PassRules(
                gate=name == "gate",
                quick=quick,
                matrix=matrix,
                min_score=min_score,
                tolerance=tolerance,
                update_baseline=update_baseline,
            )
            means = Means(
                jobs=jobs,
                schemata=not no_schemata,
                cache=not no_cache,
                max_time=max_time,
                hunt=hunt_time if hunt else None,
            )
            with entered(tests, hook=ENVIRONMENT) as inside:
                options = RunOptions(inside, mutants, rules, means)
                status, report = run_and_print(options, destinations, listing=listing, scheduler=scheduler)
            if confirm and report and not confirm_sample(report, tests, confirm, workers=means.workers):
                status = 3
            raise typer.Exit(status)

    if name != "gate":
        signature = inspect.signature(command)
        others = [parameter for parameter in signature.parameters.values() if parameter.name != "quick"]
        vars(command)["__signature__"] = signature.replace(parameters=others)
    command.__name__, command.__doc__ = name, summary
    return command


mutate = _command("mutate", "Plant bugs in the kernels that the tests launch, and report those that no test notices.")
gate = _command(
    "gate", "Check, prove each bites mark and catalogued bug, and then require the score and no toothless test."
)
