"""Choosing a few changes to the tests that together catch all that any of them does."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

_Change = TypeVar("_Change")


def covering(catches: Mapping[_Change, set[str]]) -> Iterator[tuple[_Change, list[str]]]:
    """Greedily, and of equals the first. Each comes with the mutants that none before it catches."""
    left = set().union(*catches.values())
    while left:
        best = max(catches, key=lambda one: len(catches[one] & left))
        yield best, sorted(catches[best] & left)
        left -= catches[best]
