"""`kernelbite merge`."""

from pathlib import Path
from typing import Annotated

import typer

from kernelbite.cli._options import Html, Json, Junit, Markdown, Sarif
from kernelbite.core.errors import InputError


def merge(
    files: Annotated[list[Path], typer.Argument(metavar="FILES...", readable=False, help="Each shard's JSON report.")],
    json: Json = None,
    html: Html = None,
    markdown: Markdown = None,
    junit: Junit = None,
    sarif: Sarif = None,
) -> None:
    """Join the reports of a run's shards, and judge the whole."""
    from kernelbite.cli._output import Destinations, deliver
    from kernelbite.mutants.project import shards
    from kernelbite.mutants.reports.loading import read_report

    destinations = Destinations(json, html, markdown, junit, sarif)
    if lost := {path.resolve() for path in files} & {path.resolve() for path in destinations.paths}:
        raise InputError(f"{lost.pop()} is a shard's report, and would be overwritten")
    raise typer.Exit(deliver(shards.merge([(str(path), read_report(path)) for path in files]), destinations))
