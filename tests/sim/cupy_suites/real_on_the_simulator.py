"""Where the real CuPy on `cuda-sim` is meant to differ from CuPy on a GPU."""

import importlib.machinery
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cupy as cp
import numpy as np
import pytest

from kernelbite.devices import stand_in
from kernelbite.devices.faults import KernelFault
from kernelbite.devices.virtual import refusal
from kernelbite.devices.virtual.cupy import _nvrtc


def kernel(body, head="", **how):
    return cp.RawKernel(f'{head}\nextern "C" __global__ void k(float *x, float *y) {{\n{body}\n}}', "k", **how)


@pytest.mark.parametrize(
    "body, finding",
    [
        ("y[threadIdx.x + 1] = 1;", "outside|past|bounds"),
        ("y[0] = threadIdx.x;", "race"),
        ("x[threadIdx.x] = *y;", "writ"),
    ],
)
def test_a_users_kernel_is_checked(body, finding):
    with pytest.raises(KernelFault, match=finding) as caught:
        kernel(body)((1,), (4,), (cp.zeros(4, "f4"), cp.empty(4, "f4")))
    assert body in str(caught.value)


@pytest.mark.parametrize("name", ["cupy_mine", "partition_kernel"])
def test_a_users_kernel_is_checked_whatever_its_name(name):
    source = f'#include <cupy/complex.cuh>\nextern "C" __global__ void {name}(float *x) {{ *x += 1; }}'
    with pytest.raises(KernelFault, match="never written"):
        cp.RawKernel(source, name)((1,), (1,), (cp.empty(1, "f4"),))


def test_a_users_elementwise_kernel_is_checked_and_cupys_scatter_is_not():
    x, places = cp.zeros(4), cp.asarray([1, 1, 1])
    x[places] = cp.asarray([1.0, 2.0, 3.0])
    assert x.get()[1] in (1, 2, 3)
    with pytest.raises(KernelFault, match="race"):
        cp.ElementwiseKernel("int64 j", "raw float64 y", "y[j] = i", "scatter")(places, x)


def test_too_few_arguments_and_too_long_a_copy_are_errors():
    x = cp.zeros(4, "f4")
    with pytest.raises(KernelFault, match=r"2 .*1"):
        kernel("y[0] = threadIdx.x;")((1,), (1,), (x,))
    with pytest.raises(cp.cuda.runtime.CUDARuntimeError, match="17 bytes from byte 0 of an allocation of 16"):
        x.data.memset(0, 17)


@pytest.mark.parametrize("use", [cp.ndarray.get, cp.ndarray.sum, cp.ndarray.sort])
def test_streams_that_nothing_orders(use):
    with cp.cuda.Stream(non_blocking=True):
        x = cp.asarray(np.ones(4, "f4"))
    with pytest.raises(KernelFault, match="stream"):
        use(x)


def test_a_library_uses_only_its_own_columns_and_waits_to_give_the_host_a_number():
    x, norm = cp.ones((4, 3), "f4"), np.zeros((), "f4")
    cp.cuda.runtime.deviceSynchronize()

    def norm_of(column):
        cp.cuda.cublas.snrm2(cp.cuda.device.get_cublas_handle(), 4, x[:, column].data.ptr, 3, norm.ctypes.data)
        return norm

    with cp.cuda.Stream(non_blocking=True):
        x[2:, 1].fill(0)
    with cp.cuda.Stream(non_blocking=True):
        x[:, 2].fill(2)
        assert norm_of(2) == 4
    assert norm_of(2) == 4
    with pytest.raises(KernelFault, match="byte 28 of a buffer"):
        norm_of(1)


def test_a_narrow_integer_is_a_finding_only_if_it_may_arrive_wrong():
    store, x = cp.RawKernel('extern "C" __global__ void k(int *x, int n) { *x = n; }', "k"), cp.zeros(1, "i4")
    with pytest.raises(KernelFault, match="fills 2 of its 4 bytes"):
        store((1,), (1,), (x, np.int16(-7)))
    if not cp.__version__.startswith("13."):
        with pytest.warns(refusal.SimulationWarning, match="fills 2 of its 4 bytes"):
            store((1,), (1,), (x, np.int16(7)))
        assert x.get() == 7


@pytest.fixture
def no_nvcc(monkeypatch):
    monkeypatch.setattr(_nvrtc, "_has_nvcc", lambda: False)


def test_an_installed_nvcc_compiles_a_kernel_for_it():
    x = cp.zeros(1, "f4")
    kernel("#ifndef __CUDACC_RTC__\n*x = 1;\n#endif", backend="nvcc")((1,), (1,), (x, x))
    assert x.get() == _nvrtc._has_nvcc() >= bool(shutil.which("nvcc"))


def test_with_no_nvcc_its_kernel_is_compiled_with_the_standard_headers(no_nvcc):
    x = cp.zeros(1, "f4")
    head = "#include <stdio.h>\n#include <cstdint>\n#include <limits>"
    kernel("*x = std::numeric_limits<uint8_t>::max();", head, backend="nvcc", options=("-O3",))((1,), (1,), (x, x))
    assert x.get() == 255


@pytest.mark.parametrize(
    "name, use",
    [
        (
            "malloc3DArray",
            lambda: cp.cuda.texture.CUDAarray(cp.cuda.texture.ChannelFormatDescriptor(32, 0, 0, 0, 2), 4),
        ),
        ("ipcGetMemHandle", lambda: cp.cuda.runtime.ipcGetMemHandle(0)),
        ("cusolver.sgebrd", lambda: cp.cuda.cusolver.sgebrd()),
        ("cufft.XtPlanNd", lambda: cp.cuda.cufft.XtPlanNd()),
        ("callbacks", lambda: cp.fft.config.set_cufft_callbacks("")),
        ("nccl.get_unique_id", lambda: importlib.import_module("cupy.cuda.nccl").get_unique_id()),
        ("cutensor.contraction", lambda: importlib.import_module("cupyx.cutensor").contraction()),
        ("cubin", lambda: cp.cuda.Module().load(b"\x7fELF\0\1")),
        ("nvcc.*vector", lambda: kernel("", "#include <vector>", backend="nvcc").compile()),
    ],
)
def test_the_rest_is_refused_by_name(name, use, no_nvcc):
    with pytest.raises(refusal.Unsupported, match=name):
        use()
    refusal.lacked.clear()


def test_an_unknown_module_with_precompiled_kernels_is_refused(tmp_path):
    (tmp_path / f"newer{importlib.machinery.EXTENSION_SUFFIXES[0]}").symlink_to(cp.cuda.thrust.__file__)
    with pytest.raises(refusal.Unsupported, match="newer, whose kernels are precompiled"):
        stand_in.active().find_spec("cupy.cuda.newer", [str(tmp_path)])
    refusal.lacked.clear()


def test_cupys_cache_of_cubins_gets_no_ptx():
    kernel("*x = 1;").compile()
    assert not list(Path(os.environ["CUPY_CACHE_DIR"]).rglob("*.cubin"))


def test_a_child_process_is_on_the_simulator_too():
    subprocess.run([sys.executable, "-c", "import cupy; assert cupy.is_available()"], check=True)
