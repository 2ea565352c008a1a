"""Choosing a few cases of each parametrised test."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from kernelbite.mutants.engine.clean_run import CleanRun
from kernelbite.mutants.engine.messages import Collected


def by_their_ids(tests: Mapping[str, Collected], most: int) -> set[str]:
    """Before any has run: cases that differ in their parameters, and among those the ones with the least numbers."""

    def size(test: str) -> int:
        return math.prod(max(int(word), 1) for word in _parameters(test) if re.fullmatch(r"[0-9]{1,18}", word))

    def traits(test: str) -> set[object]:
        return {(place, word) for place, word in enumerate(_parameters(test)) if not word.isdigit()}

    return set(_turns(sorted(tests, key=size), tests, traits, most))


def varied_cases(clean: CleanRun, tests: Iterable[str], most: int) -> list[str]:
    """Those that differ in kernels, types and parameters, the cheapest first. Every function's first come first."""
    position = clean.ties.position

    def traits(test: str) -> set[object]:
        launched = ((clean.programs[digest], kernel) for digest, kernel in clean.runs[test].usage.probes)
        typed = {(kernel, *(one.dtype for one in program.parameters.get(kernel, ()))) for program, kernel in launched}
        return {*typed, *enumerate(_parameters(test))}

    cheapest = sorted(tests, key=lambda test: (clean.runs[test].usage.work, position[test]))
    turns = _turns(cheapest, clean.tests, traits, most)
    return sorted(turns, key=lambda test: (turns[test], position[test]))


def _turns(
    ordered: list[str], tests: Mapping[str, Collected], traits: Callable[[str], set[object]], most: int
) -> dict[str, int]:
    """In each turn, a function's first case of those that have the most traits not yet met."""
    by_function: dict[str, dict[str, set[object]]] = defaultdict(dict)
    for test in ordered:
        by_function[tests[test].function][test] = traits(test)
    turns = {}
    for cases in by_function.values():
        met: set[object] = set()
        for turn in range(min(most, len(cases))):
            test = max(cases, key=lambda one: len(cases[one] - met))
            met |= cases.pop(test)
            turns[test] = turn
    return turns


def _parameters(test: str) -> list[str]:
    return test.removesuffix("]").partition("[")[2].split("-")
