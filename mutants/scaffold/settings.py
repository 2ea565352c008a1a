"""Asking for all operators in the settings of a project that gets a new test."""

import re
import tomllib
from pathlib import Path

from kernelbite.core.errors import InputError

_TABLE = re.compile(r"^[ \t]*\[tool\.kernelbite\][ \t]*(#.*?)?(\r?\n|\Z)", re.MULTILINE)
_FILES = ("kernelbite.toml", "pyproject.toml")
_LINE = 'operators = "all"'


def ask_for_all_operators(test: Path) -> str:
    """In the settings that `test` will be run by, unless they have chosen. Returns a sentence on that, or nothing."""
    folder = test.resolve().parent
    found = (path for above in (folder, *folder.parents) for name in _FILES if (path := above / name).is_file())
    path = next(found, (Path.cwd() if folder.is_relative_to(Path.cwd()) else folder) / "pyproject.toml")
    advice = f"To score the newer operators too, put {_LINE} among kernelbite's settings in {path}."
    try:
        text = path.read_bytes().decode() if path.exists() else ""
        table = _table(path, text)
        if "operators" in table:
            return ""
        # Survivors that a baseline does not list would fail the gate.
        if "baseline" in table or path.with_name("kernelbite-baseline.toml").exists():
            return advice
        end = "\r\n" if "\r\n" in text else "\n"
        if heading := _TABLE.search(text):
            text = f"{text[: heading.start(2)]}{end}{_LINE}{end}{text[heading.end() :]}"
        elif path.name == _FILES[0]:  # it needs no heading
            text = f"{text.rstrip() + end if text.strip() else ''}{_LINE}{end}"
        else:
            text = f"{text.rstrip() + 2 * end if text.strip() else ''}[tool.kernelbite]{end}{_LINE}{end}"
        if _table(path, text) != {**table, "operators": "all"}:
            return advice
    except (OSError, ValueError, AttributeError, TypeError):  # the table may be written inline, or the file broken
        return advice
    try:
        path.write_bytes(text.encode())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return f"{path} now has {_LINE}, so that every kind of bug is scored."


def _table(path: Path, text: str) -> dict[str, object]:
    content = tomllib.loads(text.removeprefix("\ufeff"))
    is_bare = path.name == _FILES[0] and content.keys() != {"tool"}
    return content if is_bare else dict(content.get("tool", {}).get("kernelbite", {}))
