"""Which kernel files each test launches. It is kept from run to run, so that `--since` can leave tests out."""

import contextlib
import json
import os
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from kernelbite.core import cache
from kernelbite.mutants.engine.clean_run import CleanRun
from kernelbite.mutants.engine.inputs import LISTED, PROBED, TREE, Inputs, stamps
from kernelbite.mutants.engine.installed import is_installed, real_path
from kernelbite.mutants.engine.messages import Collected
from kernelbite.mutants.project._at_import import at_import
from kernelbite.mutants.project._places import KERNELBITE
from kernelbite.mutants.project.changes import Changes, blob_of
from kernelbite.mutants.project.options import Tests

_SECTION = "reach"
_FORMAT = 5


class Affected(NamedTuple):
    files: set[Path]
    """Those whose mutants the changes can affect."""
    untouched: set[str]
    """The tests of which neither the module nor a kernel file has changed."""
    why_all: str = ""


class LaunchRecord:
    """All paths are resolved. What is stored of a test counts only while the files that it rests on are unchanged."""

    def __init__(
        self, tests: Tests, collected: Mapping[str, Collected], folder: Path, began: int, *, all_operators: bool
    ) -> None:
        self._tests, self._collected, self._folder, self._began = tests, collected, folder, began
        series = tests.series is not None
        self._key = repr((_FORMAT, tests.key, tests.device, series, tests.project.operators))
        self._launches: dict[str, list[str]] = {}
        self._unsure: set[str] = set()
        """The tests that are red, or read a kernel file that they do not launch."""
        self._inputs: set[str] = set()
        self._written: set[str] = set()
        self.built: set[str] = set()
        """Kernel files, launched or not."""
        self._all_operators = all_operators
        self._mutated: set[str] = set()
        """Those of them that may hold a mutant."""
        self.generation = uuid.uuid4().hex
        """It is new whenever what is known of all tests is lost."""
        self._stamps: dict[str, str] = {}
        self._unseen = ""
        self._tied = False
        """A test leaves something for those of other modules."""
        modules = {test.module for test in collected.values() if test.module}
        self._at_import = {module: at_import(Path(module)) for module in modules}
        self._modules = {module for module in modules if not self._at_import[module].acts}
        """Those that matter only to their own tests."""
        self._altered: set[str] = set()
        self._versions: dict[str, list[str]] = {}
        """What each version of a test module launched, by its path and git's name of its content."""
        self._imports: dict[str, list[str]] = {}
        """What each such version imported."""
        with contextlib.suppress(ValueError, KeyError, TypeError, IndexError):
            self._load(json.loads(cache.fetch(_SECTION, self._key) or b""))

    def _load(self, stored: dict[str, Any]) -> None:
        now = stamps(stored["stamps"])
        altered = {name for name, stamp in stored["stamps"].items() if now[name] != stamp}
        self._altered = altered
        if not (altered & set(stored["inputs"])) - self._modules.intersection(stored["modules"]):
            self._versions, self._written = stored["versions"], set(stored["written"])
            self._imports = stored["imports"]
            self._inputs, self.built = set(stored["inputs"]), set(stored["kernels"])
            self._mutated, self.generation = set(stored["mutated"]), stored["generation"]
            self._launches = {
                test: list(files)
                for test, files in stored["tests"].items()
                if test in self._collected and altered.isdisjoint([self._collected[test].module, *files])
            }

    def unknown(self, collected: CleanRun) -> set[str]:
        """The tests that must be run to learn what they launch. `collected` has only the imports' doing."""
        read = set(map(_resolved, self._inputs_of(collected).names))
        self._modules -= collected.observations.helpers
        # A new conftest.py is no stored input, and can change any test.
        new = read - self._inputs - self._modules - self._written
        if self._altered & collected.observations.helpers or not all(map(is_installed, new)):
            self._launches, self.generation = {}, uuid.uuid4().hex
        return self._collected.keys() - self._launches.keys()

    def learn(self, clean: CleanRun, tests: Collection[str]) -> None:
        """`tests` have been run. One with no clean run is red, skipped or explores, and launches nothing for us."""
        # Source that could not be traced has a label and no file, and is affected only through its tests.
        files = {digest: set(map(str, clean.files_of(digest))) for digest in clean.programs}
        for test in tests:
            probes = clean.runs[test].usage.probes if test in clean.runs else {}
            self._launches[test] = sorted({name for digest, _ in probes for name in files[digest]})
        inputs = self._inputs_of(clean)
        self.built |= inputs.kernels
        self._unsure = {test for test in tests if test not in clean.tests and not self._collected[test].explores}
        for test in clean.runs.keys() & tests:
            if self.built.intersection(map(_resolved, clean.runs[test].read)).difference(self._launches[test]):
                self._unsure.add(test)
        mutated = _files_with_sites(clean) if self._all_operators else set(inputs.kernels)
        self._mutated = mutated | (set() if clean.whole else self._mutated)
        self._modules -= clean.observations.helpers
        self._inputs |= set(map(_resolved, inputs.names))
        self._written |= set(map(_resolved, clean.written))
        self._unseen, self._tied = inputs.unseen, clean.ties.all
        for module, launched in self._of_modules().items():
            version = f"{module} {blob_of(Path(module))}"
            self._versions[version], self._imports[version] = launched, sorted(self._at_import[module].imports)
        stored: dict[str, object] = {"tests": self._free(clean), "versions": self._versions}
        stored |= {"inputs": sorted(self._inputs), "kernels": sorted(self.built), "mutated": sorted(self._mutated)}
        now = stamps(self._inputs | self.built)
        stored |= {"written": sorted(self._written), "stamps": now, "generation": self.generation}
        stored |= {"modules": sorted(self._modules), "imports": self._imports}
        is_sure = not (inputs.unseen or inputs.touched_since(self._began, but=clean.written))
        self._stamps = now if is_sure else {}
        cache.store(_SECTION, self._key, json.dumps(stored if is_sure else {}).encode())

    def doubt_if_touched(self, clean: CleanRun) -> None:
        """Tests that ran after `learn` may have met another version of a file than the one that it stamped."""
        if self._inputs_of(clean).touched_since(self._began, but=clean.written):
            self._stamps = {}

    def evidence(self, clean: CleanRun) -> dict[str, str]:
        """For each test, the state of its module and its kernel files, which alone can change within a generation."""
        files = {test: self._files_of(test) for test in self._free(clean)}
        known = {test: names for test, names in files.items() if names and all(name in self._stamps for name in names)}
        return {test: " ".join(map(self._stamps.__getitem__, names)) for test, names in known.items()}

    def _free(self, clean: CleanRun) -> dict[str, list[str]]:
        """Nothing is stored of a tied test, since what it launches can hang on any other."""
        unsure = self._unsure | set(filter(clean.ties.binds, clean.tests))
        return {test: names for test, names in self._launches.items() if test not in unsure}

    def _files_of(self, test: str) -> list[str]:
        return [name for name in (self._collected[test].module, *self._launches[test]) if name]

    def affected(self, changes: Changes, with_bugs: Collection[Path]) -> Affected:
        """`with_bugs` are the files that hold a catalogued bug."""
        project = self._tests.project
        changed = {str((project.root / name).resolve()): changes.blobs.get(name) for name in sorted(changes.files)}
        untracked = self._changed_outside_git(changes)
        if data := [name for name in untracked if name in self._inputs]:
            why = f"{Path(data[0]).name}, which git does not track, was written"
            return Affected(set(map(Path, self.built)), set(), why)
        changed |= dict.fromkeys(untracked, "unknown")
        # Of a submodule, git names only the folder.
        folders = tuple(name + os.sep for name in changed if Path(name).is_dir())
        changed |= {name: "unknown" for name in sorted(self._inputs | self.built) if name.startswith(folders)}
        reasons = (self._affects_all(name, blob, changed) for name, blob in changed.items())
        if why := next(filter(None, reasons), self._unseen):
            return Affected(set(map(Path, {*changed, *self.built})), set(), why)
        files, now = set(changed), self._of_modules()
        for name, blob in changed.items():
            # A test that is weakened or taken out may no longer launch what it guarded.
            files.update(self._versions.get(f"{name} {blob}", ()), now.get(name, ()))
        # A header can switch on code in the file that includes it, and one kernel can hide another's error.
        together = [set(launched) for launched in self._launches.values()]
        files.update(*(launched for launched in together if not launched.isdisjoint(changed)))
        # A header of types and macros is launched by every test, and has nothing to try.
        files &= {*changed, *self._mutated, *map(str, with_bugs)}
        untouched = {test for test in self._launches if changed.keys().isdisjoint(self._files_of(test))}
        return Affected(set(map(Path, files)), untouched)

    def _changed_outside_git(self, changes: Changes) -> list[str]:
        """Of a file that git does not track, only its age can say that it is as it was then."""
        paths = (Path(name) for name in sorted((self._inputs | self.built) - self._written) if name.startswith(os.sep))
        theirs = (path for path in paths if not (is_installed(path) or path.is_relative_to(KERNELBITE)))
        untracked = (path for path in theirs if path.is_file() and not changes.tracks(path))
        series = self._tests.series and self._tests.series.resolve()
        return [str(path) for path in untracked if path != series and self._written_at(path) > changes.time + 1]

    def _written_at(self, path: Path) -> float:
        """A copy can keep its time of modification. Outside the project, whole file systems are copied so."""
        status = path.stat()
        inside = path.is_relative_to(self._tests.project.root.resolve())
        return max(status.st_mtime, status.st_ctime) if inside or str(path) in self._altered else status.st_mtime

    def _affects_all(self, name: str, blob: str | None, changed: Collection[str]) -> str:
        path, project = Path(name), self._tests.project
        if name in self._modules:
            if self._tied:
                return f"{path.name} has changed, and tests leave things for those of other modules"
            if blob is not None and f"{name} {blob}" not in self._versions:
                return f"{path.name} has changed, and the cache does not know what it launched before"
            anyway = (found.imports for module, found in self._at_import.items() if module not in changed)
            other = self._at_import[name].imports.symmetric_difference(self._imports.get(f"{name} {blob}", ()))
            other = other.difference(*anyway)
            return f"{path.name} has changed in whether it imports {min(other)}" if other else ""
        if not path.exists():
            return f"{path.name} is gone"
        if name in self.built and name not in self._inputs:
            return f"{path.name} has changed, and tests leave things for each other" if self._tied else ""
        # Any test may depend on a module or data file that some test has read, or could have.
        rules = (rule.resolve() for rule in (project.waivers, project.bugs, project.baseline, project.settings) if rule)
        if {name, PROBED + name} & self._inputs or any(map(path.is_relative_to, rules)):
            return f"{path.name} has changed"
        if blob is None and (path.suffix == ".py" or any(f"{LISTED}{above}" in self._inputs for above in path.parents)):
            return f"{path.name} is new"
        blind = any(entry.startswith(TREE) for entry in self._inputs)
        return f"{path.name} has changed, and a compiled library could have read it" if blind else ""

    def launching(self, files: Collection[Path], but: Collection[str] = ()) -> set[str]:
        names = {str(path) for path in files if self._tests.scope.admits(path)}
        found = {test for test, launched in self._launches.items() if not names.isdisjoint(launched)}
        return self.with_searches(found.difference(but))

    def with_searches(self, found: set[str]) -> set[str]:
        """The launches of a test that explores are not seen. An op's own is taken to launch what the op does."""
        owners = {self._collected[test].owner for test in found}
        searches = (test for test in self._collected.values() if test.explores and found)
        return found | {test.id for test in searches if not test.declared or test.owner in owners}

    def _inputs_of(self, clean: CleanRun) -> Inputs:
        return Inputs.of(clean, self._tests.project.root, self._folder)

    def _of_modules(self) -> dict[str, list[str]]:
        launched: dict[str, set[str]] = {module: set() for module in self._modules}
        for test, files in self._launches.items():
            launched.get(self._collected[test].module, set()).update(files)
        return {module: sorted(files) for module, files in launched.items()}


def _files_with_sites(clean: CleanRun) -> set[str]:
    names = ((one, {site.mutant.place.file for site in one.sites.values()}) for one in clean.programs.values())
    return {str(program.paths[name].resolve()) for program, some in names for name in some & program.paths.keys()}


def _resolved(name: str) -> str:
    sign, slash, rest = name.partition(os.sep)
    return sign + real_path(slash + rest) if slash and len(sign) <= 1 else name
