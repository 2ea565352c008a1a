"""The text of a first test, from a kernel's arguments and a guess at its launch."""

import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from kernelbite.mutants.scaffold._arguments import Argument
from kernelbite.mutants.scaffold._guesses import Guess
from kernelbite.mutants.scaffold._kernel import Kernel
from kernelbite.mutants.scaffold.wishes import Wishes

END_OF_BUILD = "# The launch."
"""Starts the line before which the test does not depend on the guess."""


class Plan(NamedTuple):
    kernel: Kernel
    arguments: list[Argument]
    wishes: Wishes
    build: dict[str, Any]
    guesses: list[Guess]


@functools.cache
def template(name: str) -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template(name)


def place_of(file: Path, test: Path) -> str:
    return Path(os.path.relpath(file.resolve(), test.resolve().parent)).as_posix()


def building(kernel: Kernel, file: Path, test: Path) -> dict[str, Any]:
    """What build.py.jinja needs."""
    folders = [f"Path(__file__).parent / {json.dumps(place_of(folder, test))}" for folder in kernel.build.folders]
    options = [f'"-I" + str({one})' if kernel.cuda else f'"-I", str({one})' for one in folders]
    options += [json.dumps(f"-D{define}") for define in kernel.build.defines]
    return {
        "name": kernel.name,
        "quoted": json.dumps(kernel.name),
        "path": place_of(file, test),
        "cuda": kernel.cuda,
        "cut": kernel.cut,
        "options": "".join(f", {option}" for option in options),
    }


def draft(kernel: Kernel, arguments: Sequence[Argument], guess: Guess, build: dict[str, Any]) -> str:
    buffers = [one for one in arguments if one.is_buffer]
    inputs = [one for one in buffers if one.name in guess.fills]
    scalars = [one for one in arguments if one.space == "value"]

    def made(gaps: bool) -> str:
        parts = [_input(one, guess.fills[one.name], buffers.index(one) + 1, gaps) for one in inputs]
        return (
            parts[0] if len(parts) == 1 else "(" + "".join(f"\n            {part}," for part in parts) + "\n        )"
        )

    values = {one.variable: guess.values[one.name] for one in scalars}
    return template("test.py.jinja").render(
        build,
        title=kernel.title,
        dynamic=kernel.dynamic,
        guess=guess,
        end_of_build=END_OF_BUILD,
        narrow=any(one.dtype == "bfloat16" for one in arguments),
        lengths=json.dumps({one.name: guess.lengths[one.name] * one.lanes for one in buffers}),
        uploads=[_upload(one, one in inputs, kernel.cuda) for one in buffers],
        signature=", ".join(one.variable for one in (*inputs, *scalars)),
        passed=", ".join(_passed(one, kernel.cuda) for one in arguments if one.space != "symbol"),
        outputs=", ".join(_output(one) for one in buffers if one.name in guess.outputs),
        arguments="{" + ", ".join(f'"{name}": {value}' for name, value in values.items()) + "}",
        inputs=made(gaps=False),
        gaps=made(gaps=True) if guess.gaps else "",
    )


def _input(buffer: Argument, fill: str, seed: int, gaps: bool) -> str:
    kind, size = buffer.type, f'LENGTHS["{buffer.name}"]'
    named = {
        "mixed": f"noise({seed}, {kind}, {size})",
        "ascending": f"between({seed}, int, {size}, 0, 40).cumsum().astype({kind})",
        "distinct": f"(np.arange({size}) ^ 1).astype({kind})",
    }
    if ":" in fill:
        made = f"between({seed}, {kind}, {size}, {fill.replace(':', ', ')})"
    else:
        made = named.get(fill, f"np.full({size}, {fill}, {kind})")
    return f"with_gaps({made})" if gaps and buffer.is_float else made


def _upload(buffer: Argument, given: bool, cuda: bool) -> str:
    name = buffer.variable
    host = name if given else f'np.zeros(LENGTHS["{buffer.name}"], {buffer.type})'
    if not cuda:
        return f"{name} = cl.array.to_device(queue, {host})"
    if buffer.space == "symbol":
        return f'cupy.ndarray({name}.shape, {name}.dtype, module.get_global("{buffer.name}")).set({name})'
    return f"{name} = cupy.asarray({host}{'.view(np.uint16)' * (buffer.dtype == 'bfloat16')})"


def _passed(argument: Argument, cuda: bool) -> str:
    name = argument.variable
    if argument.space == "local":
        return f"cl.LocalMemory({np.dtype(argument.dtype).itemsize * argument.lanes} * int(np.prod(GROUP)))"
    if argument.space == "value":
        return f"{argument.type}({name}){'.view(np.uint16)' * (argument.dtype == 'bfloat16')}"
    return name if cuda else f"{name}.data"


def _output(buffer: Argument) -> str:
    return buffer.variable + ".get().view(bfloat16)" * (buffer.dtype == "bfloat16")
