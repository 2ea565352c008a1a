"""The `kernelbite` command."""

import atexit
import errno
import gc
import importlib.metadata
import io
import sys
from typing import Annotated

import typer

from kernelbite.cli._check import certify, check
from kernelbite.cli._devices import devices
from kernelbite.cli._diff import diff
from kernelbite.cli._embed import embed
from kernelbite.cli._forecast import forecast
from kernelbite.cli._init import init
from kernelbite.cli._merge import merge
from kernelbite.cli._mutate import gate, mutate
from kernelbite.cli._stress import stress
from kernelbite.cli._sweep import sweep
from kernelbite.core import cache_size
from kernelbite.core.errors import KernelbiteError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    epilog="Exit status: 0 fine; 1 a finding; 2 bad usage or input; 3 nothing could be judged.",
)
for command in (devices, init, check, mutate, gate, stress, merge, certify, diff, sweep, embed, forecast):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"kernelbite {importlib.metadata.version('kernelbite')}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Prove that the tests of your CUDA, Triton and OpenCL kernels can fail."""
    cache_size.limit()  # a bad one is refused before any work


def _skip_the_last_collection() -> None:
    """Python would walk through all that was imported once more, before it exits."""
    if "triton" not in sys.modules:  # it lists each of its objects that is left as a leak
        gc.freeze()


def main() -> None:
    atexit.register(_skip_the_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may lack a character of the user's
    arguments, for_pytest = sys.argv[1:], []
    if "--" in arguments and arguments[0] in ("check", "mutate", "gate", "stress"):
        cut = arguments.index("--")
        arguments, for_pytest = arguments[:cut], arguments[cut + 1 :]
    try:
        app(arguments, prog_name="kernelbite", obj=tuple(for_pytest))
    except KernelbiteError as error:
        from kernelbite.mutants.reports.inert import log_line

        # It may quote a test's output or a user's file.
        print("\n".join(map(log_line, f"kernelbite: {error}".splitlines())), file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        print(f"kernelbite: the disk is full{f' at {error.filename}' if error.filename else ''}", file=sys.stderr)
        sys.exit(KernelbiteError.exit_status)
