"""Which kernel files each test launches. It is kept from run to run, so that `--since` can leave tests out."""

import contextlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path

from kernelbite.gpu_impl._devices import cache
from kernelbite.mutants._baseline import Baseline
from kernelbite.mutants._inputs import inputs_of, stamps
from kernelbite.mutants._messages import Collected
from kernelbite.mutants._settings import Options

_SECTION = "reach"
_FORMAT = 1


class Reach:
    """All paths are resolved. What is stored of a test counts only while the files that it rests on are unchanged."""

    def __init__(self, options: Options, tests: Mapping[str, Collected], folder: Path) -> None:
        self._options, self._tests, self._folder = options, tests, folder
        series = options.series is not None
        self._key = repr((_FORMAT, Path.cwd(), options.selection, options.scope.root, options.device, series))
        self._launches: dict[str, list[str]] = {}
        self._inputs: set[str] = set()
        self._ever: set[str] = set()
        """Kernel files that were built, launched or not."""
        with contextlib.suppress(ValueError, KeyError, TypeError):
            self._load(json.loads(cache.fetch(_SECTION, self._key) or b""))

    def _load(self, stored: dict[str, dict[str, str]]) -> None:
        now = stamps(stored["stamps"])
        altered = {name for name, stamp in stored["stamps"].items() if now[name] != stamp}
        modules = {test.module for test in self._tests.values()}
        if not (altered & set(stored["inputs"])) - modules:
            self._inputs, self._ever = set(stored["inputs"]), set(stored["kernels"])
            self._launches = {
                test: list(files)
                for test, files in stored["tests"].items()
                if test in self._tests and altered.isdisjoint([self._tests[test].module, *files])
            }

    def unknown(self) -> set[str]:
        return self._tests.keys() - self._launches.keys()

    def learn(self, baseline: Baseline, tests: Collection[str]) -> None:
        """`tests` have been run. One that has no clean run was skipped, or explores, and launches nothing for us."""
        files = {
            digest: {str(path.resolve()) for path in program.paths.values()}
            for digest, program in baseline.programs.items()
        }
        for test in tests:
            probes = baseline.runs[test].usage.probes if test in baseline.runs else {}
            self._launches[test] = sorted({name for digest, _ in probes for name in files[digest]})
        self._ever.update(*files.values())
        self._inputs |= {str(Path(name).resolve()) for name in inputs_of(baseline, self._folder)}
        stored = {"tests": self._launches, "inputs": sorted(self._inputs), "kernels": sorted(self._ever)}
        cache.store(_SECTION, self._key, json.dumps({**stored, "stamps": stamps(self._inputs | self._ever)}).encode())

    def affected(self) -> tuple[set[Path], str]:
        """The kernel files whose mutants the changes can affect, and the reason if that is all of them."""
        changes, project = self._options.changes, self._options.project
        assert changes is not None
        changed = {str((project.root / name).resolve()) for name in changes.files}
        modules = {test.module for test in self._tests.values()}
        rules = [path.resolve() for path in (project.waivers, project.bugs, project.baseline)]
        # Any test may depend on a module or data file that some test has read.
        shared = [
            name
            for name in sorted(changed - modules)
            if name in self._inputs or any(map(Path(name).is_relative_to, rules))
        ]
        if shared or changes.removes_tests:
            why = f"{Path(shared[0]).name} has changed" if shared else "a test was removed or renamed"
            return set(map(Path, self._ever | changed)), why
        launched = (self._launches.get(test.id, ()) for test in self._tests.values() if test.module in changed)
        return set(map(Path, (changed - modules | changed & self._ever).union(*launched))), ""

    def launching(self, files: Collection[Path]) -> set[str]:
        names = {str(path) for path in files if self._options.scope.admits(path)}
        return {test for test, launched in self._launches.items() if not names.isdisjoint(launched)}
