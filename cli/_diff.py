"""`kernelbite diff`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kernelbite.core.errors import KernelbiteError

if TYPE_CHECKING:
    from kernelbite.apps._array_files import Stored


def diff(
    a: Annotated[Path, typer.Argument(metavar="A", help="A .npy, .npz, .csv or .safetensors file.", readable=False)],
    b: Annotated[Path, typer.Argument(metavar="B", help="The file to compare it with.", readable=False)],
) -> None:
    """Compare two array files bit for bit, and explain any difference."""
    from kernelbite.apps._array_files import align, read_arrays
    from kernelbite.conformance._compare import is_vacuous

    files = read_arrays(a), read_arrays(b)
    left, right = align(*files)
    findings = [_explain(name, left.get(name), right.get(name)) for name in left | right]
    for note in dict.fromkeys(files[0].notes + files[1].notes):
        typer.echo(f"note: {note}", err=True)
    if any(findings):
        typer.echo(f"A is {a}\nB is {b}")
        typer.echo("\n".join(filter(None, findings)))
        if len(findings) > 1:
            typer.echo(f"{sum(map(bool, findings)):,} of {len(findings):,} arrays differ")
        raise typer.Exit(1)
    size = sum(array.values.size for array in left.values())
    if all(is_vacuous(array.values) for array in left.values()):
        raise KernelbiteError(f"nothing was compared: {a} and {b} hold {'only NaN' if size else 'no values'}")
    arrays = f" in {len(left):,} arrays" if len(left) > 1 else ""
    typer.echo(f"identical: {size:,} {'value' if size == 1 else 'values'}{arrays}, bit for bit")


def _explain(name: str, a: "Stored | None", b: "Stored | None") -> str:
    """How two arrays differ; empty if they do not."""
    from kernelbite.conformance._compare import difference

    subject = repr(name) if name else "the array"
    if a is None or b is None:
        return f"{subject if name else 'an unnamed array'} is only in {'B' if a is None else 'A'}"
    aspects = {"shape": (a.values.shape, b.values.shape), "dtype": (a.dtype, b.dtype)}
    unlike = [f"{subject} has {aspect} {x} in A and {y} in B" for aspect, (x, y) in aspects.items() if x != y]
    if unlike:
        return "\n".join(unlike)
    found = difference(a.values, b.values, bfloat16=a.dtype == "bfloat16")
    return "" if found is None else f"{subject} differs " + "\n".join(found.describe(sides=("A has", "B has")))
