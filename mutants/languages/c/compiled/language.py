"""One kernel of a file that nvcc builds, as a program of its own."""

import contextlib
import dataclasses
import hashlib
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import cast

from kernelbite.core.errors import CompileError
from kernelbite.devices.compiled import compiler, symbols
from kernelbite.devices.compiled.device import CompiledDevice
from kernelbite.devices.device import Device
from kernelbite.devices.source import Source
from kernelbite.mutants.languages.c._ids import Ids
from kernelbite.mutants.languages.c.analysis import Analysis, tracer_for
from kernelbite.mutants.languages.c.compiled import _includes
from kernelbite.mutants.languages.c.compiled._neighbours import words_used
from kernelbite.mutants.languages.c.compiled._slicing import Slicer
from kernelbite.mutants.languages.c.compiled.files import is_inline
from kernelbite.mutants.languages.c.compiled.launches import SWITCHED, HostFile, Launch, LaunchSite
from kernelbite.mutants.languages.c.parse import limits
from kernelbite.mutants.languages.c.parse.preprocessor import preprocess
from kernelbite.mutants.languages.c.parse.tokens import ParseError, Span, Token
from kernelbite.mutants.languages.language import Origin
from kernelbite.mutants.languages.program import Program, Site
from kernelbite.mutants.model.mutant import Mutant, Unmutated

_OF_THE_HOST = "host code uses {} too, and is not built again"
_OF_A_VARIABLE = "{} gives a variable its size or first value, which the built program keeps"


class _Compiled:
    """The one name in a source's `templates` tells which of the file's kernels is meant."""

    def analyse(
        self, source: Source, device: Device, origin: Origin, *, operators: Collection[str], listing: bool = False
    ) -> Program:
        limits.check_length(source.text)
        with limits.room_to_work():
            file = _File(source, device, origin)
            if origin.patch and file.digest != _File(source, device, dataclasses.replace(origin, patch=None)).digest:
                raise ParseError("the bug changes host code, which is not built again")
            return file.with_launches(file.analysis().run(operators, file.tracer.paths, device, listing), operators)


LANGUAGE = _Compiled()


class _File:
    def __init__(self, source: Source, device: Device, origin: Origin) -> None:
        loaded = origin.loaded and [path for path in origin.loaded if not is_inline(path)]
        self._source, self.tracer = source, tracer_for(source, dataclasses.replace(origin, loaded=loaded))
        self._architecture = cast(CompiledDevice, device).architecture
        self._name = symbols.launch_name(source.templates[0])
        self._traced = self.tracer.trace(source.text, origin.hints)
        self._expanded = preprocess(source, self.tracer, device, self._traced)
        self._slicer = Slicer(self._expanded.tokens)
        self._find_what_stays(origin.units)

    def _find_what_stays(self, units: Sequence[Sequence[Path]]) -> None:
        """Only the kernel is compiled again, so a mutant in any of this would be half of the edit."""
        used = {self.tracer.read(path): words for path, words in words_used(self._expanded.included, units).items()}
        host, variables = self._slicer.host_code(lambda at: used.get(at.path[0].file, ())), self._slicer.variables()
        in_macros = [
            (token, span)
            for token in self._expanded.tokens
            for span in token.path
            if span.definition and span.definition[0] in used.get(span.file, ())
        ]
        self._written = frozenset((span.file, span.start) for token in host for span in token.path)
        self._fixed = {(span.file, span.start): _OF_A_VARIABLE for token in variables for span in token.path}
        self._fixed |= dict.fromkeys(
            [*self._written, *((span.file, span.start) for _, span in in_macros)], _OF_THE_HOST
        )
        tokens = [*host, *variables, *(token for token, _ in in_macros)]
        self.digest = hashlib.sha256(" ".join(token.text for token in tokens).encode()).hexdigest()

    def analysis(self) -> Analysis:
        """With the fewest headers that leave it whole."""
        kernel, words = self._name.partition("<")[0], re.findall(r"\w+", self._source.templates[0])
        if kernel not in self._slicer.kernels:
            raise ParseError("its code is not in the project's own files")
        if re.search(r"\{lambda|__nv_h?dl_wrapper", self._name):
            raise ParseError("it is made from a lambda in host code")
        tokens = self._slicer.device_code(kernel, words)
        # A verdict depends on the host's code too, so the program is another when that changes.
        tokens += [Token(text, tokens[-1].path) for text in ("static_assert", "(", "1", ",", f'"{self.digest}"', *");")]
        *lighter, whole = _includes.choices(tokens, words)
        for choice in lighter:
            with contextlib.suppress(ParseError, CompileError):
                if (analysis := self._analysis_of(choice)).is_whole:
                    if analysis.has_doubts:
                        self._compile(choice)
                    return analysis
        return self._analysis_of(whole)

    def _compile(self, tokens: Sequence[Token]) -> None:
        text = "\n".join(token.text for token in tokens)
        compiler.ptx(dataclasses.replace(self._source, text=text), self._architecture)

    def _analysis_of(self, tokens: list[Token]) -> Analysis:
        constants = sorted(self._slicer.constants.intersection(token.text for token in tokens))
        options = [*self._expanded.options, *(compiler.CONSTANT + name for name in constants)]
        return Analysis(
            self._source, dataclasses.replace(self._expanded, tokens=tokens, options=options), {}, self._fixed
        )

    def with_launches(self, program: Program, operators: Collection[str]) -> Program:
        sites, unmutated, files, ids = dict(program.sites), list(program.unmutated), dict(program.files), Ids()
        for host, spans in self._host_files():
            for site in host.sites():
                span = spans[site.tokens.start].through(spans[site.tokens.stop - 1])
                name = site.launches[0].function
                identity, _ = ids.of(span, host.texts[name], spans[name], replacement := _shown(host, site))
                built = (span.file, span.start) in self._written and not span.file.library
                if not (built and site.change.operator in operators and any(map(self._may_start_it, site.launches))):
                    continue
                files[span.file.label] = span.file.text
                if SWITCHED not in self._source.options:
                    unmutated.append(Unmutated(span.place, "its file was not built with a switch in its launches"))
                    continue
                operator, description, _ = site.change
                mutant = Mutant(identity, operator, span.place, replacement, description, host.texts[name])
                sites[identity] = Site(mutant, frozenset([self._name]), (), None, True, True, key=site.key)
        paths = {label: path for label, path in self.tracer.paths.items() if label in files}
        return dataclasses.replace(program, sites=sites, unmutated=tuple(unmutated), files=files, paths=paths)

    def _host_files(self) -> Iterator[tuple[HostFile, Sequence[Span]]]:
        yield HostFile(self._source.text), self._traced[1]
        for file in map(self.tracer.read, sorted(self._expanded.included)):
            if "<<<" in file.text:
                yield HostFile(file.text), [Span(file, lexeme.start, lexeme.end) for lexeme in file.lexemes]

    def _may_start_it(self, launch: Launch) -> bool:
        """Through a pointer or a macro, it may be any kernel that its function names, or else any at all."""
        kernels, around = self._slicer.kernels, launch.file.texts[launch.start : launch.at]
        return self._name.partition("<")[0] in (kernels & {launch.kernel} or kernels & {*around} or kernels)


def _shown(host: HostFile, site: LaunchSite) -> str:
    return ", ".join(instead for _, instead in site.change.swaps)
