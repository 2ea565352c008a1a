"""Which kernel files each test launches. It is kept from run to run, so that `--since` can leave tests out."""

import contextlib
import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from kernelbite.gpu_impl._devices import cache
from kernelbite.mutants._baseline import Baseline
from kernelbite.mutants._changes import blob_of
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
        self._modules = {test.module for test in tests.values()}
        self._versions: dict[str, list[str]] = {}
        """What each version of a test module launched, by its path and git's name of its content."""
        with contextlib.suppress(ValueError, KeyError, TypeError):
            self._load(json.loads(cache.fetch(_SECTION, self._key) or b""))

    def _load(self, stored: dict[str, Any]) -> None:
        now = stamps(stored["stamps"])
        altered = {name for name, stamp in stored["stamps"].items() if now[name] != stamp}
        if not (altered & set(stored["inputs"])) - self._modules:
            self._versions = stored["versions"]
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
        root = self._options.project.root
        # Source that could not be traced has a label and no file, and is affected only through its tests.
        files = {
            digest: {str(program.paths.get(label, root / label).resolve()) for label in program.files}
            for digest, program in baseline.programs.items()
        }
        for test in tests:
            probes = baseline.runs[test].usage.probes if test in baseline.runs else {}
            self._launches[test] = sorted({name for digest, _ in probes for name in files[digest]})
        self._ever.update(*files.values())
        self._inputs |= {str(Path(name).resolve()) for name in inputs_of(baseline, self._folder)}
        self._versions |= {f"{module} {blob_of(Path(module))}": files for module, files in self._of_modules().items()}
        stored: dict[str, object] = {"tests": self._launches, "versions": self._versions}
        stored |= {"inputs": sorted(self._inputs), "kernels": sorted(self._ever)}
        cache.store(_SECTION, self._key, json.dumps({**stored, "stamps": stamps(self._inputs | self._ever)}).encode())

    def affected(self) -> tuple[set[Path], str]:
        """The kernel files whose mutants the changes can affect, and the reason if that is all of them."""
        changes, project = self._options.changes, self._options.project
        assert changes is not None
        changed = {str((project.root / name).resolve()): changes.blobs.get(name) for name in sorted(changes.files)}
        # Of a submodule, git names only the folder.
        folders = tuple(name + os.sep for name in changed if Path(name).is_dir())
        changed |= {name: "unknown" for name in sorted(self._inputs | self._ever) if name.startswith(folders)}
        files, now = set(changed), self._of_modules()
        for name, blob in changed.items():
            if why := self._affects_all(name, blob):
                return set(map(Path, files | self._ever)), why
            # A test that is weakened or taken out may no longer launch what it guarded.
            files.update(self._versions.get(f"{name} {blob}", ()), now.get(name, ()))
        return set(map(Path, files)), ""

    def _affects_all(self, name: str, blob: str | None) -> str:
        path, project = Path(name), self._options.project
        if name in self._modules:
            unseen = blob is not None and f"{name} {blob}" not in self._versions
            return f"{path.name} has changed, and the cache does not know what it launched before" if unseen else ""
        rules = (rule.resolve() for rule in (project.waivers, project.bugs, project.baseline))
        # Any test may depend on a module or data file that some test has read, or could have.
        if name in self._inputs or any(map(path.is_relative_to, rules)):
            return f"{path.name} has changed"
        beside_tests = any(path.is_relative_to(Path(module).parent) for module in self._modules)
        return f"{path.name} is gone" if beside_tests and not path.exists() else ""

    def launching(self, files: Collection[Path]) -> set[str]:
        """With the tests that explore, whose launches are not seen. An op's own is taken to launch what the op does."""
        names = {str(path) for path in files if self._options.scope.admits(path)}
        found = {test for test, launched in self._launches.items() if not names.isdisjoint(launched)}
        owners = {self._tests[test].owner for test in found}
        searches = (test for test in self._tests.values() if test.explores and found)
        return found | {test.id for test in searches if not test.declared or test.owner in owners}

    def _of_modules(self) -> dict[str, list[str]]:
        launched: dict[str, set[str]] = {module: set() for module in self._modules}
        for test, files in self._launches.items():
            launched[self._tests[test].module].update(files)
        return {module: sorted(files) for module, files in launched.items()}
