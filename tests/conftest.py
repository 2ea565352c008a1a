import os

import hypothesis
import pytest

from kernelbite.core.errors import DeviceError
from kernelbite.gpu_impl._devices.choice import get_device

# A busy machine must not fail a test.
hypothesis.settings.register_profile("untimed", deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow])
hypothesis.settings.load_profile("untimed")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            get_device("cuda")
        except DeviceError as error:
            if os.environ.get("KERNELBITE_DEVICE", "").startswith("cuda"):
                raise
            pytest.skip(str(error))
