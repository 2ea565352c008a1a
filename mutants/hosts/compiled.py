"""Recognising an equivalent mutant: the device's compiler makes the same code of it."""

import functools
import itertools
from collections.abc import Iterator

from kernelbite.core.errors import CompileError
from kernelbite.devices.registry import compiler_of
from kernelbite.devices.source import Source
from kernelbite.mutants.languages.program import Program


def is_equivalent(program: Program, mutant: str, spec: str) -> bool:
    def code(planted: str | None, kernels: frozenset[str]) -> object:
        make = _code if planted else _code_of_an_original
        return make(program.bare(planted, kernels), spec, kernels, by_library=not program.source.portable)

    def is_plainly_same(kernels: frozenset[str]) -> bool:
        original = _intermediate_of_an_original(program.bare(None, kernels), spec)
        return original is not None and original == _intermediate(program.bare(mutant, kernels), spec)

    def groups() -> Iterator[frozenset[str]]:
        """Most mutants differ in the first kernel already."""
        kernels = program.sites[mutant].kernels
        if len(kernels) == 1 or not is_plainly_same(kernels):
            in_doubt = (name for name in sorted(kernels) if not is_plainly_same(frozenset([name])))
            yield frozenset(itertools.islice(in_doubt, 1))
            yield frozenset(in_doubt)

    try:
        return all(code(mutant, kernels) == code(None, kernels) for kernels in groups() if kernels)
    except CompileError:
        return False


def _intermediate(source: Source, spec: str) -> object:
    return compiler_of(source, spec).intermediate_code(source)


def _code(source: Source, spec: str, kernels: frozenset[str], *, by_library: bool) -> object:
    return compiler_of(source, spec).machine_code(source, kernels, by_library=by_library)


_code_of_an_original = functools.lru_cache(maxsize=64)(_code)
_intermediate_of_an_original = functools.lru_cache(maxsize=256)(_intermediate)
