"""`kernelbite init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from kernelbite.cli._options import DeviceName
from kernelbite.core.errors import InputError


def init(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[KERNEL]", readable=False, help="A .cl or .cu file; with --spec, also .py."),
    ] = None,
    kernel: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which kernel, such as scale or 'scale<half>'.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: test_NAME.py, in tests/ if there is one.")
    ] = None,
    device: DeviceName = None,
    spec: Annotated[
        str | None, typer.Option(metavar="NAME", help="Test it with this ready-made suite, such as softmax.")
    ] = None,
    define: Annotated[list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="A macro. Repeatable.")] = None,
    include: Annotated[list[Path] | None, typer.Option("-I", metavar="FOLDER", help="Of headers. Repeatable.")] = None,
    values: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A scalar parameter. Repeatable.")
    ] = None,
    length: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]COUNT", help="The elements of one buffer, or of all. Repeatable."),
    ] = None,
    fill: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUES", help="LOW:HIGH, a number, mixed, ascending or distinct. Repeatable."),
    ] = None,
    grid: Annotated[str | None, typer.Option(metavar="X[,Y[,Z]]", help="The number of blocks, or work-groups.")] = None,
    block: Annotated[str | None, typer.Option(metavar="X[,Y[,Z]]", help="The threads in each.")] = None,
    shared: Annotated[int | None, typer.Option(min=0, metavar="BYTES", help="Dynamic shared memory.")] = None,
) -> None:
    """Write a working declaration and test for a kernel."""
    from kernelbite.mutants.scaffold.settings import ask_for_all_operators
    from kernelbite.mutants.scaffold.wishes import Build, Wishes, read_wishes

    build = Build(tuple(define or ()), tuple(include or ()))
    wishes = read_wishes(values or (), length or (), fill or (), grid, block, shared)
    if spec is not None:
        if wishes != Wishes():
            raise InputError(
                "--spec has its own inputs, and takes no --set, --length, --fill, --grid, --block or --shared"
            )
        from kernelbite.mutants.scaffold.spec_writer import scaffold_spec

        test, advice, device = scaffold_spec(spec, file, kernel, out, device, build)
        command = shlex.join(["kernelbite", "check", str(test), *(["--device", device] if device else [])])
        typer.echo(
            "\n".join(filter(None, [f"wrote {test}. {advice}", ask_for_all_operators(test), f"next: {command}"]))
        )
        return
    if file is None:
        raise InputError("init takes a kernel's file, or --spec NAME, or both")
    from kernelbite.mutants.scaffold.writer import scaffold

    test, kernel, device, notes = scaffold(file, kernel, out, device, build, wishes)
    command = shlex.join(["kernelbite", "mutate", str(test), "--kernel", kernel, "--device", device])
    typer.echo(
        f"wrote {test}, and beside it {test.with_suffix('.npz').name}: what the kernel gives today on {device}.\n"
        "The test notices a change. To know that the kernel is right, write its `ordered` and `exact`."
    )
    typer.echo("\n".join(filter(None, [*notes, ask_for_all_operators(test), f"next: {command}"])))
