"""What a pytest run gets under `check`, `mutate` and `gate`, and never under plain pytest. PYTEST_DONT_REWRITE"""

import os
from collections.abc import Generator
from typing import Any

import pytest

from kernelbite.conformance.plugin.scripts import hide_other_platforms
from kernelbite.core.errors import CompileError, DeviceError, KernelbiteError
from kernelbite.devices.device import compile_error
from kernelbite.devices.registry import VARIABLE

_TORCH_WITHOUT_A_GPU = ("Torch not compiled with CUDA enabled", "Found no NVIDIA driver on your system")


class DeviceSession:
    """Shows the tests' own pyopencl code the chosen device, and fails a test to which Oclgrind objects."""

    def __init__(self) -> None:
        self._checked = os.environ.get(VARIABLE) == "oclgrind"
        hide_other_platforms()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        try:
            yield
        finally:
            if self._checked:
                from kernelbite.devices.opencl.oclgrind import report_news

                report_news()


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """`check` names this module with -p, which reaches xdist's workers too."""
    early_config.pluginmanager.register(DeviceSession())


def obstacle_in(call: pytest.CallInfo[Any]) -> KernelbiteError | None:
    """The error, if it is a missing device or a kernel that does not compile: no test can be judged past those."""
    error = call.excinfo.value if call.excinfo else None
    if isinstance(error, CompileError | DeviceError):
        return error
    if isinstance(error, AssertionError | RuntimeError) and str(error).startswith(_TORCH_WITHOUT_A_GPU):
        return DeviceError("a test asks torch for a GPU, and it has none: --device cuda-sim runs it on the simulator")
    library, name = type(error).__module__.partition(".")[0], type(error).__name__
    if library == "pyopencl" and "BUILD_PROGRAM_FAILURE" in str(error):
        return compile_error("OpenCL", str(error))
    return compile_error("CUDA", str(error)) if (library, name) == ("cupy", "CompileException") else None
