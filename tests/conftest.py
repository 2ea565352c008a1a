import os

import pytest

from kernelbite.core.errors import DeviceError
from kernelbite.gpu_impl._devices.choice import get_device


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            get_device("cuda")
        except DeviceError as error:
            if os.environ.get("KERNELBITE_DEVICE", "").startswith("cuda"):
                raise
            pytest.skip(str(error))
