"""What a test leaves behind in its process, where a later test or a later mutant could meet it."""

import contextlib
import decimal
import fnmatch
import functools
import gc
import os
import re
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pytest

from kernelbite.mutants.hosts.registry import tidy_hosts
from kernelbite.mutants.runners import _seeds
from kernelbite.mutants.runners._fingerprints import Fingerprints, variables_of
from kernelbite.mutants.runners._ownership import Ownership
from kernelbite.mutants.runners.pytest._items import working_folder

_OUR_VARIABLES = ("PYTEST_", "POCL_", "OCL_", "OCLGRIND_", "CUPY_SEED", "TORCHINDUCTOR_CACHE_DIR", "KERNELBITE_")
_FIXTURE = "the fixture"


class _Key(NamedTuple):
    name: str
    far: bool
    """Tests of other modules can meet it."""
    memo: int = 0
    """For a cached result, its id."""


_Look = dict[_Key, int | None]


class Leftovers:
    def __init__(self, ownership: Ownership, harmless: tuple[str, ...]) -> None:
        self._ownership, self._harmless = ownership, harmless
        self._items: list[pytest.Item] = []
        self._test_files: set[str] = set()
        self._fixtures: dict[Any, object] = {}
        self._modules: dict[str, ModuleType] = {}
        self._attributes: dict[str, set[str]] = {}
        self._item: Any = None
        self._before: _Look = {}
        self._shared: _Look = {}
        """Of the last look, all but the test's parameters."""
        self._changed: set[_Key] = set()
        self._filled: set[_Key] = set()
        self._to_undo: dict[_Key, tuple[str, int | None]] = {}
        """What a fixture has changed beyond its own tests: for which test, and how it was before."""

    def collected(self, items: list[pytest.Item]) -> set[str]:
        """Returns the test modules that others import from, and that are therefore helpers too."""
        files = {item.path for item in items if hasattr(item, "function")}
        self._items = items
        self._ownership.adopt(item.path for item in items)
        imported = {name for module in self._ownership.modules().values() for name in _imported_by(module)}
        helpers = {_real(str(file)) for file in files if file.stem in imported}
        self._test_files = {_real(str(file)) for file in files} - helpers
        return helpers

    def begin(self, item: pytest.Item, *, follows: bool) -> None:
        """With `follows`, nothing has been run or torn down since `end`, whose look then serves again."""
        modules = self._ownership.modules()
        follows = follows and item.parent is self._item.parent and modules == self._modules
        self._item, self._modules = item, modules
        self._before, self._changed, self._filled = self._look(only_parameters=follows), set(), set()

    @contextlib.contextmanager
    def setting_up(self, fixture: Any, node: Any) -> Iterator[Callable[[object], object]]:
        """Around a fixture that outlives the test, whose value goes through what this yields.

        pytest sets it up for whichever test needs it. So what it changes matters only to the tests that do not.
        """

        def keep(value: object) -> object:
            self._fixtures[fixture] = value
            fixture.addfinalizer(functools.partial(self._fixtures.pop, fixture, None))
            return value

        self._changed |= self._changes()
        before = self._before
        yield keep
        own_class = getattr(self._item, "cls", None)
        classes = {base.__name__ for base in getattr(own_class, "__mro__", ())} if fixture.scope == "class" else set()
        changed = [key for key in self._changes() if key in before or not key.name.startswith(_FIXTURE)]
        changed = [key for key in changed if key.name.rpartition(".")[2] not in classes]
        under = (item for item in self._items if node in item.listchain())
        if changed and not all(fixture.argname in getattr(item, "fixturenames", ()) for item in under):
            self._changed.update(changed)
        elif fixture.scope != "session":
            beyond = (key for key in changed if key.far or fixture.scope == "class")
            self._to_undo = {key: (self._item.nodeid, before.get(key)) for key in beyond} | self._to_undo

    def end(self, written: Mapping[str, "weakref.WeakSet[Any]"]) -> tuple[dict[str, bool], dict[str, bool]]:
        """What the test has left, and apart from that the functions that have cached new results.

        `written` has the allocations that kernels could write to, by the argument's name.
        """
        changed = self._changed | self._changes()
        for generation in (1, 2):
            if any(written.values()):
                gc.collect(generation)
                tidy_hosts()
        changed |= {_Key(name, True) for name, allocations in written.items() if allocations}
        return self._named(changed), {key.name: key.far for key in self._filled}

    def after_teardown(self) -> dict[str, dict[str, bool]]:
        """What fixtures have not undone, by the test that they were set up for."""
        to_undo, self._to_undo = self._to_undo, {}
        now = self._look() if to_undo else {}
        left: dict[str, dict[str, bool]] = defaultdict(dict)
        for key, (test, was) in to_undo.items():
            left[test] |= self._named([key] if now.get(key) != was else [])
        return left

    def _changes(self) -> set[_Key]:
        """Since the last look."""
        before, after = self._before, self._look()
        self._before = after
        filled = {key for key in after.keys() - before.keys() if key.memo}
        self._filled |= filled
        # pytest may have torn a fixture down, and a full cache drops its oldest result.
        lost = {key for key in before.keys() - after.keys() if key.memo or key.name.startswith(_FIXTURE)}
        return {key for key in {*before, *after} - lost - filled if before.get(key) != after.get(key)}

    def _named(self, keys: Iterable[_Key]) -> dict[str, bool]:
        left = (key for key in sorted(keys) if not any(fnmatch.fnmatchcase(key.name, one) for one in self._harmless))
        return {key.name: key.far for key in left}

    def _look(self, *, only_parameters: bool = False) -> _Look:
        if not only_parameters:
            self._shared = self._prints(self._holders())
        parameters = getattr(getattr(self._item, "callspec", None), "params", {}).items()
        return self._shared | self._prints((_Key(f"the parameter {name}", False), one) for name, one in parameters)

    def _prints(self, holders: Iterable[tuple[_Key, object]]) -> _Look:
        prints, found = Fingerprints(self._ownership.owns), {}
        for key, value in holders:
            found[key] = prints.of(value)
            while prints.memos:
                memo, number = prints.memos.popitem()
                found[key._replace(memo=memo)] = number
        return found

    def _holders(self) -> Iterator[tuple[_Key, object]]:
        """Those that tests of any module can meet come first, so that a cache which they share counts for them."""
        yield _Key("the working folder", True), working_folder()
        for name, text in os.environ.items():
            yield _Key(f"${name}", True), None if name.startswith(_OUR_VARIABLES) else text
        yield from ((_Key(name, True), state) for name, state in _seeds.chosen_states().items())
        yield from ((_Key(name, True), setting) for name, setting in _settings())
        # These are where tests are wont to hang things for each other.
        for name, holder in (("pytest", pytest), ("config", self._item.config), ("session", self._item.session)):
            known = self._attributes.setdefault(name, set(vars(holder)))
            yield from ((_Key(f"{name}.{new}", True), vars(holder)[new]) for new in vars(holder).keys() - known)
        files = {name: _real(str(module.__file__)) for name, module in self._modules.items()}
        for far in (True, False):
            for name, file in files.items():
                if (file not in self._test_files) == far and (far or file == _real(str(self._item.path))):
                    variables = variables_of(self._modules[name]).items()
                    yield from ((_Key(f"{name}.{variable}", far), value) for variable, value in variables)
            for fixture, value in list(self._fixtures.items()):
                if (fixture.scope in ("package", "session")) == far:
                    yield _Key(f"{_FIXTURE} {fixture.argname}", far), value


def _settings() -> Iterator[tuple[str, object]]:
    """Those of libraries that decide how a test computes, or what it minds."""
    yield "numpy.seterr", np.geterr()
    yield "decimal's precision", decimal.getcontext().prec
    yield "mpmath's precision", getattr(getattr(sys.modules.get("mpmath"), "mp", None), "prec", 53)
    torch = sys.modules.get("torch")
    yield "torch's default dtype", str(getattr(torch, "get_default_dtype", lambda: "torch.float32")())


@functools.cache
def _real(file: str) -> str:
    return os.path.realpath(file)


def _imported_by(module: ModuleType) -> list[str]:
    """An extension's file is no text, and may take hundreds of megabytes."""
    path = Path(str(module.__file__))
    try:
        text = path.read_text(errors="replace") if path.suffix == ".py" else ""
    except OSError:
        return []
    return [
        word for line in re.findall(r"^[ \t]*(?:from|import) .*", text, re.MULTILINE) for word in re.split(r"\W", line)
    ]
