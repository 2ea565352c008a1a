"""Kernels in a test's child processes. A Python child is hooked as it starts, and talks to its worker through files."""

import atexit
import contextlib
import fcntl
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelbite.core.files import write_whole
from kernelbite.core.startup import starting_with
from kernelbite.devices import driver_threads
from kernelbite.mutants.engine.messages import STOPPED, Limits, Observations, Planting, Seen, Setup, Usage
from kernelbite.mutants.engine.originals import TEMPORARY
from kernelbite.mutants.model.patch import patch_imports
from kernelbite.mutants.runners._outside import Started

if TYPE_CHECKING:
    from kernelbite.mutants.runners.watch import Watch

SEEDED = "KERNELBITE_SEED_FOR"
"""The test whose random numbers a child is to get. Its own children do not, or all would draw the same."""
_HOME = "KERNELBITE_WORKER"
_ANY_FILE = f"{TEMPORARY}that a command may write unseen"


@dataclass(frozen=True)
class Orders:
    """What to do with launches during one run of one test."""

    observed: bool = False
    twice: bool = True
    planting: tuple[Planting, Limits] | None = None
    """None in the clean run."""
    serial: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass
class _Report:
    serial: str
    pid: int
    usage: Usage
    seen: Seen
    observations: Observations | None
    wrote: set[str]
    started: Started
    words: list[str]
    """Python's own command line."""
    ended: bool
    compiled: bool
    """It is no Python script, but a program in which the stand-in libcudart has started Python."""

    def is_of(self, words: list[str]) -> bool:
        """It is the whole of that command, from its start to its end, and not what a wrapper has turned into."""
        if self.compiled:  # nothing sees what its own code reads and writes
            return False
        program, *rest = self.words[-len(words) :]
        return self.ended and (Path(program).name, rest) == (Path(words[0]).name, words[1:])


class Children:
    """The worker's end."""

    def __init__(self, watch: "Watch", home: Path) -> None:
        self._watch, self._home = watch, home
        self._orders: Orders | None = None
        self._taken: dict[str, _Report] = {}
        watch.take_children = self._take
        (home / "reports").mkdir()
        (home / "setup").write_bytes(pickle.dumps(watch.setup))
        os.environ.update(starting_with(__name__, "start", home / "startup"), **{_HOME: str(home)})
        os.register_at_fork(after_in_child=self._forked)

    def order(self, orders: Orders) -> None:
        self._orders = orders
        with _orders_file(self._home, fcntl.LOCK_EX) as descriptor:
            os.write(descriptor, pickle.dumps(orders))

    def gather(self, test: str) -> set[str]:
        """At the end of a test. Returns the files that its children changed."""
        self._take()
        reports, self._taken, self._orders = list(self._taken.values()), {}, None
        found, started = self._watch.observer.observations, self._watch.outside.children()
        wrote = {name for report in reports for name in report.wrote}
        all_started = [started, *(report.started for report in reports)]
        count = sum(one.count for one in all_started)
        known = {report.pid for report in reports if report.is_of(started.commands.get(report.pid, [""]))}
        if strange := started.commands.keys() - known:
            # So no two commands run at once, and each meets what those before it have written.
            wrote.update([_ANY_FILE] * started.may_write)
            found.reads.probed.add(_ANY_FILE)
        unhooked = strange or count > len(reports) - len(known) or any(one.others for one in all_started)
        if unhooked and not any(report.compiled for report in reports):
            found.foreign.add(f"any in a child process of {test} that is not Python's, or lacks its environment")
        if strange or count:
            found.reads.unseen.add("a child process")
        return wrote

    def _take(self) -> None:
        """Add what the children have seen so far to what this process has."""
        watch, found = self._watch, self._watch.observer.observations
        for path in [path for path in (self._home / "reports").iterdir() if not path.name.startswith(".")]:
            report: _Report = _read(path)
            path.unlink()
            (self._home / STOPPED).unlink(missing_ok=True)
            if self._orders is not None and report.serial == self._orders.serial:
                self._taken[path.name] = report
                watch.observer.usage.add(report.usage)
                watch.planter.seen.add(report.seen)
                if report.observations is not None:
                    report.observations.at_import = found.at_import
                    found.add(report.observations)

    def _forked(self) -> None:
        if self._orders is not None:  # the test's doing, and not the worker's own
            self._orders = None
            _Child(self._watch, self._home).report()


class _Child:
    """Stands between the hooks and the interceptor that the orders call for. It may outlive a test."""

    def __init__(self, watch: "Watch", home: Path) -> None:
        self._watch, self._home = watch, home
        self._orders, self._name = Orders(), uuid.uuid4().hex
        self._wrote: set[str] = set()
        self._started = Started()
        self._scripts = [str(Path(word).absolute()) for word in sys.orig_argv[1:] if os.path.isfile(word)][:1]  # noqa: PTH113
        watch.outside.children()
        watch.hooks.interceptor = self
        self._interceptor()

    def built(self, *args: Any) -> None:
        self._relay(self._interceptor().built, args)

    def launch(self, *args: Any) -> None:
        __tracebackhide__ = True
        self._relay(self._interceptor().launch, args)

    def missed(self, *args: Any) -> None:
        self._relay(self._interceptor().missed, args)

    def passes(self, key: str) -> bool:
        return bool(self._interceptor().passes(key))

    def report(self, *, ended: bool = False) -> None:
        """After each launch too, since a process may end with no word."""
        watch, clean = self._watch, self._orders.planting is None
        self._wrote |= watch.outside.written()
        started = watch.outside.children()
        self._started = Started(self._started.count + started.count, self._started.others or started.others)
        observations = watch.observations() if clean else None
        if observations and watch.observer.obstacle:
            observations.foreign.add(f"in a child process, {watch.observer.obstacle}")
        usage, seen = watch.observer.usage, watch.planter.seen
        if observations:  # Python reads its script with no event for the audit
            observations.reads.files.update(self._scripts)
        serial, words = self._orders.serial, sys.orig_argv
        whole = words, ended, not words
        report = _Report(serial, os.getpid(), usage, seen, observations, self._wrote, self._started, *whole)
        with contextlib.suppress(OSError):  # the worker is gone
            if seen.stopped:
                write_whole(self._home / STOPPED, pickle.dumps(seen.stopped))
            write_whole(self._home / "reports" / self._name, pickle.dumps(report))

    def _relay(self, call: Callable[..., None], args: tuple[Any, ...]) -> None:
        __tracebackhide__ = True
        try:
            call(*args)
        finally:
            self.report()

    def _interceptor(self) -> Any:
        watch, orders = self._watch, _read_orders(self._home)
        if orders.serial != self._orders.serial:
            self._orders, self._wrote, self._started = orders, set(), Started()
            watch.outside.watching = orders.planting is None
            watch.observe(observed=orders.observed, twice=orders.twice)
            if orders.planting is not None:
                watch.plant(*orders.planting)
        return watch.observer if orders.planting is None else watch.planter


def start() -> None:
    """Called first of all in a child that is Python."""
    home = Path(os.environ.get(_HOME, ""))
    if not (home.name and (home / "orders").exists()):
        return
    setup: Setup = _read(home / "setup")
    os.environ.pop(driver_threads.VARIABLE, None)  # only a worker is forked
    planting, _ = _read_orders(home).planting or (None, None)
    if planting is not None and (patch := planting.host_patch):
        patch_imports(patch)
    # Imported only now, so that a patch to our own code takes hold.
    from kernelbite.conformance.plugin.scripts import show_device
    from kernelbite.mutants.runners import _seeds
    from kernelbite.mutants.runners.watch import Watch

    show_device()
    watch, test = Watch(setup, home), os.environ.pop(SEEDED, None)
    watch.install(seeded=test is not None)
    watch.outside.begin_journal()
    if test is not None:
        _seeds.seed(test)
    child = _Child(watch, home)
    child.report()
    atexit.register(lambda: watch.hooks.interceptor.report(ended=True))  # type: ignore[attr-defined]
    os.register_at_fork(after_in_child=lambda: _Child(watch, home).report())


@contextlib.contextmanager
def _orders_file(home: Path, lock: int) -> Iterator[int]:
    """It is written in place before each test, since replacing a file can take longer than the test does."""
    descriptor = os.open(f"{home}/orders", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, lock)
        yield descriptor
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # a fork may hold the file open
        os.close(descriptor)


def _read_orders(home: Path) -> Orders:
    with _orders_file(home, fcntl.LOCK_SH) as descriptor:
        orders: Orders = pickle.loads(os.read(descriptor, os.fstat(descriptor).st_size))
        return orders


def _read(path: Path) -> Any:
    return pickle.loads(path.read_bytes())
