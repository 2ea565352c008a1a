"""From a specialisation of a Triton kernel to its sites."""

import ast
import dataclasses
import functools
import hashlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kernelbite.core.errors import CompileError, KernelbiteError
from kernelbite.devices.device import Device
from kernelbite.devices.source import Source
from kernelbite.devices.triton.specialisation import Function as Given
from kernelbite.devices.triton.specialisation import Specialisation
from kernelbite.mutants.languages.language import Origin, label_of
from kernelbite.mutants.languages.operators import OPERATORS, finders
from kernelbite.mutants.languages.program import Parameter, Site
from kernelbite.mutants.languages.triton._writing import Edit, choices, is_loop, stretches
from kernelbite.mutants.languages.triton.flow import Flow, assigned, functions_in, is_pure
from kernelbite.mutants.languages.triton.function import Change, Function, parse
from kernelbite.mutants.languages.triton.program import FUSION, TritonProgram
from kernelbite.mutants.model.mutant import Mutant, Place, Unmutated

_DTYPES = {
    "fp64": "f8",
    "fp32": "f4",
    "f32": "f4",
    "fp16": "f2",
    "bf16": "bfloat16",
    "i1": "u1",
    "u1": "u1",
    "fp8e4nv": "float8_e4m3fn",
    "fp8e5": "float8_e5m2",
    "fp8e4b8": "float8_e4m3fnuz",
    "fp8e5b16": "float8_e5m2fnuz",
    **{f"{sign}{8 * size}": f"{sign}{size}" for sign in "iu" for size in (1, 2, 4, 8)},
}
_NEVER_SWITCHED = ("cast", "precision", "axis", "fast-math", "fmad", "rounding")
"""They change a type, or how the kernel is compiled."""


class _File(NamedTuple):
    label: str
    text: str
    path: Path | None
    """None for a function whose text no file has."""
    line: int
    """Of the function."""


@dataclass(frozen=True)
class _Found:
    site: Site
    edit: Edit | None
    switchable: bool


class _Triton:
    def analyse(
        self, source: Source, device: Device, origin: Origin, *, operators: Collection[str], listing: bool = False
    ) -> TritonProgram:
        given = Specialisation.of(source)
        files = tuple(_find(function, origin.root) for function in given.functions)
        pointers = frozenset(name.partition("[")[0] for name, kind in given.leaves if kind.startswith(("*", "tensor")))
        kernel = _read(given.functions, files, pointers, frozenset(functions_in(given.constants)))
        everything = (*kernel.found, *kernel.contraction(dict(given.options).get(FUSION, True)))
        found = [one for one in everything if one.site.mutant.operator in operators]
        own = [file for file, function in zip(files, given.functions, strict=True) if function.mutable]
        program = TritonProgram(
            source,
            {one.site.mutant.id: one.site for one in sorted(found, key=lambda one: one.site.mutant.place)},
            kernel.unmutated,
            {file.label: file.text for file in own},
            {file.label: file.path for file in own if file.path},
            frozenset(file.path for file in files if file.path and file not in own),
            {given.functions[0].name: tuple(_parameter(*leaf, kernel.flow) for leaf in given.leaves)},
            device.identity,
            tuple(function.given for function in kernel.flow.functions),
            {one.site.mutant.id: one.edit for one in found},
            kernel.first_probes,
            kernel.probe_count,
            frozenset(at for at, (name, _) in enumerate(given.leaves) if kernel.flow.steers(name.partition("[")[0])),
        )
        numbers = {one.site.mutant.id: number for number, one in enumerate(found, 1) if one.switchable}
        is_run = given.signature and not listing and (not origin.kernels or given.functions[0].name in origin.kernels)
        return _fitted(program, numbers, device) if numbers and is_run else program


LANGUAGE = _Triton()


class _Kernel:
    """What is the same in its specialisations."""

    def __init__(
        self, functions: tuple[Given, ...], files: tuple[_File, ...], pointers: frozenset[str], handed: frozenset[int]
    ) -> None:
        self._files = files
        self.flow = flow = Flow(list(map(_function, functions, files)), pointers, handed)
        self._probes: dict[ast.AST, int] = {}
        self.first_probes: dict[int, int] = {}
        self.probe_count = 0
        for index, function in enumerate(flow.functions):
            if function not in flow.passed:
                self.first_probes[index] = self.probe_count
                for stretch in stretches(function.tree):
                    self._probes |= dict.fromkeys(stretch, self.probe_count)
                    self.probe_count += 1
                for side in (side for one in choices(function) for side in (one.body, one.orelse)):
                    self._probes[side] = self.probe_count
                    self.probe_count += 1
        self.found = [one for index, given in enumerate(functions) if given.mutable for one in self._sites(index)]
        self.unmutated: tuple[Unmutated, ...] = ()
        self._unbounded = [one for one in flow.passed if any(is_loop(one, node) for node in one.nodes)]
        if self._unbounded:
            name = min(function.given.name for function in self._unbounded)
            why = f"the kernel hands on {name} as a value, so its loops can get no budget"
            self.unmutated, self.found = tuple(Unmutated(one.site.mutant.place, why) for one in self.found), []

    def contraction(self, is_on: bool) -> Iterator[_Found]:
        flow, kernel = self.flow, self.flow.functions[0]
        nodes = (node for function in flow.functions for node in function.nodes if flow.is_value(node))
        multiplies = any(isinstance(getattr(node, "op", None), ast.Mult) for node in nodes)
        if multiplies and kernel.given.mutable and not self._unbounded:
            name = kernel.given.name
            start = kernel.text.index(name, kernel.text.index("def") + len("def"))
            words = f"contraction {'off' if is_on else 'on'}"
            site = self._site(0, Change("fmad", kernel.tree, start, start + len(name), name, words, name))
            yield _Found(dataclasses.replace(site, risky=bool(flow.steering)), None, switchable=False)

    def _sites(self, index: int) -> Iterator[_Found]:
        function, seen = self.flow.functions[index], set()
        unswitched = set(_within_fusions(function, self.flow))
        changes: list[Change] = [change for finder in finders("triton") for change in finder(function, self.flow)]
        for change in sorted(changes, key=lambda change: OPERATORS.names.index(change.operator)):
            if (key := (change.start, change.end, change.planted)) not in seen:
                seen.add(key)
                site = self._site(index, change)
                switchable = not site.risky and index in self.first_probes and _is_switchable(function, change)
                switchable = switchable and function.statement(change.node) not in unswitched
                yield _Found(site, Edit(index, *key), switchable)

    def _site(self, index: int, change: Change) -> Site:
        function, file = self.flow.functions[index], self._files[index]
        name = function.given.name
        (line, column), (end_line, end_column) = function.position(change.start), function.position(change.end)
        place = Place(file.label, file.line + line - 1, column, file.line + end_line - 1, end_column)
        identity = file.label.removeprefix("src/") if file.path else "", name, _namesakes(file, name)
        mutant = Mutant(function.id(change, identity), change.operator, place, change.shown, change.description, name)
        node, branch = change.node, function.parents.get(change.node)
        if change.shown == "False" and isinstance(branch, ast.If | ast.IfExp) and node is branch.test:
            # It changes nothing where the branch is not taken.
            node = branch.body[0] if isinstance(branch, ast.If) else branch.body
        probes = tuple(self._probes[one] for one in (node, *function.above(node)) if one in self._probes)[:1]
        risky = change.risky or self.flow.is_risky(change.node) or _has_effects(function, change)
        return Site(mutant, frozenset([self.flow.functions[0].given.name]), probes, None, risky, risky)


_read = functools.lru_cache(maxsize=64)(_Kernel)


def _has_effects(function: Function, change: Change) -> bool:
    """It may lose or repeat a call that does more than compute: an atomic, or a helper that could hold one."""
    calls = function.calls(change.node) if change.node is not function.tree else []
    touched = (call for call in calls if change.start <= function.span(call.node)[0] < change.end)
    return any(not (is_pure(call) or call.name in ("load", "store")) for call in touched)


def _is_switchable(function: Function, change: Change) -> bool:
    statement = function.statement(change.node)
    if change.operator in _NEVER_SWITCHED:
        return False
    match statement:
        case ast.Expr():
            return True
        case ast.Assign([ast.Name()]) | ast.AugAssign(ast.Name()) | ast.Return():
            # The original is computed whichever mutant is on.
            return all(is_pure(call) or call.name == "load" for call in function.calls(statement))
    return False


def _within_fusions(function: Function, flow: Flow) -> Iterator[ast.stmt]:
    """Each that leaves a product which a later sum may take in unrounded, and those between the two.

    The compiler fuses only within a run of instructions with no branch, and a switch would end that.
    """
    statements = [node for node in function.nodes if isinstance(node, ast.stmt)]
    for at, statement in enumerate(statements):
        result = statement if isinstance(statement, ast.AugAssign) else vars(statement).get("value")
        if not isinstance(getattr(result, "op", None), ast.Mult):
            continue
        names, later = assigned(statement), statements[at + 1 :]
        uses = (node for node in function.nodes if isinstance(node, ast.Name) and node.id in names)
        sums = {function.statement(use) for use in uses if _is_a_sum(function, function.parents[use])} & set(later)
        if sums or not names:
            yield statement
        if flow.is_value(statement):
            near = [later.index(one) for one in sums if _loops(function, one) == _loops(function, statement)]
            yield from later[: max(near, default=0)]


def _is_a_sum(function: Function, node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return function.call(node).name == "sum"
    return isinstance(getattr(node, "op", None), ast.Add | ast.Sub)


def _loops(function: Function, node: ast.AST) -> list[ast.AST]:
    return [outer for outer in function.above(node) if is_loop(function, outer)]


def _fitted(program: TritonProgram, numbers: dict[str, int], device: Device) -> TritonProgram:
    """With those of `numbers` whose mutants keep the type of their statement, which only Triton can tell."""
    from kernelbite.mutants.languages.triton import support

    def numbered(unfit: Collection[int]) -> TritonProgram:
        fit = {mutant: number for mutant, number in numbers.items() if number not in unfit}
        sites = {mutant: dataclasses.replace(site, number=fit.get(mutant)) for mutant, site in program.sites.items()}
        return dataclasses.replace(program, sites=sites)

    support.unfit.clear()
    try:
        device.machine_code(numbered(()).switched(record=True), frozenset(program.parameters), by_library=True)
    except CompileError:
        return program  # one of them is invalid here, and compiled singly it gets that verdict
    return numbered(support.unfit)


def _find(function: Given, root: Path) -> _File:
    """The nearest place in its file that has its text. The file may have changed since it was imported."""
    path, wanted = Path(function.file).resolve(), [line.strip() for line in function.text.rstrip().split("\n")]
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    lines = [line.strip() for line in text.split("\n")]
    places = [at + 1 for at, line in enumerate(lines) if line == wanted[0] and lines[at : at + len(wanted)] == wanted]
    if places:
        return _File(label_of(path, root), text, path, min(places, key=lambda line: abs(line - function.line)))
    return _File(f"<source {hashlib.sha256(function.text.encode()).hexdigest()[:8]}>", function.text, None, 1)


def _function(given: Given, file: _File) -> Function:
    text = "\n".join(file.text.split("\n")[file.line - 1 :][: given.text.rstrip().count("\n") + 1]) + "\n"
    try:
        parse(text)
    except SyntaxError as error:
        raise KernelbiteError(f"cannot read {given.name} in {given.file or file.label}: {error.msg}") from None
    return Function(dataclasses.replace(given, text=text, line=file.line if file.path else given.line), text)


@functools.lru_cache(maxsize=256)
def _namesakes(file: _File, name: str) -> int:
    return sum(bool(re.match(rf"\s*def\s+{name}\b", line)) for line in file.text.split("\n")[: file.line - 1])


def _parameter(name: str, kind: str, flow: Flow) -> Parameter:
    whole, dtype = name.partition("[")[0], _DTYPES.get(kind.removeprefix("*").removeprefix("k"), "u1")
    if kind.startswith("*"):
        return Parameter(name, dtype, whole in flow.read, "global", 1, whole in flow.written)
    used = any(isinstance(node, ast.Name) and node.id == whole for node in flow.functions[0].nodes)
    return Parameter(name, dtype, used, "value", int(kind in _DTYPES))
