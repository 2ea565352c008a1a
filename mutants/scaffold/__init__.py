"""A first test for a kernel file, as `kernelbite init` writes it, and what such a test calls."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

__all__ = ["device_code"]


def device_code(file: str | os.PathLike[str], kernel: str, options: Sequence[str] = ()) -> dict[str, Any]:
    """The arguments of a `cupy.RawModule` that holds one kernel of a `.cu` file, without the file's host code."""
    from kernelbite.mutants.languages.c.compiled.excerpt import Excerpts

    source = Excerpts(Path(file), options).source(kernel)
    return {"code": source.text, "options": source.options, "name_expressions": [kernel]}
