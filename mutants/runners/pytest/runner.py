"""pytest as a runner: the tests are collected once, and the engine's requests take the place of its run loop."""

import functools
import os
from collections.abc import Callable, Generator
from pathlib import Path

import pytest

from kernelbite.conformance.plugin.session import DeviceSession, obstacle_in
from kernelbite.core.errors import InputError, KernelbiteError
from kernelbite.core.imports import when_imported
from kernelbite.mutants.engine.messages import Collected, Mark, Usage
from kernelbite.mutants.runners.pytest._items import Items
from kernelbite.mutants.runners.pytest._leftovers import Leftovers
from kernelbite.mutants.runners.runner import NoTests, Ran, Runner
from kernelbite.mutants.runners.watch import Watch


class PytestRunner(Runner):
    """Its arguments are pytest's. Launches in a fixture that outlives a test count for every test that uses it."""

    def __init__(self, arguments: tuple[str, ...], watch: Watch, *, in_order: bool) -> None:
        super().__init__(arguments, watch, in_order=in_order)
        self._items = Items(watch.witness.failed, in_order=in_order)
        self._leftovers = Leftovers(watch.ownership, watch.setup.harmless)
        self._fixtures: dict[str, Usage] = {}
        self._observing = False
        self._last_observed = ""
        self._follows = False
        """The last thing done was an observed run."""
        self._errors: list[str] = []
        self._misspelt = ""
        self._refusal: KernelbiteError | None = None

    def load(self, serve: Callable[[], None]) -> None:
        self._serve = serve
        os.environ["HYPOTHESIS_STORAGE_DIRECTORY"] = str(self.watch.home / "hypothesis")
        when_imported("hypothesis", _make_hypothesis_repeat)
        ours = ("-o", f"cache_dir={self.watch.setup.folder / 'pytest'}", "--color=no")
        status = pytest.main([*ours, *self.arguments], plugins=[DeviceSession(), self._items, self])
        if self._refusal is not None:
            raise self._refusal
        if self._errors:
            message = "\n".join(["the baseline is red: the tests could not be collected", *self._errors])
            raise NoTests(message, misspelt=self._misspelt)
        if status == pytest.ExitCode.USAGE_ERROR:
            raise InputError(f"pytest refused to run\n{self.watch.log()}")
        raise NoTests(f"pytest stopped\n{self.watch.log()}")

    def tests(self) -> list[Collected]:
        return [_describe(item) for item in self._items.by_id.values()]

    def run(self, test: str, *, observed: bool = False, brief: bool = False) -> Ran:
        observer = self.watch.observer
        self._items.leave_others(test)
        follows, self._follows = self._follows, observed
        if not observed:
            return self._items.run(test, brief=brief)
        observer.written.clear()
        self._leftovers.begin(self._items.by_id[test], follows=follows)
        self._observing, self._last_observed = True, test
        ran = self._items.run(test, brief=brief)
        self._observing = False
        ran.leaves, ran.filled = self._leftovers.end(observer.written)
        launches = observer.usage.launches
        for name in self._items.fixture_names:
            observer.usage.add(self._fixtures.get(name, Usage()))
        observer.usage.borrowed = observer.usage.launches - launches
        return ran

    def reset(self) -> dict[str, dict[str, bool]]:
        went_well, last, self._last_observed = self._items.reset(), self._last_observed, ""
        self._follows = False
        left = self._leftovers.after_teardown()
        if last and not went_well:  # only a run in pytest's own order shows whether that is the project's fault
            left.setdefault(last, {})["a fixture that fails as it is torn down"] = True
        return left

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        observer = self.watch.observer
        if fixturedef.scope == "function" or not self._observing:
            return (yield)
        self.watch.take_children()
        outer, observer.usage = observer.usage, Usage()
        try:
            with self._leftovers.setting_up(fixturedef, request.node) as keep:
                return keep((yield))
        finally:
            self.watch.take_children()
            usage, observer.usage = observer.usage, outer
            if usage.launches:
                observer.observations.fixtures_launch = True
                self._fixtures.setdefault(fixturedef.argname, Usage()).add(usage)
                outer.launches += usage.launches
            observer.written.clear()
            self.watch.outside.forget_temporary()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        """A project's own options may ask for xdist's workers, coverage or a debugger."""
        vars(config.option).update(numprocesses=0, dist="no", no_cov=True, usepdb=False, trace=False)
        return (yield)

    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[object]) -> None:
        if isinstance(node, pytest.Collector) and call.excinfo:
            if not self.watch.setup.skip_red:
                self.watch.observer.obstacle = self.watch.observer.obstacle or obstacle_in(call)
            if isinstance(error := call.excinfo.value.__cause__ or call.excinfo.value, NameError | ImportError):
                self._misspelt = str(error)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        notes = self.watch.observer.observations.notes
        if report.skipped and isinstance(report.longrepr, tuple):
            notes.add(f"{report.nodeid} was skipped: {report.longrepr[2].removeprefix('Skipped: ')}")
        elif report.failed and self.watch.setup.skip_red:
            cause = str(report.longrepr).strip().splitlines()[-1].removeprefix("E").strip()
            notes.add(f"{report.nodeid} was left out: {cause}")
        elif report.failed:
            self._errors.append(str(report.longrepr))

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if isinstance(excinfo.value, EOFError | BrokenPipeError | ConnectionResetError):
            raise excinfo.value  # the engine is gone
        self._refusal = KernelbiteError(f"pytest stopped on an error of its own, or of ours: {excinfo.exconly()}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if not self._errors:
            try:
                self._items.collected(session)
            except KernelbiteError as refusal:
                self._refusal = refusal
                return True
            self.watch.observer.observations.helpers = self._leftovers.collected(session.items)
            self._serve()
        return True


def _describe(item: pytest.Item) -> Collected:
    marks = tuple(Mark(tuple(mark.args), mark.kwargs.get("kernel")) for mark in item.iter_markers("bites"))
    name = getattr(item, "originalname", item.name)
    function = item.nodeid.removesuffix(item.name) + name if item.nodeid.endswith(item.name) else item.nodeid
    explores = item.get_closest_marker("explores") is not None
    declared = getattr(getattr(item, "function", None), "__module__", "") == "kernelbite.conformance.declare.op"
    return Collected(item.nodeid, function, marks, explores, _real(item.path), declared)


@functools.cache
def _real(path: Path) -> str:
    return str(path.resolve())


def _make_hypothesis_repeat() -> None:
    from hypothesis import HealthCheck, Phase, settings

    settings.register_profile(
        "kernelbite-mutants",
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("kernelbite-mutants")
