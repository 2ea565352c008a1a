"""The texts that plant a C program's mutants. Plain data: it can be pickled, and needs no libclang."""

import dataclasses
import functools
import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field

from kernelbite.devices.device import Device
from kernelbite.devices.source import Source
from kernelbite.mutants.languages.c.emit import rendering
from kernelbite.mutants.languages.c.emit.rewrite import Change, Edit, Rewrite
from kernelbite.mutants.languages.c.parse.options import without_warnings
from kernelbite.mutants.languages.c.parse.questions import Question, agrees
from kernelbite.mutants.languages.program import Program
from kernelbite.mutants.model.patch import Patch

_QUIET = '#ifdef __clang__\n#pragma clang diagnostic ignored "-Weverything"\n#endif\n'  # Oclgrind ignores -w


@dataclass(frozen=True, eq=False)
class CProgram(Program):
    answers: dict[Question, str] = field(repr=False)
    """What the device's compiler was asked. With other answers it is another program."""
    rewrite: Rewrite = field(repr=False)
    contained: bool
    """It is known to use no memory but its arguments'. CUDA's never is, since its buffers can hold pointers."""

    @functools.cached_property
    def replayable(self) -> bool:
        """A test can read what is printed. Our own kernels keep to their buffers in either language."""
        return (self.source.portable or self.contained) and "printf" not in self.rewrite.texts

    def reads_alike_on(self, device: Device) -> bool:
        return agrees(device, self.answers)

    def patched(self, patch: Patch) -> Source | None:
        source = self.source
        text = patch.apply_to_spliced(source.text) if source.portable else patch.apply(source.text)
        if text != source.text:
            return dataclasses.replace(source, text=text)
        # A header is patched as it is read. The comment only gives the source a digest of its own.
        tag = hashlib.sha256(repr(patch).encode()).hexdigest()
        return dataclasses.replace(source, text=f"{text}\n// {tag}\n") if patch.file in self.included else None

    @property
    def words(self) -> int:
        return self.rewrite.words

    def switched(self, *, record: bool) -> Source:
        changes = [self.rewrite.changes[mutant] for mutant in self.rewrite.numbers]
        text = rendering.Writer(self.rewrite, wired=True, switched=True, record=record).write().text()
        return self._source(rendering.preamble(self.rewrite, changes, record=record) + text, Change())

    def inlined(self) -> Program | None:
        rewrite = dataclasses.replace(self.rewrite, wiring=dataclasses.replace(self.rewrite.wiring, outlined={}))
        return dataclasses.replace(self, rewrite=rewrite) if self.rewrite.wiring.outlined else None

    def single(self, mutant_id: str | None, *, record: bool = False) -> Source:
        change = self._change(mutant_id)
        text = rendering.Writer(self.rewrite, wired=True, record=record).write(change.edits).text()
        return self._source(rendering.preamble(self.rewrite, [change], record=record) + text, change)

    def bare(self, mutant_id: str | None, kernels: Collection[str] | None = None) -> Source:
        change = self._change(mutant_id)
        others = [
            Edit(tokens, ()) for name, tokens in self.rewrite.separable.items() if kernels and name not in kernels
        ]
        text = rendering.Writer(self.rewrite, wired=False).write([*change.edits, *others]).text()
        zeros = "#define KB_NUDGE 0u\n" if change.helpers else ""
        return self._source(zeros + rendering.helpers([change]) + text, change)

    def _change(self, mutant_id: str | None) -> Change:
        return Change() if mutant_id is None else self.rewrite.changes[mutant_id]

    def _source(self, text: str, change: Change) -> Source:
        """Mutants draw warnings by their nature, such as that of an unused variable, so warnings are off."""
        given = self.rewrite.options if change.options is None else change.options
        options = without_warnings(given)
        return dataclasses.replace(self.source, text=_QUIET + change.preamble + text, options=options, prelude=None)
