from pathlib import Path

import pytest

from kernelbite.conformance import specs
from kernelbite.conformance.specs._suite import finding, reason_to_skip

SOURCE = Path(__file__).with_name("kernels.py").read_text("utf-8")


@pytest.fixture
def kernels():
    def kernels(order="pairwise", function="total", old="", new=""):
        """kernels.py, with `old` replaced in that function."""
        start = SOURCE.index(":\n", SOURCE.index(f"\ndef {function}("))
        end = (SOURCE + "\n\n\n").index("\n\n\n", start) + 1
        assert old in SOURCE[start:end]
        names = {}
        exec(SOURCE[:start] + SOURCE[start:end].replace(old, new, 1) + SOURCE[end:], names)
        names["ORDER"] = order
        return names

    return kernels


@pytest.fixture
def findings():
    def findings(name, subject, forward=True, **options):
        """The failures of a suite's tests, in their order and as they come."""
        trials = getattr(specs, name).trials(subject, **options)
        run = [trial for trial in trials if (forward or trial.gradient) and not reason_to_skip(trial)]
        return filter(None, map(finding, sorted(run, key=lambda trial: trial.gradient)))

    return findings
