"""A planted bug, and its place in the user's file."""

from dataclasses import dataclass


@dataclass(frozen=True, order=True)
class Place:
    """A stretch of one of the user's files. Lines and columns count from 1, and the end is exclusive."""

    file: str
    line: int
    column: int
    end_line: int
    end_column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Mutant:
    """One planted bug: a place in the user's file, however many programs are made from it."""

    id: str
    """Eight hex digits that survive edits elsewhere in the file; for a catalogued bug, its name."""
    operator: str
    """The name of the operator that made it; for a catalogued bug, its name."""
    place: Place
    replacement: str
    """What stands at `place` in the mutant. The same text as before where only an option changes."""
    description: str
    """The bug in a few words: `< made <=`, `contraction on`."""
    function: str

    @property
    def is_catalogued(self) -> bool:
        """It is a bug that someone wrote out. This can be told where the package of an operator is not installed."""
        return self.id == self.operator

    @property
    def moves_a_boundary(self) -> bool:
        return self.description in ("< made <=", "<= made <", "> made >=", ">= made >")


@dataclass(frozen=True)
class Unmutated:
    """A site at which no mutant could be planted."""

    place: Place
    reason: str
