"""The exceptions for a failed call: CuPy's own, once it is imported. It would ask NVIDIA's driver for their words."""

import sys

INVALID_VALUE, OUT_OF_MEMORY, INVALID_DEVICE, INVALID_HANDLE, NOT_FOUND, OUT_OF_RESOURCES = 1, 2, 101, 400, 500, 701
ILLEGAL_STATE, NOT_WHILE_CAPTURING, CAPTURE_INVALIDATED, CAPTURE_IMPLICIT = 401, 900, 901, 906

_OF_THE_DRIVER = {
    INVALID_VALUE: "CUDA_ERROR_INVALID_VALUE: invalid argument",
    301: "CUDA_ERROR_FILE_NOT_FOUND: file not found",
    NOT_FOUND: "CUDA_ERROR_NOT_FOUND: named symbol not found",
    OUT_OF_RESOURCES: "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES: too many resources requested for launch",
}


class CallError(RuntimeError):
    def __init__(self, status: int) -> None:
        super().__init__(f"CUDA error {status}")
        self.status = status


def runtime_error(status: int, why: str = "") -> Exception:
    kind = getattr(sys.modules.get("cupy_backends.cuda.api.runtime"), "CUDARuntimeError", CallError)
    return _explained(kind(status), why)


def driver_error(status: int, why: str = "") -> Exception:
    return _explained(sys.modules["cupy_backends.cuda.api.driver"].CUDADriverError(status), why)


def describe_driver_error(error: RuntimeError, status: int) -> None:
    vars(error)["status"] = status
    RuntimeError.__init__(error, _OF_THE_DRIVER.get(status, f"CUDA error {status}"))


def _explained(error: Exception, why: str) -> Exception:
    if why:
        error.args = (f"{error} ({why})",)
    return error
