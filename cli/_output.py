"""Printing and saving what a mutation run found."""

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console

from kernelbite.cli._building import renamed
from kernelbite.core.errors import InputError, KernelbiteError
from kernelbite.core.files import write_whole
from kernelbite.mutants import cluster, run
from kernelbite.mutants.engine.clean_runner import RedTests
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.verdict import Outcome
from kernelbite.mutants.project.options import RunOptions
from kernelbite.mutants.reports import github, junit, page, sarif, stryker, terminal
from kernelbite.mutants.reports.progress import progress


@dataclass(frozen=True)
class Destinations:
    """Report files. They are checked at once, so that a long run is not lost to a typing mistake."""

    json: Path | None = None
    html: Path | None = None
    markdown: Path | None = None
    junit: Path | None = None
    sarif: Path | None = None
    folder: Path = field(default_factory=Path.cwd)
    """What they count from, wherever the run goes meanwhile."""

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.json, self.html, self.markdown, self.junit, self.sarif) if path is not None]

    def __post_init__(self) -> None:
        paths = self.paths
        for path in paths:
            if path.is_dir():
                raise InputError(f"cannot write the report to {path}: it is a folder")
            if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
                raise InputError(f"cannot write the report to {path}: {path.parent} is no folder that can be written")
        if len({path.resolve() for path in paths}) < len(paths):
            raise InputError("two reports would be written to the same file")

    def write(self, report: Report) -> None:
        """One that cannot be written does not cost the others."""
        failures = []
        for path, render in (
            (self.json, stryker.to_json),
            (self.html, page.to_html),
            (self.markdown, github.to_markdown),
            (self.junit, junit.to_junit),
            (self.sarif, sarif.to_sarif),
        ):
            try:
                if path is not None:
                    write_whole(self.folder / path, render(report).encode(errors="backslashreplace"))
            except OSError as error:
                failures.append(f"cannot write the report to {path}: {error.strerror}")
        if failures:
            raise InputError("\n".join(failures))


def run_and_print(
    options: RunOptions, destinations: Destinations, *, listing: bool, scheduler: str | None
) -> tuple[int, Report | None]:
    """Returns the exit status too."""
    found: Report | tuple[list[Outcome], dict[str, str]]
    try:
        with progress(Console(stderr=True)) as bar:
            if scheduler is not None:
                found = cluster.run(options, scheduler, bar)
            else:
                found = run.list_mutants(options, bar) if listing else run.run(options, bar)
    except RedTests as error:
        error.exit_status = 1 if options.rules.gate else 3
        raise
    except KeyboardInterrupt:
        print("kernelbite: interrupted; the same command goes on from here", file=sys.stderr)
        return 130, None
    if not isinstance(found, Report):
        terminal.print_list(*found, Console())
        return 0, None
    report = renamed(found, options.tests.prefix)
    return deliver(report, destinations), report


def deliver(report: Report, destinations: Destinations) -> int:
    """Returns the exit status."""
    terminal.print_report(report, Console())
    destinations.write(report)
    # The merge tells of all shards at once.
    if os.environ.get("GITHUB_ACTIONS") == "true" and (report.findings or not report.shard):
        _tell_github(report)
    return report.exit_status


def _tell_github(report: Report) -> None:
    for line in github.annotations(report):
        print(line)
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(summary).open("a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(github.to_markdown(report))
        except OSError as error:
            raise KernelbiteError(f"cannot write the job summary to {summary}: {error.strerror}") from None
