"""Searching for inputs that catch the mutants which the tests miss."""

import dataclasses
import hashlib
from collections import defaultdict
from pathlib import Path

from kernelbite.conformance.declare.hunting import HuntTarget
from kernelbite.conformance.declare.saved import FOLDER
from kernelbite.core.errors import InputError
from kernelbite.core.files import write_whole
from kernelbite.core.words import count
from kernelbite.mutants.engine.clean_run import CleanRun, Target
from kernelbite.mutants.engine.installed import is_installed
from kernelbite.mutants.engine.messages import Collected, Limits, Trial
from kernelbite.mutants.engine.pool import Pool
from kernelbite.mutants.model.report import Report
from kernelbite.mutants.model.verdict import MISSED
from kernelbite.mutants.reports.progress import Progress
from kernelbite.mutants.stress.hunt import hunt_by_hardening

_SPARE_SECONDS = 60.0
_LEAST_ITERATIONS = 200_000
"""Drawn cases may be larger than any that the clean run measured."""


def hunt(seconds: float, report: Report, clean: CleanRun, pool: Pool, folder: Path, bar: Progress) -> list[Path]:
    """Save a case beside the tests for each mutant of a declared op that can be caught. Returns the new files."""
    hunter = _Hunter(seconds, clean, pool, folder / "hunt")
    targets = clean.targets()
    missed = [outcome.mutant.id for outcome in report.outcomes if outcome.verdict in MISSED]
    hunted = [targets[id] for id in missed if id in targets and hunter.searches(targets[id])]
    if others := [targets[id] for id in missed if id in targets and not hunter.searches(targets[id])]:
        hunt_by_hardening(others, seconds, report, clean, pool, bar)
    if bugs := len(missed) - len(hunted) - len(others):
        report.notes.append(f"{count(bugs, 'catalogued bug')} not hunted: only the mutants of operators are")
    if hunted:
        bar.phase("Hunting the missed mutants", len(hunted))
    saved: set[Path] = set()
    for _, path in pool.each(hunter.chase, hunted):
        saved |= {path} if path else set()
        bar.advance()
    if hunted and not saved:
        report.notes.append(f"the hunt found no new case for {count(len(hunted), 'mutant')}, in {seconds:g} s each")
    return sorted(saved)


class _Hunter:
    def __init__(self, seconds: float, clean: CleanRun, pool: Pool, folder: Path) -> None:
        self._seconds, self._clean, self._pool, self._folder = seconds, clean, pool, folder
        self._tests: dict[str, list[str]] = defaultdict(list)
        """By their class, which is an op's."""
        self._launched: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for test, run in clean.runs.items():
            owner = clean.tests[test].owner
            self._tests[owner].append(test)
            self._launched[owner].update(run.usage.probes)

    def searches(self, target: Target) -> list[Collected]:
        """Those of the ops that launch its kernel, the simplest op first."""
        wanted = {(digest, kernel) for digest in target.programs for kernel in target.kernels}
        found = [
            search
            for search in self._clean.searches.values()
            if search.declared and wanted & self._launched.get(search.owner, set())
        ]
        return sorted(found, key=lambda search: len(self._launched[search.owner]))

    def chase(self, target: Target) -> Path | None:
        # On a CPU, a race or a stray read shows only under the checker.
        ways = [False, True] if target.needs_checker else [False]
        plans = [(search, checked) for checked in ways for search in self.searches(target)]
        for number, (search, checked) in enumerate(plans):
            hunt_target = HuntTarget(f"{target.mutant.id}-{number}", self._seconds / len(plans), self._folder)
            tests = (self._limits(search),)
            planting = dataclasses.replace(self._clean.planting(None), mutant=target.mutant.id, checked=checked)
            trial = Trial(planting, tests, fresh=target.fresh, hunt=hunt_target)
            test_runs, _ = self._pool.attempt(trial, pristine=False)
            if test_runs and test_runs[-1].detects:
                if not (left := list(self._folder.glob(f"*/{hunt_target.mutant}.json"))):
                    raise InputError(f"{search.id} cannot hunt: {test_runs[-1].reason}")
                return self._save(left[0], search)
        return None

    def _limits(self, search: Collected) -> Limits:
        usual = [self._clean.limits(test) for test in self._tests[search.owner]]
        iterations = max(_LEAST_ITERATIONS, *(limits.iterations for limits in usual))
        return Limits(search.id, self._seconds + _SPARE_SECONDS, iterations, min(limits.work for limits in usual))

    def _save(self, found: Path, search: Collected) -> Path | None:
        content = found.read_bytes()
        place = Path(FOLDER, found.parent.name, f"{hashlib.sha256(content).hexdigest()[:10]}.json")
        path = Path(search.module).parent / place
        if is_installed(path):
            raise InputError(f"the hunt saves cases beside the tests, and {search.module} is in an installed package")
        if path.exists():
            return None
        for copy in (self._folder / place, path):
            try:
                copy.parent.mkdir(parents=True, exist_ok=True)
                write_whole(copy, content)
            except OSError as error:
                raise InputError(f"cannot save a case to {copy}: {error.strerror}") from None
        return path
