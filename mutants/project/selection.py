"""Which mutants a run takes up, and what is wrong with the project's waivers and catalogued bugs."""

import ast
import contextlib
import dataclasses
import hashlib
import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelbite.core.errors import InputError
from kernelbite.core.words import count, some
from kernelbite.mutants.engine.clean_run import CleanRun, Target
from kernelbite.mutants.engine.inputs import files_under
from kernelbite.mutants.engine.installed import real_path
from kernelbite.mutants.languages.language import built_files, label_of
from kernelbite.mutants.languages.operators import LATER, OPERATORS
from kernelbite.mutants.languages.snippets import snippets
from kernelbite.mutants.model.mutant import Unmutated
from kernelbite.mutants.model.verdict import MISSED, Outcome, Verdict
from kernelbite.mutants.project._stored import read_bugs, read_waivers
from kernelbite.mutants.project.options import Mutants, Tests

_TRITON_KERNEL = re.compile(rb"^\s*@triton\.jit\b|^from triton[\w.]* import .*\bjit\b", re.MULTILINE)


class Selection:
    """Made before the clean run, so that a mistake in a file or an option costs no time."""

    def __init__(self, tests: Tests, mutants: Mutants) -> None:
        self._tests, self._mutants = tests, mutants
        self._waivers = read_waivers(tests.project.waivers)
        self._bugs, self._stale_bugs = read_bugs(tests.project.bugs, tests.project.root)
        self.bug_names = [*self._bugs, *self._stale_bugs]
        self.files_with_bugs = {(tests.project.root / bug.mutant.place.file).resolve() for bug in self._bugs.values()}
        known = [*OPERATORS.names, *self.bug_names]
        if unknown := [name for name in mutants.operators if name not in known]:
            raise InputError(f"there is no operator {unknown[0]!r}; there are {', '.join(known)}")
        self._listed = () if tests.project.operators == "all" or mutants.operators else tests.project.operators
        if unknown := [name for name in self._listed if name not in OPERATORS.names]:
            names = ", ".join(OPERATORS.names)
            raise InputError(f"{tests.project.settings}: there is no operator {unknown[0]!r}; there are {names}")
        self.operators = mutants.operators or [*OPERATORS.names, *self._bugs]
        self.waived: dict[str, str] = {}
        self.chosen: list[Target] = []
        self.left_out: list[Target] = []
        self.unscored: list[Target] = []
        """Those that are tried only to be shown. They are in neither of the lists above."""
        self._unasked: set[str] = set()
        self.files: dict[str, str] = {}
        self.unmutated: list[Unmutated] = []
        self.ids: set[str] = set()
        self.unlaunched: set[str] = set()
        """The ids of the mutants that no launched kernel can call."""
        self.unlaunched_note = ""
        self._paths: dict[str, Path] = {}
        self._unbuilt: list[Path] = []
        self._affected: set[Path] | None = None
        self._whole = True
        self.renamed: dict[str, str] = {}
        """The present id of each mutant that had another in an earlier release, by that one."""
        self.notes: list[str] = []

    def choose(self, clean: CleanRun) -> None:
        tests, mutants = self._tests, self._mutants
        self._affected, self._whole = clean.affected, clean.whole
        bugs = [clean.target_of(bug) for bug in self._bugs.values()]
        # With only some of the tests, a bug that none of them names may be meant for the others.
        named = {name for test in clean.tests.values() for mark in test.marks for name in mark.operators}
        asked = {*named, *mutants.operators, mutants.only}
        built = {file for digest in clean.programs for file in clean.files_of(digest)}
        if tests.commands:  # which have no marks to name a bug with
            asked |= {
                name
                for name, bug in self._bugs.items()
                if (tests.project.root / bug.mutant.place.file).resolve() in built
            }
        if self._listed and (unlisted := named.intersection(OPERATORS.names) - {*self._listed, *self.bug_names}):
            raise InputError(f"a bites mark names {min(unlisted)}, which operators in {tests.project.settings} lacks")
        # A catalogued bug that has the name of a later operator keeps it, in marks and options too.
        targets = [target for target in clean.targets().values() if target.mutant.operator not in self.bug_names]
        self._unasked = (
            set() if tests.project.operators or mutants.operators or mutants.only else _unasked(clean, targets)
        )
        targets += [bug for bug in bugs if tests.are_all or bug.mutant.id in asked]
        self.ids = {target.mutant.id for target in targets}
        self._follow_renames(targets)
        kernels = {kernel for target in targets for kernel in target.kernels}
        for name in mutants.kernels:
            if not any(target.is_in([name]) for target in targets):
                raise InputError(f"no mutant is in a kernel named {name}; they are in {', '.join(sorted(kernels))}")
        if mutants.only is not None and self.renamed.get(mutants.only, mutants.only) not in self.ids:
            raise InputError(f"there is no mutant {mutants.only}; --list shows their ids")
        for program in clean.programs.values():
            self._paths |= program.paths
        texts = [program.source.text for program in clean.programs.values()]
        self._unbuilt = [
            path
            for path in tests.project.kernel_files
            if path not in built and not any(f'"{path}"' in t for t in texts)
        ]
        self.unlaunched = _unlaunched(clean, targets)
        for target in targets:
            if target.mutant.id not in self._unasked:
                (self.chosen if self._wants(target) else self.left_out).append(target)
            elif self._wants(target) and target.mutant.id not in self.waived:
                self.unscored.append(target)
        if mutants.launched_only and not mutants.only:
            self._leave_out_unlaunched()
        for program in clean.programs.values():
            self.files |= program.files
        self.files |= {bug.mutant.place.file: bug.text for bug in self._bugs.values()}
        sites = {site for program in clean.programs.values() for site in program.unmutated}
        self.unmutated = sorted(sites, key=lambda site: (site.place, site.reason))
        self._name_unbuilt(clean)
        self._name_unloaded(clean)
        self._name_unwrapped(clean)
        self._name_unseen(clean)

    def _leave_out_unlaunched(self) -> None:
        idle = [target for target in self.chosen if target.mutant.id in self.unlaunched]
        self.chosen = [target for target in self.chosen if target.mutant.id not in self.unlaunched]
        self.unscored = [target for target in self.unscored if target.mutant.id not in self.unlaunched]
        self.left_out += idle
        if idle:
            holders = Counter(kernel for target in idle for kernel in sorted(target.kernels))
            kernels = ", ".join(f"{kernel} ({number:,})" for kernel, number in holders.most_common())
            self.unlaunched_note = (
                f"--launched-only left out {count(len(idle), 'mutant')} "
                f"of {count(len(holders), 'kernel')} that no test launches: {kernels}"
            )
            self.notes.append(self.unlaunched_note)

    def _follow_renames(self, targets: Sequence[Target]) -> None:
        self.renamed = {t.former_id: t.mutant.id for t in targets if t.former_id and t.former_id not in self.ids}
        for old in sorted(self.renamed.keys() & {*self._waivers, self._mutants.only}):
            self.notes.append(f"the mutant {old} is now {self.renamed[old]}, since its statement is repeated; use that")
            if waiver := self._waivers.pop(old, None):
                self._waivers[self.renamed[old]] = dataclasses.replace(waiver, id=self.renamed[old])
        self.waived = {} if self._mutants.only else {id: waiver.reason for id, waiver in self._waivers.items()}

    def _name_unbuilt(self, clean: CleanRun) -> None:
        """A kernel whose last test is deleted would otherwise leave the score without a word."""
        tests, mutants, root = self._tests, self._mutants, self._tests.project.root
        if tests.project.kernel_files or mutants.only or not (tests.are_all and root.is_dir()):
            return
        known = clean.built | set(map(real_path, [*clean.observations.reads.files, *map(str, built_files())]))
        files = {path.resolve(): path for path in files_under(root) if _holds_kernels(path)}
        # A module is read whether or not its kernels are built.
        unknown = (real for real in files if str(real) not in (clean.built if real.suffix == ".py" else known))
        wanted = filter(tests.scope.admits, unknown)
        if names := [str(files[real].relative_to(root)) for real in wanted if self._is_judged(real)]:
            self.notes.append(f"no test builds these kernel files, so they are no part of the score: {some(names, 8)}")

    def _name_unloaded(self, clean: CleanRun) -> None:
        """A compiled kernel is seen when its program is loaded, and a template only if that has an instance."""
        if self._mutants.only or self._mutants.kernels:
            return
        from kernelbite.mutants.languages.c.compiled.files import kernels_defined, units_among

        seen: dict[Path, set[str]] = {path: set() for unit in units_among(built_files()) for path in unit}
        for digest, program in clean.programs.items():
            for path in clean.files_of(digest) if program.source.is_compiled else ():
                seen.setdefault(path, set()).update(name.partition("<")[0] for name in program.parameters)
        unhooked = set(re.findall(r"(?m)^(?:\w+::)*(\w+)", "\n".join(clean.observations.foreign)))
        judged = (path for path in seen if path.suffix != ".py" and self._tests.scope.admits(path))
        names = [
            f"{name} ({label_of(path, self._tests.project.root)})"
            for path in filter(self._is_judged, judged)
            for name in kernels_defined([path]) - seen[path] - unhooked
        ]
        if names:
            self.notes.append(
                f"no program that a test loads has these kernels, so they are not scored: {some(sorted(names), 8)}"
            )

    def _name_unwrapped(self, clean: CleanRun) -> None:
        """A library writes the kernel around a snippet only when it is called, and until then there is no mutant."""
        if self._mutants.only or self._mutants.kernels or not self._whole:
            return
        built = {(one.path, one.line) for program in clean.programs.values() for one in snippets(program.source.text)}
        if idle := [f"{path.name}:{line}" for path, line in clean.observations.wrapped - built]:
            self.notes.append(
                f"no test launches the kernels made at these lines, so they are no part of the score: {some(idle, 8)}"
            )

    def _name_unseen(self, clean: CleanRun) -> None:
        """A Triton function may be in no program, though others of its file are."""
        if self._mutants.only or self._mutants.kernels:
            return
        programs = [program for program in clean.programs.values() if program.definitions()]
        seen = {place for program in programs for place in program.definitions()}
        files = {name: (path.resolve(), one.files[name]) for one in programs for name, path in one.paths.items()}
        names = [
            f"{function} ({name}:{line})"
            for name, (path, text) in files.items()
            if self._tests.scope.admits(path) and self._is_judged(path)
            for line, function in _jit_functions(text)
            if (path, line) not in seen
        ]
        if names:
            self.notes.append(f"no test reaches these Triton functions, and they are not scored: {some(names, 8)}")

    def sampled(self, targets: Sequence[Target]) -> list[Target]:
        """Drawn by id, so that a sample is the same in every run and mostly the same after an edit.

        Those that are not scored get only what room the others leave.
        """
        ids = (target.mutant.id for target in targets)
        drawn = sorted(ids, key=lambda id: (id in self._unasked, hashlib.sha256(id.encode()).digest()))
        kept = set(drawn[: self._mutants.sample])
        return [target for target in targets if target.mutant.id in kept]

    def in_shard(self, targets: Sequence[Target]) -> list[Target]:
        number, count = self._mutants.shard or (1, 1)
        return [target for target in targets if zlib.crc32(target.mutant.id.encode()) % count == number - 1]

    def problems(self, outcomes: Sequence[Outcome], *, gate: bool) -> list[str]:
        tests, mutants, project = self._tests, self._mutants, self._tests.project
        if mutants.only:
            return []
        problems = list(self._stale_bugs.values())
        for outcome in outcomes:
            if gate and outcome.mutant.id in self._bugs and outcome.verdict in (*MISSED, Verdict.INVALID):
                how = "does not compile" if outcome.verdict is Verdict.INVALID else "is caught by no test"
                problems.append(f"the catalogued bug {outcome.mutant.id} {how}")
        if not (tests.are_all or tests.commands) or mutants.operators:
            return problems
        unbuilt = filter(self._is_judged, self._unbuilt if tests.are_all else ())
        problems += [f"no test builds {path.name}, so none of its mutants is scored" for path in unbuilt]
        for waiver in self._waivers.values():
            # A file that this run never saw may belong to another device or another folder of tests.
            seen = waiver.file in self.files or (tests.are_all and not (project.root / waiver.file).exists())
            if seen and waiver.id not in self.ids and self._is_judged(project.root / waiver.file):
                problems.append(f"the waiver of {waiver.id} is stale: {waiver.file} has no such mutant")
        scored = self.ids - self._unasked
        waived = len(scored & self.waived.keys())
        if tests.are_all and self._whole and 100 * waived > project.max_waived * len(scored):
            problems.append(f"{waived:,} of {len(scored):,} mutants are waived; {project.max_waived:g}% is the most")
        return problems

    def _is_judged(self, file: Path) -> bool:
        """Every test that launches it was run."""
        return self._whole or (self._is_affected(file) and self._tests.scope.admits(file.resolve()))

    def _is_affected(self, file: Path) -> bool:
        return self._affected is None or file.resolve() in self._affected

    def _wants(self, target: Target) -> bool:
        tests, mutants, mutant = self._tests, self._mutants, target.mutant
        file = self._paths.get(mutant.place.file) or (tests.project.root / mutant.place.file).resolve()
        return (
            (mutants.only is None or self.renamed.get(mutants.only, mutants.only) == mutant.id)
            and mutant.operator in self.operators
            and (not mutants.kernels or target.is_in(mutants.kernels))
            and self._is_affected(file)
            and tests.scope.admits(file)
        )


def _unasked(clean: CleanRun, targets: Sequence[Target]) -> set[str]:
    """The mutants of operators that are newer than their host, but for those that a bites mark names."""
    launched: dict[str, set[str]] = defaultdict(set)
    for test, run in clean.runs.items():
        launched[clean.tests[test].function].update(kernel for _, kernel in run.usage.probes)
    marked: dict[str, set[str]] = defaultdict(set)
    for case in clean.tests.values():
        for operator, kernel in ((operator, mark.kernel) for mark in case.marks for operator in mark.operators):
            marked[operator] |= {kernel} if kernel else launched[case.function]
    return {
        target.mutant.id
        for target in targets
        if target.mutant.operator in LATER and clean.observations.older.issuperset(target.programs)
        if not target.is_in(marked[target.mutant.operator])
    }


def _holds_kernels(path: Path) -> bool:
    if path.suffix == ".py" and os.access(path, os.R_OK):
        return bool(_TRITON_KERNEL.search(path.read_bytes()))
    return path.suffix in (".cl", ".cu") and "CMakeFiles" not in path.parts


def _jit_functions(text: str) -> Iterator[tuple[int, str]]:
    """The line and the name of each."""
    with contextlib.suppress(SyntaxError):  # the file has changed since it was imported
        for node in ast.walk(ast.parse(text.removeprefix("\ufeff"))):
            if isinstance(node, ast.FunctionDef):
                names = (ast.unparse(getattr(one, "func", one)) for one in node.decorator_list)
                yield from [(node.lineno, node.name)] if {"jit", "triton.jit"}.intersection(names) else []


def _unlaunched(clean: CleanRun, targets: Sequence[Target]) -> set[str]:
    """Two programs may each have a kernel of one name, so a launch counts for its own program alone."""
    usages = [clean.observations.at_import, *(run.usage for run in (clean.runs | clean.skipped).values())]
    launched = {key for usage in usages for key in usage.probes} | clean.observations.unfaithful.keys()
    return {
        target.mutant.id
        for target in targets
        if not (target.patch or target.tests)
        and launched.isdisjoint((digest, kernel) for digest, kernels, *_ in target.forms for kernel in kernels)
    }
