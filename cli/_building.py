"""Going to where the tests are run. With `--build` that is a copy, and all that is printed names the user's paths."""

import contextlib
import dataclasses
import functools
import io
import pickle
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO, TypeVar, cast

import typer

from kernelbite.core.errors import KernelbiteError
from kernelbite.mutants.project.options import Tests
from kernelbite.mutants.reports.inert import log_line

Value = TypeVar("Value")


@contextlib.contextmanager
def entered(tests: Tests, hook: Mapping[str, str]) -> Iterator[Tests]:
    """`hook` is for the environment of a build and its tests."""
    if tests.folder and tests.folder != Path.cwd():
        tests = dataclasses.replace(tests, include=_absolute(tests.include), exclude=_absolute(tests.exclude))
    if tests.build is None:
        with contextlib.chdir(tests.folder) if tests.folder else contextlib.nullcontext():
            yield tests
        return
    from kernelbite.mutants.project.build import built

    with built(tests, hook, lambda line: typer.echo(log_line(line), err=True)) as inside:
        out, err = (cast(TextIO, _Renaming(stream, inside.prefix)) for stream in (sys.stdout, sys.stderr))
        try:
            with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
                yield inside
        except KernelbiteError as error:
            error.args = renamed(error.args, inside.prefix)
            raise


def renamed(value: Value, prefix: str) -> Value:
    """A copy in which no text has `prefix`, however deep it lies."""
    if not prefix:
        return value

    class Out(pickle.Pickler):
        def persistent_id(self, part: Any) -> bytes | None:
            is_text = type(part) is str and prefix in part
            return part.replace(prefix, "").encode(errors="surrogatepass") if is_text else None

    class In(pickle.Unpickler):
        persistent_load = staticmethod(functools.partial(bytes.decode, errors="surrogatepass"))

    Out(file := io.BytesIO()).dump(value)
    return cast(Value, In(io.BytesIO(file.getvalue())).load())


def _absolute(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(str(Path(name).absolute()) if Path(name).exists() else name for name in names)


class _Renaming:
    def __init__(self, stream: TextIO, prefix: str) -> None:
        self._stream, self._prefix = stream, prefix

    def write(self, text: str) -> int:
        self._stream.write(text.replace(self._prefix, ""))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
