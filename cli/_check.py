"""`kernelbite check`."""

import typer

from kernelbite.cli._options import Bars, DateOrder, Decimal, DeviceName, Keyword, Paths, choose_device, series_of


def check(
    context: typer.Context,
    paths: Paths = None,
    keyword: Keyword = None,
    device: DeviceName = None,
    bars: Bars = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
) -> None:
    """Run the conformance tests."""
    from kernelbite.conformance import _run
    from kernelbite.mutants._settings import Options, find_project

    project = find_project(paths or [], context.obj)
    with series_of(bars, decimal, date_order) as series:
        options = Options(project, choose_device(device), series, keyword, context.obj)
        if not _run.check(["-q", "-rfEs", *options.selection, *options.series_arguments]):
            raise typer.Exit(1)
