"""Which file an include names, as the device's compiler would choose."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernelbite.core.errors import CompileError
from kernelbite.devices.device import Device
from kernelbite.mutants.languages.c.parse.questions import Question, ask
from kernelbite.mutants.languages.c.parse.tokens import Token


class Headers:
    """Each method takes a header's name with its quotes or brackets, and the files `within` which it is named."""

    def __init__(self, folders: Sequence[Path], device: Device, answers: dict[Question, str]) -> None:
        """`folders` are those that the options name. What the compiler is asked is added to `answers`."""
        self._folders = folders
        self._device = device
        self._answers = answers
        self.missed: set[Path] = set()
        """Where a header was looked for in vain. A file that is put there may be read in another's place."""

    def has_include(self, spelled: str, within: tuple[Path, ...]) -> str:
        """What stands for `__has_include` in a condition."""
        if spelled.startswith('"') and self._first_with(spelled[1:-1], [path.parent for path in within[-1:]]):
            return "1"
        # A driver may keep what it has built by its text, which must then change with the files.
        found = [self._first_with(spelled[1:-1], [folder]) for folder in (*self._folders, Path.cwd())]
        return f"__has_include({spelled}) /* {hashlib.sha256(repr(found).encode()).hexdigest()[:8]} */"

    def find(self, spelled: str, at: Token, within: tuple[Path, ...]) -> Path | None:
        name = spelled[1:-1]
        beside = self._first_with(name, [path.parent for path in within[-1:]])
        if beside and spelled.startswith('"'):
            return beside
        named, here = self._first_with(name, self._folders), self._first_with(name, [Path.cwd()])
        if named and here and named != here and self._prefers_working_folder(spelled, at):
            return here
        return named or here or beside

    def _prefers_working_folder(self, spelled: str, at: Token) -> bool:
        """Compilers differ. This one is offered a header of the same name by an option, and asked which it took."""
        key = Question("condition", f"!defined kb_offered /* {spelled} */", ())
        if key not in self._answers:
            with tempfile.TemporaryDirectory(prefix="kernelbite-") as folder:
                offered = Path(folder, spelled[1:-1]).resolve()
                if not offered.is_relative_to(Path(folder).resolve()):
                    raise at.error(f"cannot tell which of two files is the header {spelled}")
                offered.parent.mkdir(parents=True, exist_ok=True)
                offered.write_text("#define kb_offered\n")
                question = Question(key.kind, key.text, (f"-I{folder}",), (f"#include {spelled}",))
                self._answers[key] = "1"
                with contextlib.suppress(CompileError):  # the real one need not compile alone
                    self._answers[key] = ask(self._device, [question])[question]
        return self._answers[key] == "1"

    def _first_with(self, name: str, folders: Sequence[Path]) -> Path | None:
        for folder in folders:
            if os.path.isfile(path := folder / name):  # noqa: PTH113
                return path.resolve()
            self.missed.add(path.absolute())
        return None
