"""How the mutation engine turns an op's search into a hunt for one mutant."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Quarry:
    mutant: str
    seconds: float
    folder: Path
    """A case is left at OP/MUTANT.json. Those that caught other mutants are where they would be beside a test."""


_chases: list[tuple[Quarry, bool]] = []


@contextlib.contextmanager
def hunting(quarry: Quarry | None, *, planted: bool) -> Iterator[None]:
    """Without the mutant, the search only replays the case that it found."""
    _chases[:] = [(quarry, planted)] if quarry else []
    try:
        yield
    finally:
        _chases.clear()


def current() -> tuple[Quarry, bool] | None:
    return _chases[0] if _chases else None
