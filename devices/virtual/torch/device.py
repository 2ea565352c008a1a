"""Giving torch its CUDA device. One that cannot have it keeps working on the CPU, and says why when asked for more."""

import os
import sys

import torch

from kernelbite.core.errors import DeviceError, InputError
from kernelbite.devices.virtual import refusal

VARIABLE = "KERNELBITE_SIM_TORCH"

_VERSIONS = ("2.11", "2.12", "2.13", "2.14")


def install() -> None:
    if (wish := os.environ.get(VARIABLE, "")) not in ("", "cuda", "cpu"):
        raise InputError(f"{VARIABLE} takes cuda or cpu, and not {wish!r}")
    try:
        if wish == "cpu":
            raise DeviceError(f"{VARIABLE} asks for none")
        _require_a_known_build()
        from kernelbite.devices.virtual.torch import _compile, _cuda, _native, _ops

        _native.install()
    except DeviceError as error:
        _refuse_cuda(f"a CUDA device for torch {torch.__version__}: {error}")
        return
    _cuda.install()
    _ops.install()
    _compile.install()
    # A backward pass stays on the caller's thread, where a time limit can interrupt it.
    torch.autograd.set_multithreading_enabled(False)


def _require_a_known_build() -> None:
    if torch.version.hip or torch.__version__.split(".")[:2] not in [version.split(".") for version in _VERSIONS]:
        raise DeviceError(f"it runs the CPU and CUDA builds of {_VERSIONS[0]} to {_VERSIONS[-1]}: pip install one")


def _refuse_cuda(what: str) -> None:
    def refuse() -> None:
        __tracebackhide__ = True
        raise refusal.refusal(what)

    refusal.absent.append(f"cuda-sim lacks {what}")
    if torch.cuda._is_compiled():  # a real GPU is not what was asked for
        torch._C._cuda_getDeviceCount = torch.cuda.device_count = lambda: 0
    for name, module in list(sys.modules.items()):
        if name.startswith("torch.cuda") and "_lazy_init" in vars(module):
            vars(module)["_lazy_init"] = refuse
