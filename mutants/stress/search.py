"""`kernelbite stress`: each test on each family of harder inputs, from the mildest up, until one shows a bug."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kernelbite.core.errors import InputError
from kernelbite.core.words import some
from kernelbite.mutants.engine.clean_run import CleanRun
from kernelbite.mutants.engine.clean_runner import CleanRunner
from kernelbite.mutants.engine.messages import CleanTest, Result
from kernelbite.mutants.engine.pool import Pool
from kernelbite.mutants.engine.progress import Progress
from kernelbite.mutants.model.stress import StressReport, Suspicion
from kernelbite.mutants.model.verdict import OUT_OF_TIME
from kernelbite.mutants.project.options import Tests
from kernelbite.mutants.stress._bench import Bench, Subject, fits, place_of
from kernelbite.mutants.stress._cases import by_their_ids, varied_cases
from kernelbite.mutants.stress._examiner import Examiner, undefined
from kernelbite.mutants.stress._oracle import Evidence
from kernelbite.mutants.stress.hardenings import BY_NAME, FAMILIES, Hardening, family_of, harshness
from kernelbite.mutants.stress.records import Asked, Raised
from kernelbite.mutants.stress.tolerances import tolerances_of

_CHECKED_WORK = 100_000
"""On a CPU, a test of up to this much work has every launch put to the checker too."""
_OF_MUTANTS = re.compile(" was left out: |more tests? left out: |met each mutant|compiled singly|bites mark")
"""Notes of the clean run that say nothing here, or that `left_out` says."""
_FAULT = re.compile(
    r"^(?:E +)?(?:[\w.]*KernelFault: |(?:kernelbite: )?(?=cuda-sim: in (?!.*leaves that undefined)))(.*)", re.MULTILINE
)
"""A checker's finding, in a traceback or in what a compiled program has printed."""
_OTHER_CASES = "other cases of the test were taken; --cases asks for more"
_NO_DRAWS = "no array comes from a random generator of NumPy, torch or CuPy, so no value was changed"
_UNREACHED = "no launch was seen to get a value that it draws"


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Which tests meet which harder inputs."""

    cases: int
    """Of each parametrised test."""
    test: str | None = None
    only: Hardening | None = None
    inputs: frozenset[int] = frozenset()


@dataclass(frozen=True)
class _Found:
    subject: Subject
    asked: Asked
    evidence: Evidence


def stress(
    tests: Tests, choice: Choice, runner: CleanRunner, pool: Pool, deadline: float, bar: Progress
) -> StressReport:
    if choice.test is not None and choice.test not in runner.tests:
        raise InputError(f"there is no test {choice.test}")
    # Twice as many as will be taken, since some may skip themselves or be large.
    kept = by_their_ids(runner.tests, 2 * choice.cases) | {choice.test}
    spared = set() if choice.test else runner.tests.keys() - kept
    runner.tests = {id: test for id, test in runner.tests.items() if id in kept}
    clean = runner.run([choice.test] if choice.test else runner.tests)
    faulty = [run for run in runner.red if _FAULT.search(run.failure)]
    if runner.red and not clean.runs:
        report = StressReport(", ".join(sorted(clean.observations.names)))
    else:
        report = _Search(tests, choice, Bench(runner.finish(), pool, deadline), bar).report()
    if spared:
        report.left_out[_OTHER_CASES] = sorted({*spared, *report.left_out.get(_OTHER_CASES, ())})
    report.bugs[:0] = {one.evidence: one for one in (_fault_in(run, tests) for run in reversed(faulty))}.values()
    red = {run.test: run.cause or run.failure for run in runner.red if run not in faulty}
    if not choice.test:  # and the files that could not be imported
        left = (note.partition(" was left out: ") for note in sorted(clean.observations.notes))
        red |= {name: cause for name, _, cause in left if cause and name not in runner.tests}
    if red:
        report.left_out["it fails as it is"] = list(red)
        if not (tests.skip_red and report.stressed):
            first = next(f"{name}: {' '.join(cause.split())[:300]}" for name, cause in red.items())
            report.undecided = f"tests fail as they are, such as {first}; --skip-red leaves them out"
    return report


def _fault_in(run: CleanTest, tests: Tests) -> Suspicion:
    finding = _FAULT.findall(run.failure)[0]
    return Suspicion(run.test, "fault", "", "", finding, "", (), _replay(tests, run.test, Asked()))


def _replay(tests: Tests, test: str, asked: Asked) -> str:
    words = ["--test", test, *(["--only", asked.hardening.name] if asked.hardening else [])]
    words += [word for number in sorted(asked.inputs) for word in ("--input", str(number))]
    return tests.command("stress", words)


class _Search:
    def __init__(self, tests: Tests, choice: Choice, bench: Bench, bar: Progress) -> None:
        self._tests, self._choice, self._bench, self._bar = tests, choice, bench, bar
        self._clean: CleanRun = bench.clean
        self._found: list[_Found] = []
        self._changed: set[str] = set()
        self._reached: set[str] = set()
        self._poisoned: set[str] = set()
        self._unjudged: set[str] = set()
        self._left_out: dict[str, set[str]] = defaultdict(set)
        self._examiners: dict[Subject, Examiner] = {}

    def report(self) -> StressReport:
        bench, clean, only = self._bench, self._clean, self._choice.only
        if only and not bench.allows(only):
            raise InputError(
                f"{only.name} cannot be run on this device: {bench.danger_of(only) or 'it needs cuda-sim'}"
            )
        subjects = self._subjects()
        ladders = [tuple(filter(bench.allows, family)) for family in ([(only,)] if only else FAMILIES.values())]
        # One family for all tests before the next, so that what is done in the time is spread over the tests.
        jobs = [(subject, ladder) for ladder in ladders if ladder for subject in subjects]
        jobs.sort(key=lambda job: job[0].at_import)  # which are slow
        self._bar.phase("Running the tests on harder inputs", len(jobs))
        for _ in bench.pool.each(lambda job: self._climb(*job), jobs):
            self._bar.advance()
        suspicions, stressed = self._suspicions(), self._reached | self._poisoned
        if unreached := self._changed - self._reached:
            self._left_out[_UNREACHED] |= unreached
        report = StressReport(
            ", ".join(sorted(clean.observations.names)),
            bugs=[one for one, is_bug in suspicions if is_bug],
            doubts=[one for one, is_bug in suspicions if not is_bug],
            tolerances=list(tolerances_of(clean).values()),
            stressed=[test for test in clean.runs if test in stressed],
            left_out={why: sorted(tests) for why, tests in sorted(self._left_out.items())},
            notes=sorted(note for note in clean.observations.notes if not _OF_MUTANTS.search(note)),
            runs=bench.runs.total(),
        )
        withheld = defaultdict(list)
        for hardening in () if only else BY_NAME.values():
            withheld[bench.danger_of(hardening)].append(hardening.name)
        report.notes += [
            f"not tried on a GPU, since {why}: {', '.join(names)}" for why, names in withheld.items() if why
        ]
        if foreign := clean.observations.foreign:
            report.notes.append(f"these kernels cannot be hooked, and met no checker: {some(foreign, 5)}")
        if OUT_OF_TIME in self._left_out:
            report.undecided = OUT_OF_TIME
        elif not stressed:
            report.undecided = "no test could be given a harder input"
        elif stressed <= self._unjudged:
            report.undecided = "no test that met a harder input could be judged on all of them"
        return report

    def _subjects(self) -> list[Subject]:
        clean, choice = self._clean, self._choice
        launching = [test for test, run in clean.runs.items() if run.usage.launches and choice.test in (None, test)]
        chosen = varied_cases(clean, launching, choice.cases)
        for test in set(launching) - set(chosen):
            self._left_out[_OTHER_CASES].add(test)
        if refusal := self._bench.refusal:
            self._left_out[refusal].update(chosen)
            return []
        self._bar.phase("Finding the tests' random inputs", len(chosen))
        found = {}
        for test, subjects in self._bench.pool.each(self._subjects_of, chosen):
            found[test] = subjects
            self._bar.advance()
        return [subject for test in chosen for subject in found[test]]

    def _subjects_of(self, test: str) -> list[Subject]:
        """The test with its own inputs, and with those drawn at import if it uses any."""
        if (own := self._subject(test)) is None:
            return []
        both = [own, dataclasses.replace(own, at_import=True)]
        if not (wanted := self._choice.inputs):
            is_cheap = self._choice.only and not own.inputs  # to try costs no more than to ask
            subjects = both if is_cheap or self._bench.uses_imports(own) else [own]
        elif not (subjects := [one for one in both if wanted <= one.inputs.keys()][:1]):
            numbers = " and, at import, ".join(some(map(str, sorted(one.inputs)), 9) or "none" for one in both)
            raise InputError(f"{test} has no input {' with '.join(map(str, sorted(wanted)))}: it draws {numbers}")
        if not any(subject.inputs for subject in subjects):
            self._left_out[_NO_DRAWS].add(test)

        def cannot_judge(why: str) -> None:
            self._left_out[why].add(test)
            self._unjudged.add(test)

        self._examiners |= {subject: Examiner(self._bench, subject, cannot_judge) for subject in subjects}
        return subjects

    def _subject(self, test: str) -> Subject | None:
        clean, bench = self._clean, self._bench
        if bench.out_of_time:
            self._left_out[OUT_OF_TIME].add(test)
            return None
        hidden = not clean.observations.unchecked.isdisjoint(digest for digest, _ in clean.runs[test].usage.probes)
        subject = bench.subject(test, checked=hidden and clean.limits(test).work <= _CHECKED_WORK)
        run = subject.plain.run
        guarded = sorted(finding for kernel, finding in clean.observations.faults if kernel in subject.kernels)
        if fault := run.reason if run.result is Result.CRASHED else next(iter(guarded), ""):
            self._found.append(_Found(subject, Asked(), Evidence("fault", fault)))
        if subject.checked and not subject.plain.passed:
            subject = bench.subject(test)
        if hidden and not (subject.checked or fault):
            self._left_out["no checker saw it, since it is too large for Oclgrind, or that cannot run it"].add(test)
        if not subject.plain.passed:
            why = "the checker objects to it as it is" if fault else f"it cannot be run safely: {run.reason}"
            self._left_out[why].add(test)
            return None
        if found := undefined(subject.plain.warnings):
            self._found.append(_Found(subject, Asked(), found))
        return subject

    def _climb(self, subject: Subject, ladder: Sequence[Hardening]) -> None:
        ended: set[frozenset[int]] = set()
        examiner, doubted = self._examiners[subject], False
        for hardening in ladder:
            for inputs in [self._choice.inputs] if self._choice.inputs else subject.choices(hardening):
                if self._bench.out_of_time:
                    self._left_out[OUT_OF_TIME].add(subject.test)
                    return
                if inputs in ended or (hardening.outside and examiner.are_indices(inputs)):
                    continue
                asked = Asked(hardening, inputs, lenient=bool(inputs))
                seen = self._bench.run(subject, asked)
                if not fits(subject, seen):
                    ended.add(inputs)
                    continue
                if any(one.poisoned for one in seen.fed):
                    self._poisoned.add(subject.test)
                elif any(draw.changed for draw in seen.draws):
                    (self._reached if subject.is_reached(seen) else self._changed).add(subject.test)
                elif seen.passed:
                    continue
                evidence = examiner.evidence(asked, seen)
                if evidence and (evidence.is_bug or not doubted):
                    self._found.append(_Found(subject, asked, evidence))
                    doubted = True
                if evidence and evidence.is_bug:
                    return
                if seen.has(Raised) or examiner.oracle.reference_gives_up(seen):
                    ended.add(inputs)

    def _suspicions(self) -> list[tuple[Suspicion, bool]]:
        """One for each line of a test function, by the mildest input that shows it."""
        clean, groups = self._clean, defaultdict(list)

        def mildness(found: _Found) -> tuple[object, ...]:
            hardening = found.asked.hardening
            order = harshness(hardening) if hardening else ()
            return not found.evidence.is_bug, order, len(found.asked.inputs), clean.ties.position[found.subject.test]

        for found in sorted(self._found, key=mildness):
            evidence, function = found.evidence, clean.tests[found.subject.test].function
            line = evidence.key[0] if evidence.key and evidence.is_bug else evidence.kind
            groups[(function, line) if found.asked.hardening else evidence.words].append(found)
        return [(self._suspicion(first, others), first.evidence.is_bug) for first, *others in groups.values()]

    def _suspicion(self, found: _Found, others: Iterable[_Found]) -> Suspicion:
        subject, hardening, evidence = found.subject, found.asked.hardening, found.evidence
        also = {family_of(one): one.name for other in reversed(list(others)) if (one := other.asked.hardening)}
        return Suspicion(
            subject.test,
            evidence.kind,
            hardening.name if hardening else "",
            subject.describe(hardening, found.asked.inputs) if hardening else "",
            evidence.words,
            place_of(evidence.key[0]) if evidence.key else "",
            subject.kernels,
            _replay(self._tests, subject.test, found.asked),
            tuple(also[name] for name in FAMILIES if name in also and hardening and name != family_of(hardening)),
        )
