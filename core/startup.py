"""Having a function of ours called first in each Python process that another one starts."""

import importlib
import os
import sys
from pathlib import Path

folders: list[Path] = []
"""Those that this process has made."""

_CALLS = "KERNELBITE_STARTUP"
# A Python that lacks kernelbite runs as it would have. So does the `sitecustomize` that this one stands before.
_SITECUSTOMIZE = """\
import importlib, importlib.util, os, sys

sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
ours = sys.modules.pop(__name__)
try:
    importlib.import_module(__name__)
except ModuleNotFoundError:
    sys.modules[__name__] = ours
if importlib.util.find_spec("kernelbite"):
    importlib.import_module({module!r}).{function}()
"""


def starting_with(module: str, function: str, folder: Path) -> dict[str, str]:
    """The environment variables that bring it about. `folder` must be new, and last as long as they are used."""
    folder.mkdir()
    folders.append(folder)
    (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(module=module, function=function))
    added = {"PYTHONPATH": str(folder), _CALLS: f"{module}.{function}"}
    return {name: os.pathsep.join(filter(None, [value, os.environ.get(name)])) for name, value in added.items()}


def catch_up() -> None:
    """In a process that was given a PYTHONPATH of its own, call them now."""
    for call in reversed(os.environ.get(_CALLS, "").split(os.pathsep)):
        module, _, function = call.rpartition(".")
        if module and module not in sys.modules:
            getattr(importlib.import_module(module), function)()
