"""From a program's text to its mutants."""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from kernelbite.devices.device import Device
from kernelbite.devices.source import HARNESS, Source
from kernelbite.mutants.languages.c._gathering import Found, Gatherer
from kernelbite.mutants.languages.c._naming import Name, Namer
from kernelbite.mutants.languages.c._parameters import float_in_memory, parameters
from kernelbite.mutants.languages.c._places import Places
from kernelbite.mutants.languages.c._planting import Planter
from kernelbite.mutants.languages.c.dialects import DIALECTS
from kernelbite.mutants.languages.c.emit import switching
from kernelbite.mutants.languages.c.emit.rewrite import Rewrite
from kernelbite.mutants.languages.c.emit.wiring import called, calling, wire
from kernelbite.mutants.languages.c.hazards.aliases import Aliases
from kernelbite.mutants.languages.c.hazards.containment import is_contained
from kernelbite.mutants.languages.c.hazards.risks import Risks
from kernelbite.mutants.languages.c.operators.candidates import Context, PerKernel
from kernelbite.mutants.languages.c.parse import built_ins, limits
from kernelbite.mutants.languages.c.parse.parsing import Parsed
from kernelbite.mutants.languages.c.parse.preprocessor import Expanded, preprocess
from kernelbite.mutants.languages.c.parse.tokens import File, ParseError, Span, pair_brackets
from kernelbite.mutants.languages.c.parse.tracing import Traced, Tracer
from kernelbite.mutants.languages.c.parse.tree import Function
from kernelbite.mutants.languages.c.program import CProgram
from kernelbite.mutants.languages.language import Origin
from kernelbite.mutants.languages.operators import OPERATORS, finders
from kernelbite.mutants.languages.program import Program
from kernelbite.mutants.model.mutant import Unmutated

__all__ = ["LANGUAGE", "ParseError", "analyse"]

_MOST_PROBED_IN_A_LIST = 300


class _C:
    """OpenCL C and CUDA C++."""

    def analyse(
        self, source: Source, device: Device, origin: Origin, *, operators: Collection[str], listing: bool = False
    ) -> Program:
        tracer = tracer_for(source, origin)
        return analyse(
            source, tracer, device, operators=operators, hints=origin.hints, listing=listing, rare=origin.rare
        )


LANGUAGE = _C()


def tracer_for(source: Source, origin: Origin) -> Tracer:
    return Tracer(
        origin.root,
        libraries=origin.libraries,
        patch=origin.patch,
        loaded=origin.loaded,
        wrapping=origin.wrapping,
        ours=source.prelude and source.prelude.parent,
    )


def analyse(
    source: Source,
    tracer: Tracer,
    device: Device,
    *,
    operators: Collection[str] | None = None,
    hints: Sequence[Path] = (),
    listing: bool = False,
    rare: Collection[str] = (),
) -> Program:
    """`source` as the compiler of `device` reads it. `hints` are the Python files that may spell it.

    With `listing` no mutant will be run, so a large program is spared the switch, probes and budgets.
    """
    operators = OPERATORS.names if operators is None else operators
    limits.check_length(source.text)
    with limits.room_to_work():
        traced, earlier = tracer.trace(source.text, hints), {}
        if operators and (former := tracer.former()):
            then = former.trace(source.text, hints)
            if _places_of(then) != _places_of(traced):
                earlier = Analysis(source, preprocess(source, former, device, then), {}).names(operators)
        analysis = Analysis(source, preprocess(source, tracer, device, traced), earlier)
        return analysis.run(operators, tracer.paths, device, listing, rare)


def _places_of(traced: Traced) -> list[tuple[str, int, int]]:
    return [(span.file.label, span.start, span.end) for span in traced[1]]


class Analysis:
    def __init__(
        self,
        source: Source,
        expanded: Expanded,
        earlier: Mapping[object, Name],
        fixed: Mapping[tuple[File, int], str] | None = None,
    ) -> None:
        """`earlier` holds the names that the tracing of earlier releases gives, if it differs.

        `fixed` has the places where an edit would change more than a kernel, and why, with `{}` for their owner's name.
        """
        self._source, self._fixed = source, fixed or {}
        self._dialect = DIALECTS[source.language]
        self._expanded = expanded
        tokens = self._tokens = expanded.tokens
        partner = self._partner = pair_brackets(tokens)
        limits.check_nesting(tokens)
        self._parsed = Parsed(source, expanded, partner)
        self._places = Places(tokens)
        lines = [(token.path[0].file.label, token.path[0].file.position(token.path[0].start)[0]) for token in tokens]
        wiring = wire(source.language, tokens, partner, self._parsed.definitions, self._parsed.waits())
        self._rewrite = Rewrite(
            source.language, [token.text for token in tokens], lines, tuple(expanded.options), wiring
        )
        self._group_calls = calling(built_ins.GROUP_CALL, self._rewrite.texts, self._parsed.definitions)
        self._namer = Namer(tokens, self._rewrite.changes, earlier)
        self._planter = Planter(self._rewrite, self._group_calls)
        self._unmutated: dict[Unmutated, None] = {}
        self._files: dict[str, str] = {}

    @property
    def is_whole(self) -> bool:
        """Every function could be parsed."""
        return not self._parsed.errors

    @property
    def has_doubts(self) -> bool:
        """libclang has found an error, if only in a header. It is not the headers' own compiler."""
        return bool(self._parsed.cause)

    def names(self, operators: Collection[str]) -> dict[object, Name]:
        self._find_mutants(operators)
        return self._namer.names

    def run(
        self,
        operators: Collection[str],
        read: Mapping[str, Path],
        device: Device,
        listing: bool,
        rare: Collection[str] = (),
    ) -> Program:
        self._report_errors()
        self._planter.rare = rare
        functions = self._find_mutants(operators) if operators else []
        rewrite = self._rewrite
        rewrite.separable = self._separable()
        self._planter.number()
        if listing and len(rewrite.changes) > _MOST_PROBED_IN_A_LIST:
            rewrite.anchors.clear()
            rewrite.wiring = wire(
                rewrite.language, self._tokens, self._partner, self._parsed.definitions, (), budgets=False
            )
        elif functions:
            switching.prepare(rewrite, functions, self._parsed.definitions, self._group_calls)
            switching.type_check(rewrite, self._expanded, self._source.templates, self._parsed)
        audited = [one for one in self._parsed.kernels if self._tokens[one.name_token].path[-1].file.label != HARNESS]
        launched = {name: parameters(function) for function in audited for name in function.launch_names}
        paths = {label: read[label] for label in self._files if label in read}
        return CProgram(
            source=self._source,
            sites=self._planter.sites(),
            unmutated=tuple(self._unmutated),
            files=self._files,
            paths=paths,
            included=frozenset(self._expanded.included),
            missed=frozenset(self._expanded.missed),
            parameters=launched,
            device=device.identity,
            untyped=float_in_memory(self._parsed.kernels[0]) if self._dialect.one_kernel and launched else "u1",
            answers=self._expanded.answers,
            rewrite=rewrite,
            contained=rewrite.language == "opencl" and self.is_whole and is_contained(functions, rewrite.texts),
        )

    def _separable(self) -> dict[str, range]:
        texts, found = self._rewrite.texts, {}
        counts = Counter(texts)
        for definition in self._parsed.definitions:
            start = max((at + 1 for at in definition.head if texts[at].startswith("#")), default=definition.head.start)
            if definition.kernel and self._dialect.separable_kernels and counts[definition.name] == 1:
                found[definition.name] = range(start, definition.body.stop)
        return found

    def _report_errors(self) -> None:
        errors = self._parsed.errors
        kernels = [definition for definition in self._parsed.definitions if definition.kernel]
        if errors and all(kernel in errors for kernel in kernels):
            index, message = next(iter(errors.values()))
            raise self._tokens[index].error(message)
        for definition, (index, message) in errors.items():
            self._pass_over(self._tokens[index].path[0], f"{definition.name} could not be parsed: {message}")

    def _pass_over(self, span: Span, reason: str) -> None:
        if not span.file.library:
            self._files[span.file.label] = span.file.text
            self._unmutated[Unmutated(span.place, reason)] = None

    def _find_mutants(self, operators: Collection[str]) -> list[Function]:
        kernels = self._parsed.kernels
        launchers: dict[Function, set[str]] = defaultdict(set)
        for kernel in kernels:
            for function in kernel.reach():
                launchers[function].update(kernel.launch_names)
        functions = sorted(launchers, key=lambda function: function.name_token)
        self._report_unread(functions)
        aliases = Aliases(functions)
        texts = self._rewrite.texts
        borrowed = frozenset(index for index, token in enumerate(self._tokens) if token.path[-1].file.library)
        risks = Risks(functions, aliases, texts)
        context = Context(self._dialect, self._rewrite.options, texts, borrowed, functions, aliases, risks)
        launching = functools.cache(lambda holders: frozenset().union(*(launchers[one] for one in holders)))
        registered = finders(self._dialect.operators_of or self._source.language)
        in_code = [finder for finder in registered if not isinstance(finder, PerKernel)]
        for found in Gatherer(self._tokens, self._places, self._pass_over).gather(context, in_code, operators):
            mutant, former_id = self._namer.mutant(found)
            if mutant.operator in operators and not self._is_fixed(found, mutant.function):
                self._files[mutant.place.file] = found.spelling.span.file.text
                names = launching(frozenset(function for _, function in found.proposals))
                self._planter.plant(mutant, former_id, names, [candidate for candidate, _ in found.proposals])
        per_kernel = [finder for finder in registered if isinstance(finder, PerKernel)]
        for kernel in kernels:
            self._plant_settings(context, kernel, per_kernel, operators)
        return functions

    def _is_fixed(self, found: Found, name: str) -> bool:
        span = found.spelling.span
        if why := self._fixed.get((span.file, span.start)):
            whole = span.definition[1] if span.definition else self._tokens[found.first[1].name_token].path[0]
            self._pass_over(whole, why.format(name))
        return bool(why)

    def _plant_settings(
        self, context: Context, kernel: Function, per_kernel: Sequence[PerKernel], operators: Collection[str]
    ) -> None:
        place = self._namer.kernel(kernel, self._places.spelling(range(kernel.name_token, kernel.name_token + 1)).span)
        file = place.span.file
        for finder in () if file.library else per_kernel:
            for setting in finder.find(context, kernel):
                if setting.operator in operators:
                    self._files[file.label] = file.text
                    self._planter.plant_setting(*self._namer.setting(setting, kernel, place), kernel, setting)

    def _report_unread(self, functions: Sequence[Function]) -> None:
        read = {function.body.tokens for function in functions}
        broken = {name: one.name for one in self._parsed.errors for name in called(self._rewrite.texts, one.body)}
        for definition in (definition for definition in self._parsed.definitions if definition.body not in read):
            name, span = definition.name, self._tokens[definition.name_token].path[0]
            if definition.kernel and not self._dialect.one_kernel:
                self._pass_over(span, f"the template {name} is never instantiated, so it has no types")
            elif name in broken and definition not in self._parsed.errors:
                self._pass_over(span, f"{name} is called only by {broken[name]}, which could not be parsed")
        for function in functions:
            if function.obstacle:
                self._pass_over(self._tokens[function.name_token].path[0], function.obstacle)
