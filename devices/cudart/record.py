"""What compiles and compiled programs tell whoever started them, since an exit status can be lost on the way."""

import contextlib
import json
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Literal

VARIABLE = "KERNELBITE_RECORD"
"""A file, to which each adds its lines."""
UNTIL = "KERNELBITE_UNTIL"
"""The pattern of the line at which a test has passed."""

_OUTPUT = "KERNELBITE_OUTPUT"

Kind = Literal["compile", "launch", "finding", "refusal", "raised"]


def note(kind: Kind, text: str = "", path: str | None = None) -> None:
    if path := os.environ.get(VARIABLE) if path is None else path:
        # Whoever asked for it may be gone.
        with contextlib.suppress(FileNotFoundError), Path(path).open("ab", buffering=0) as file:
            file.write(json.dumps([kind, text]).encode() + b"\n")


def take(path: Path) -> dict[Kind, list[str]]:
    """All that was noted, and the file is emptied. What a Python process has raised for itself is left out."""
    notes: dict[Kind, list[str]] = defaultdict(list)
    with contextlib.suppress(FileNotFoundError):
        for line in path.read_bytes().split(b"\n")[:-1]:
            kind, text = json.loads(line)
            notes[kind].append(text)
        path.unlink()
    notes["finding"], notes["refusal"] = (
        [text for text in notes[kind] if text not in notes["raised"]] for kind in ("finding", "refusal")
    )
    return notes


class Output:
    """The lines of a file that is still being written."""

    def __init__(self, path: str, until: str, prefix: str) -> None:
        """Only a line that starts with the pattern `prefix` can match `until`, with what follows that."""
        self._path, self._until, self._prefix, self._read = path, until, prefix, 0
        self.has_ended = False
        """A line has matched. None after it is given."""

    @property
    def environment(self) -> dict[str, str]:
        """With this, a compiled program reads along, and so ends before the first launch that follows the line."""
        return {_OUTPUT: json.dumps([self._path, self._until, self._prefix])} if self._until else {}

    @classmethod
    def of_this_process(cls) -> "Output | None":
        return cls(*json.loads(os.environ[_OUTPUT])) if _OUTPUT in os.environ else None

    def new_lines(self, *, last: bool = False) -> list[str]:
        """Only whole ones, unless this is the `last` call."""
        with Path(self._path).open("rb") as file:
            file.seek(self._read)
            new = b"" if self.has_ended else file.read()
        new = new if last else new[: new.rfind(b"\n") + 1]
        self._read += len(new)
        lines = new.decode(errors="replace").splitlines()
        for index, line in enumerate(lines if self._until else ()):
            if (start := re.match(self._prefix, line)) and re.search(self._until, line[start.end() :]):
                self.has_ended = True
                return lines[: index + 1]
        return lines
