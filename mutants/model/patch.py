"""Planting a hand-written bug: in a kernel's text at the compile step, or in a Python module as it is imported."""

import importlib.machinery
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

from kernelbite.mutants.model.mutant import Mutant


@dataclass(frozen=True)
class Patch:
    file: Path
    old: str
    new: str
    host: bool
    """It changes Python code, not a kernel's text."""

    def apply(self, text: str) -> str:
        return text.replace(self.old, self.new)

    def syntax_error(self, text: str) -> str:
        """Why the patched text is no Python, or nothing."""
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(self.apply(text).removeprefix("\ufeff"), self.file.name, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            return f"{self.file.name} does not compile with it: {error}"
        return ""

    def apply_to_spliced(self, text: str) -> str:
        """For a text in which `#line` names the file of each stretch: the same words in another file are left alone."""
        if self.old not in text:
            return text
        ours = re.compile(rf'#line \d+ "{re.escape(self.file.as_posix())}"')
        stretches = re.split(r"^(?=#line )", text, flags=re.MULTILINE)
        return "".join(self.apply(stretch) if ours.match(stretch) else stretch for stretch in stretches)


@dataclass(frozen=True)
class Bug:
    mutant: Mutant
    patch: Patch
    text: str
    """The whole file, unpatched."""


def patch_imports(patch: Patch) -> None:
    """From now on, the patched module is compiled from changed text. Neither it nor its bytecode is written."""
    loader: Any = importlib.machinery.SourceFileLoader
    get_code = loader.get_code

    def get_patched_code(self: importlib.machinery.SourceFileLoader, name: str) -> CodeType | None:
        if Path(self.path).resolve() != patch.file:
            code: CodeType | None = get_code(self, name)
            return code
        return compile(patch.apply(self.get_source(name) or ""), self.path, "exec", dont_inherit=True)

    loader.get_code = get_patched_code
