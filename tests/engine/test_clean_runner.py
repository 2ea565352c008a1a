"""How the clean run shares its tests out, among workers that only pretend to run them."""

from types import SimpleNamespace

import pytest

from kernelbite.mutants.engine.clean_runner import CleanRunner
from kernelbite.mutants.engine.messages import CleanTest, Collected, Observations, Usage

BAR = SimpleNamespace(phase=lambda *_: None, advance=lambda: None)


class Workers:
    """With `needs`, a test fails unless its worker has just run that one."""

    def __init__(self, jobs, modules, needs):
        names = [f"m{module}.py::t{number}" for module, size in enumerate(modules) for number in range(size)]
        self.tests = [Collected(name, name, (), False, name.partition("::")[0], False) for name in names]
        self.jobs, self.needs, self.sizes = jobs, needs, []

    def each(self, work, jobs):
        return [(job, work(job)) for job in jobs]

    def collected(self, _):
        return self.tests

    def survey(self, survey):
        self.sizes += [len(survey.tests)] if survey.tests else []
        failures = ["" if self.needs.get(test, test) in survey.tests else "failed" for test in survey.tests]
        pairs = zip(survey.tests, failures, strict=True)
        return [CleanTest(test, Usage(), failure=why) for test, why in pairs], Observations()

    def replace_workers(self):
        self.sizes.append("new workers")

    def restore_files(self):
        pass


@pytest.mark.parametrize(
    ("jobs", "modules", "needs", "sizes"),
    [
        (1, [64], {}, [64]),
        (2, [64, 64], {}, [64, 64]),
        (2, [20], {}, [20]),
        (2, [60, 4], {}, [16, 16, 16, 12, 4]),
        (2, [60, 4], {"m0.py::t59": "m0.py::t0"}, [16, 16, 16, 12, 4, "new workers", 60]),
    ],
)
def test_a_module_is_cut_only_if_workers_would_idle_and_is_green_if_it_is_so_whole(
    tmp_path, jobs, modules, needs, sizes
):
    workers = Workers(jobs, modules, needs)
    runner = CleanRunner(workers, tmp_path, BAR, explore=False, skip_red=False)
    assert list(runner.run(runner.tests).runs) == [test.id for test in workers.tests]
    assert workers.sizes == sizes
