"""What the operators propose, gathered by the place at which the user spelled it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from kernelbite.core.errors import KernelbiteError
from kernelbite.mutants.languages.c._places import Places, Spelling
from kernelbite.mutants.languages.c.operators.candidates import Candidate, Context, Finder, Joint, Obstacle
from kernelbite.mutants.languages.c.parse.preprocessor import OPTIONS_LABEL
from kernelbite.mutants.languages.c.parse.tokens import Span, Token
from kernelbite.mutants.languages.c.parse.tree import Function
from kernelbite.mutants.languages.operators import LATER, OPERATORS

_OF_LITERALS = ("constant", "digit")


@dataclass
class Found:
    """One mutant, as each expansion of its macro and each instance of its template proposed it."""

    spelling: Spelling
    replacement: str
    proposals: list[tuple[Candidate, Function]] = field(default_factory=list)
    named_by: tuple[Span, str] | None = None
    """For a `Joint`, what stands for its place and change in its id, which so outlasts edits to the function's body."""

    @property
    def first(self) -> tuple[Candidate, Function]:
        """The proposal of the operator to which it belongs."""
        return min(self.proposals, key=lambda pair: OPERATORS.names.index(pair[0].operator))


class Gatherer:
    def __init__(self, tokens: Sequence[Token], places: Places, pass_over: Callable[[Span, str], None]) -> None:
        """`pass_over` is told each site that can have no mutant, and why."""
        self._tokens = tokens
        self._places = places
        self._pass_over = pass_over

    def gather(self, context: Context, finders: Sequence[Finder], operators: Collection[str]) -> Iterator[Found]:
        """Every operator runs whichever are wanted, so that each mutant has the same operator and id in any run."""
        found: dict[object, Found] = {}
        known = OPERATORS.names
        for function in context.functions:
            for finder in () if function.obstacle else finders:
                for candidate in finder(context, function):
                    if candidate.operator not in known:
                        raise KernelbiteError(f"a finder names {candidate.operator!r}, which is no operator")
                    if isinstance(candidate, Obstacle):
                        if candidate.operator in operators:
                            self._pass_over(self._places.spelling(candidate.tokens).span, candidate.reason)
                    elif new := self._found(candidate, function, candidate.operator in operators):
                        entry = found.setdefault((new.spelling.key, new.replacement), new)
                        # A later operator adds nothing to a mutant that an earlier one has.
                        rival = candidate.operator in LATER and entry.first[0].operator != candidate.operator
                        entry.proposals += [] if entry is new or rival else new.proposals
        # The mutants of earlier releases are named first, and have first call on the switch.
        return iter(sorted(found.values(), key=lambda one: one.first[0].operator in LATER))

    def _found(self, proposed: Candidate | Joint, function: Function, wanted: bool) -> Found | None:
        if isinstance(proposed, Joint):
            return self._joint(proposed, function, wanted)
        spelling = self._spelling(proposed, wanted)
        return Found(spelling, self._replacement(proposed, spelling), [(proposed, function)]) if spelling else None

    def _joint(self, joint: Joint, function: Function, wanted: bool) -> Found | None:
        spelled = [(self._places.spelling(edit.tokens), edit.parts) for edit in joint.typed]
        if any(spelling.span.file.library for spelling, _ in spelled):
            return None
        edits = {one.key[1:]: (one, self._places.shown(parts, one)) for one, parts in spelled}
        (first, text), *others = (edits[ends] for ends in sorted(edits))
        last = first.span
        for spelling, new in others:
            span = spelling.span
            if (span.file, span.definition) != (last.file, last.definition) or span.start < last.end:
                if wanted:
                    self._pass_over(first.span, "the bug would take edits in a macro or a header, and outside it")
                return None
            text, last = text + span.file.text[last.end : span.start] + new, span
        proposals = [(candidate, function) for candidate in joint.planted]
        name = self._tokens[function.name_token].path[0]
        is_own = name.file is last.file and not (last.definition or last.snippet) and name.start <= first.span.start
        named_by = name if is_own else first.span, f"{joint.operator} {joint.planted[0].description}"
        return Found(Spelling(first.span.through(last), first.depth), text, proposals, named_by)

    def _spelling(self, candidate: Candidate, wanted: bool) -> Spelling | None:
        """Where the candidate stands, if that is the user's to mutate."""
        owner = candidate.node.tokens.start if candidate.operator in _OF_LITERALS else candidate.pivot
        if owner is not None and (file := self._tokens[owner].path[-1].file).library:
            if file.label == OPTIONS_LABEL and wanted:
                users = [span for span in self._tokens[owner].path if not span.file.library]
                for span in users[-1:]:
                    self._pass_over(span, "it is defined by a -D option")
            return None
        spelling = self._places.spelling(candidate.tokens, candidate.pivot)
        if candidate.operator in _OF_LITERALS:  # `#define N (4)` is as much a constant as `#define N 4`
            spelling = min(spelling, self._places.spelling(candidate.node.outer), key=lambda one: one.depth)
        return None if spelling.span.file.library else spelling

    def _replacement(self, candidate: Candidate, spelling: Spelling) -> str:
        return self._places.shown(candidate.parts if candidate.shown is None else candidate.shown, spelling)
