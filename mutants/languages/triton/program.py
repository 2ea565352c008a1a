"""The texts that plant the mutants of one specialisation of a Triton kernel."""

import ast
import dataclasses
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kernelbite.devices.device import Device
from kernelbite.devices.source import Source
from kernelbite.devices.triton.specialisation import Function, Specialisation
from kernelbite.mutants.languages import state
from kernelbite.mutants.languages.program import Program
from kernelbite.mutants.languages.triton._writing import Edit, Wiring, write
from kernelbite.mutants.model.patch import Patch

FUSION = "enable_fp_fusion"
_PRINT = re.compile(r"\b(device_)?print\b")
_NUMBER = re.compile(r"True|False|-?\d[\d.e+-]*")


@dataclass(frozen=True, eq=False)
class TritonProgram(Program):
    """The switched form always has probes, which cost less than compiling one more form of each specialisation would.

    A single mutant has none, so specialisations that reach the same code by other branches share its compilation.
    """

    specialised = True

    functions: tuple[Function, ...] = field(repr=False)
    """With their text as the files indent it."""
    edits: dict[str, Edit | None] = field(repr=False)
    """By mutant id. None for the one that turns contraction on or off."""
    probes: dict[int, int]
    """The first probe of each function that is handed the state."""
    probe_count: int
    steers: frozenset[int]

    @property
    def replayable(self) -> bool:
        """A test can read what is printed."""
        given = Specialisation.of(self.source)
        return given.is_self_contained and not any(_PRINT.search(one.text) for one in given.functions)

    def definitions(self) -> tuple[tuple[Path, int], ...]:
        return tuple((Path(one.file).resolve(), one.line) for one in self.functions)

    def steering(self) -> frozenset[int]:
        return self.steers

    def constants(self) -> dict[str, float]:
        given, found = Specialisation.of(self.source), {}
        for path, value in given.constants:
            kind, text, *_ = value[1] if value[0] == "constexpr" else value
            if kind == "literal" and not path[1:] and _NUMBER.fullmatch(text):
                found[given.signature[path[0]][0]] = +ast.literal_eval(text)
        return found

    @property
    def words(self) -> int:
        return state.PROBES + self.probe_count

    def switched(self, *, record: bool) -> Source:
        edits = ((site.number, self.edits[mutant]) for mutant, site in self.sites.items())
        return self._source(None, {number: edit for number, edit in edits if number and edit}, record=True)

    def single(self, mutant_id: str | None, *, record: bool = False) -> Source:
        return self._source(mutant_id, {}, record=record and mutant_id is None)

    def bare(self, mutant_id: str | None, kernels: Collection[str] | None = None) -> Source:
        return self._source(mutant_id, None)

    def patched(self, patch: Patch) -> Source | None:
        """A bug that brings a name of its own is left to be planted in the module, which knows what that means."""
        given, names = Specialisation.of(self.source), set(re.findall(r"(?<![\w.])[A-Za-z_]\w*", patch.new))
        functions = tuple(
            dataclasses.replace(one, text=patch.apply(one.text))
            if Path(one.file).resolve() == patch.file and names <= set(re.findall(r"\w+", one.text))
            else one
            for one in given.functions
        )
        return dataclasses.replace(given, functions=functions).source if functions != given.functions else None

    def reads_alike_on(self, device: Device) -> bool:
        """No site depends on the device."""
        return True

    def _source(self, mutant_id: str | None, switched: Mapping[int, Edit] | None, *, record: bool = False) -> Source:
        given, edit = Specialisation.of(self.source), self.edits[mutant_id] if mutant_id else None
        functions = []
        for index, function in enumerate(self.functions):
            wiring = None
            if switched is not None and index in self.probes:
                own = tuple((number, one) for number, one in switched.items() if one.function == index)
                wiring = Wiring(self.probes[index] if record else None, frozenset(self.probes), index == 0, own)
            functions.append(write(function, edit if edit and edit.function == index else None, wiring))
        options = dict(given.options)
        if mutant_id and edit is None:
            options[FUSION] = not options.get(FUSION, True)
        given = dataclasses.replace(given, functions=tuple(functions), options=tuple(options.items()))
        return (given if switched is None else given.with_first(state.NAME, "*i32")).source
