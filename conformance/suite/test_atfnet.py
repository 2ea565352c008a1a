"""The conformance tests of the ATFNet layer and its blocks."""

import pytest

from kernelbite.conformance.suite._atfnet import OPS

TestTBlock = OPS["t_block"].tests()
TestFBlock = OPS["f_block"].tests()
TestAtfnet = OPS["atfnet"].tests()

# The ordered layer shares its wiring with the device's, so only `exact` can tell of these.
pytest.mark.bites("branches-swapped")(vars(TestAtfnet)["test_error"])
pytest.mark.bites("one-branch-gradient-dropped")(vars(TestAtfnet)["test_gradient"])
