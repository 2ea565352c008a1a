import importlib.util
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from kernelbite.core import cache
from kernelbite.core.errors import CompileError, DeviceError, InputError
from kernelbite.devices.cuda import nvrtc
from kernelbite.devices.faults import KernelFault
from kernelbite.devices.guards import watching_memory
from kernelbite.devices.registry import get_device, list_devices
from kernelbite.gpu_impl._call import call_on
from kernelbite.gpu_impl.sources import KERNELS, portable_source

DEVICES = ["opencl", "oclgrind", "cuda-sim", pytest.param("cuda", marks=pytest.mark.gpu)]
ROC = "import numpy as np; from kernelbite.gpu_impl import ops; print(ops.roc(np.array([4.0, 5.0]), 1)[1])"


def launch(tmp_path, device, body, x):
    kind = "double" if x.dtype == np.float64 else "float"
    file = tmp_path / "kernel.cl"
    file.write_text(f"KERNEL void f(GLOBAL {kind} *x, GLOBAL {kind} *out) {{\n i64 i = THREAD_ID;\n {body}\n}}\n")
    call = call_on(x, device)
    out = call.output(x.shape, x.dtype)
    call.launch(file, "f", len(x), len(x), call.input(x), out)
    return call.result(out, x.shape, x.dtype)


def python(code, **variables):
    environment = {**os.environ, "KERNELBITE_DEVICE": "opencl", **variables}
    if "KERNELBITE_CACHE" in variables:
        environment.pop("POCL_CACHE_DIR", None)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", textwrap.dedent(code)], env=environment, **pipes)


@pytest.mark.parametrize("device", DEVICES)
def test_a_product_and_a_sum_are_rounded_apart(tmp_path, device):
    # (1 + 2**-30)**2 is 1 + 2**-29 + 2**-60, and only a fused multiply-add keeps the last term.
    assert launch(tmp_path, device, "out[i] = x[i] * x[i] - 1.0;", np.array([1 + 2.0**-30])) == 2.0**-29


@pytest.mark.parametrize("device", DEVICES)
def test_float32_keeps_subnormals_and_divides_exactly(tmp_path, device):
    x = np.concatenate([np.float32([1e-40, 3e-38]), np.linspace(1, 2, 62, dtype=np.float32)])
    assert launch(tmp_path, device, "out[i] = x[i] / 7.0f;", x).tobytes() == (x / np.float32(7)).tobytes()


@pytest.mark.parametrize("device", DEVICES)
def test_a_compile_error_names_the_file_and_line(tmp_path, device):
    with pytest.raises(CompileError, match=r"kernel\.cl[:(]3.*undeclared"):
        launch(tmp_path, device, "out[i] = undeclared;", np.ones(1))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("out[i] = x[i]; out[i + 1] = x[i];", "past the end|Oclgrind|out of bounds"),
        ("out[i] = x[i]; x[i] = 5.0;", "write to an input"),
        ("if (i != 2) out[i] = x[i];", "never written, first element 2"),
        ("out[i] = x[i];", None),
    ],
)
def test_watching_memory(tmp_path, device, body, words):
    with watching_memory() as findings:
        launch(tmp_path, device, body, np.ones(4))
    if words is None:
        assert findings == []
    else:
        assert any(word in findings[0] for word in words.split("|"))


def test_oclgrind_raises_what_nobody_listens_for(tmp_path):
    with pytest.raises(KernelFault, match=r"data race.*kernel\.cl:3"):
        launch(tmp_path, "oclgrind", "out[0] = x[i];", np.arange(4.0))


@pytest.mark.parametrize("file", sorted(KERNELS.glob("*.cl")), ids=lambda file: file.name)
def test_no_kernel_file_is_written_for_one_back_end(file):
    text = portable_source(file, "cuda", ()).text.partition("#endif")[2]
    assert not any(word in text for word in ("__global", "get_global_id", "threadIdx", "__syncthreads"))


def test_nvrtc_needs_no_gpu_and_contraction_changes_its_code(tmp_path):
    file = tmp_path / "kernel.cl"
    file.write_text("KERNEL void f(GLOBAL double *x) { x[0] = x[1] * x[2] + x[3]; }")
    strict, fused = (portable_source(file, "cuda", options) for options in (nvrtc.STRICT_OPTIONS, ()))
    cubins = [nvrtc.compile_cubin(source, "sm_90").code for source in (strict, fused)]
    assert all(cubin.startswith(b"\x7fELF") for cubin in cubins) and cubins[0] != cubins[1]


@pytest.mark.parametrize("beside", ["", "import cupy"], ids=["alone", "through-cupy"])
def test_nvrtc_can_stop_at_the_ptx(tmp_path, beside):
    """Only the assembler minds that much shared memory."""
    if beside and not importlib.util.find_spec("cupy"):
        pytest.skip('needs pip install "kernelbite[cupy]"')
    code = f"""
        from kernelbite.devices.cuda import nvrtc
        from kernelbite.devices.source import Source
        nvrtc.version()
        {beside}
        text = "__global__ void f(int *x) {{ __shared__ int s[20000]; s[*x] = 1; __syncthreads(); *x = s[x[1]]; }}"
        source = Source("cuda", text, ("-Xptxas=-v",))
        print(bool(nvrtc._cupys()), ".entry" in nvrtc.compile_cubin(source, "compute_80").ptx)
        nvrtc.compile_cubin(source, "sm_80")
        """
    printed, errors = python(code, KERNELBITE_CACHE=str(tmp_path)).communicate()
    assert printed == f"{bool(beside)} True\n" and "too much shared" in errors, errors


def test_auto_never_takes_the_checker():
    assert get_device("auto").kind != "checker"
    assert [listing.spec for listing in list_devices() if listing.device and listing.device.kind == "checker"] == [
        "oclgrind",
        "cuda-sim",
    ]


def test_a_device_that_is_missing_or_misspelt():
    with pytest.raises(DeviceError, match="opencl:7"):
        get_device("opencl:7")
    with pytest.raises(InputError, match="cuda:first"):
        get_device("cuda:first")


def test_a_damaged_entry_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELBITE_CACHE", str(tmp_path))
    assert cache.cached("test", "key", lambda: b"first") == b"first"
    assert cache.cached("test", "key", lambda: b"second") == b"first"
    (entry,) = (tmp_path / "test").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cache.cached("test", "key", lambda: b"third") == b"third"


def test_processes_share_a_cold_cache(tmp_path):
    code = f"""
        {ROC}
        import os
        from kernelbite.core import cache
        for _ in range(200):
            cache.store("test", "key", bytes([os.getpid() % 256]) * 300_000)
            found = cache.fetch("test", "key")
            assert found is not None and len(found) == 300_000 and len(set(found[::999])) == 1
    """
    processes = [python(code, KERNELBITE_CACHE=str(tmp_path)) for _ in range(3)]
    assert [process.communicate() for process in processes] == [("0.25\n", "")] * 3
    assert len(list((tmp_path / "test").iterdir())) == 1


def test_an_unusable_cache_is_named_and_the_result_is_right(tmp_path):
    (tmp_path / "file").touch()
    result, warning = python(ROC, KERNELBITE_CACHE=str(tmp_path / "file")).communicate()
    assert result == "0.25\n" and "cannot use the cache" in warning


def test_pocl_runs_on_a_machine_with_no_linker(tmp_path):
    if "PoCL" not in get_device("opencl").name:
        pytest.skip("the first OpenCL device is not PoCL")
    pytest.importorskip("ziglang", reason='needs pip install "kernelbite[linker]"')
    assert python(ROC, KERNELBITE_CACHE=str(tmp_path), PATH="/nowhere").communicate() == ("0.25\n", "")
    _, error = python(f"import sys; sys.modules['ziglang'] = None; {ROC}", PATH="/nowhere").communicate()
    assert "PoCL needs a linker" in error


def test_oclgrind_runs_a_kernel_that_inlines_a_function_with_restrict_parameters(tmp_path):
    file = tmp_path / "kernel.cl"
    file.write_text(
        "FUNCTION void copy(GLOBAL const float *restrict x, GLOBAL float *restrict y) { y[0] = x[1]; y[1] = x[0]; }\n"
        "KERNEL void f(GLOBAL float *x, GLOBAL float *y) { copy(x, y); }\n"
    )
    x = np.float32([1, 2])
    call = call_on(x, "oclgrind")
    out = call.output(x.shape, x.dtype)
    call.launch(file, "f", 1, 1, call.input(x), out)
    assert call.result(out, x.shape, x.dtype).tolist() == [2, 1]
