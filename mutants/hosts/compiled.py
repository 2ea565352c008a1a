"""Recognising an equivalent mutant: the device's compiler makes the same code of it."""

import functools

from kernelbite.core.errors import CompileError
from kernelbite.devices.registry import compiler_of
from kernelbite.devices.source import Source
from kernelbite.mutants.languages.program import Program


def is_equivalent(program: Program, mutant: str, spec: str) -> bool:
    def code(planted: str | None, kernels: frozenset[str]) -> object:
        make = _code if planted else _code_of_an_original
        return make(program.bare(planted, kernels), spec, kernels, by_library=not program.source.portable)

    first, *others = sorted(program.sites[mutant].kernels)
    try:
        # Most mutants differ in the first kernel already.
        groups = (frozenset([first]), frozenset(others))
        return all(code(mutant, kernels) == code(None, kernels) for kernels in groups if kernels)
    except CompileError:
        return False


def _code(source: Source, spec: str, kernels: frozenset[str], *, by_library: bool) -> object:
    return compiler_of(source, spec).machine_code(source, kernels, by_library=by_library)


_code_of_an_original = functools.lru_cache(maxsize=64)(_code)
