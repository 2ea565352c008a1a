"""What the compile step takes: a program's text and options."""

import dataclasses
import functools
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Language = Literal["cuda", "opencl", "triton", "nvcc"]
"""`cuda` is what NVRTC compiles, and `nvcc` a file of a compiled project, host code and all."""

HARNESS = "<harness>"
"""In a portable source, `#line` gives this name to what a test puts around our kernels. It has no mutants."""

_LINE = re.compile(r'#line (\d+) "(.*)"')


@dataclass(frozen=True)
class Source:
    """One program, as a compiler meets it."""

    language: Language
    text: str
    options: tuple[str, ...] = ()
    templates: tuple[str, ...] = ()
    """C++ name expressions to instantiate, such as `scale<float>`."""
    prelude: Path | None = None
    """The header that lets the text compile as either language. The kernel files are in its folder."""

    @property
    def portable(self) -> bool:
        return self.prelude is not None

    @property
    def is_compiled(self) -> bool:
        """It is one kernel of a project that was built ahead of its tests."""
        return self.language == "nvcc"

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.language, self.text, self.options, self.templates)).encode()).hexdigest()

    def in_language(self, language: Language, options: tuple[str, ...] = ()) -> "Source":
        """A portable source for another compiler, which gets `options` and the macros that were defined."""
        if language == self.language:
            return self
        defines = (option for option in self.options if option.startswith("-D"))
        return dataclasses.replace(self, language=language, options=(*options, *defines), templates=())

    def origin(self, line: int) -> str:
        """A line of the text as `file:line`, by its `#line` directives."""
        for distance, text in enumerate(reversed(self.text.splitlines()[: line - 1])):
            if directive := _LINE.match(text):
                return f"{directive[2]}:{int(directive[1]) + distance}"
        return f"line {line}"
