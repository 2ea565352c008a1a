"""Giving each mutant its id, and keeping the one that earlier releases gave it."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from kernelbite.mutants.languages.c._gathering import Found
from kernelbite.mutants.languages.c._ids import Ids, digest
from kernelbite.mutants.languages.c.operators.candidates import Setting
from kernelbite.mutants.languages.c.parse.tokens import Span, Token
from kernelbite.mutants.languages.c.parse.tracing import UNTRACED
from kernelbite.mutants.languages.c.parse.tree import Function
from kernelbite.mutants.languages.operators import LATER
from kernelbite.mutants.model.mutant import Mutant, Place


class Name(NamedTuple):
    place: Place
    id: str
    former_id: str


class KernelPlace(NamedTuple):
    """Where the mutants of a kernel's settings are shown, and what tells it from other kernels."""

    span: Span
    written: str
    ordinal: int


class Namer:
    def __init__(self, tokens: Sequence[Token], taken: Container[str], earlier: Mapping[object, Name]) -> None:
        """`taken` holds the ids planted so far. `earlier` has the names by earlier releases' tracing, if it differs."""
        self._tokens = tokens
        self._taken = taken
        self._earlier = earlier
        self._earlier_places = {name.place for name in earlier.values()}
        self._ids = Ids()
        self.names: dict[object, Name] = {}
        """By edit."""

    def mutant(self, found: Found) -> tuple[Mutant, str]:
        """With its former id, if it had another."""
        candidate, function = found.first
        span = found.spelling.span
        # A place has one constant mutant, whose new value may come from a macro or a template's field.
        replacement = {"constant": "", "digit": "digit"}.get(candidate.operator, found.replacement)
        named, replacement = found.named_by or (span, replacement)
        ids = self._ids.of(named, function.name, self._tokens[function.name_token].path[0], replacement)
        later = (candidate.operator, candidate.description) if candidate.operator in LATER else ()
        edits = [(one.tokens, one.parts, *later) for one, _ in found.proposals]
        _, identity, former = self._settle(edits, Name(span.place, *ids))
        name = span.definition[0] if span.definition and not span.definition[1].file.library else function.name
        shown = candidate.framed.replace("{}", found.replacement, 1)
        return Mutant(identity, candidate.operator, span.place, shown, candidate.description, name), former

    def kernel(self, kernel: Function, span: Span) -> KernelPlace:
        """`span` is where its name was spelled."""
        written = span.file.text[span.start : span.end]
        ordinal = self._ids.namesakes(written, span)
        brace = self._tokens[kernel.body.tokens.start].path[0]
        # A template has filled in the name. Only some of its programs may be traced as far as the field.
        untraced = span.file.identity == UNTRACED or brace.place in self._earlier_places
        if untraced and brace.file.identity != UNTRACED:
            return KernelPlace(brace, "", self._ids.kernels_before(brace))
        return KernelPlace(span, written, ordinal)

    def setting(self, setting: Setting, kernel: Function, place: KernelPlace) -> tuple[Mutant, str]:
        span, name = place.span, kernel.launch_names[-1] if kernel.template else place.written
        identity = digest((span.file.identity, name, place.ordinal, setting.operator))
        while identity in self._taken:
            identity = digest(identity)
        edit = (kernel.name_token, *kernel.launch_names, setting.operator)
        _, identity, former = self._settle([edit], Name(span.place, identity, ""))
        same = span.file.text[span.start : span.end]
        return Mutant(identity, setting.operator, span.place, same, setting.description, kernel.name), former

    def _settle(self, edits: Sequence[object], name: Name) -> Name:
        """A mutant that earlier releases traced to the same place keeps its id. Another remembers the one it had."""
        if earlier := next((self._earlier[edit] for edit in edits if edit in self._earlier), None):
            if earlier.place == name.place and earlier.id not in self._taken:
                name = earlier
            elif earlier.id != name.id:
                name = name._replace(former_id=earlier.former_id or earlier.id)
        self.names |= dict.fromkeys(edits, name)
        return name
