"""Programs that nvcc builds, on the stand-in libcudart: as executables, and in a Python process."""

import re

import pytest

pytestmark = pytest.mark.usefixtures("nvcc")

SOUND = "nvcc -arch=sm_90 -o sound sound.cu -lcublas -lcublasLt"
VERDICTS = {
    "overrun": "FAILED .* in fill, a write out of bounds at faulty.cu:8: thread 65 of block 0 .* of `x`",
    "race": "FAILED .* in shift, a race on byte 4 of `x`",
    "unwritten": "FAILED .* in shift, a read of global memory that was never written",
    "too-large": r"FAILED .* fill was not launched, since a block of \(2048, 1, 1\) .* never asked for the last error",
    "long-copy": r"FAILED .* cudaMemcpy did nothing \(261 bytes from byte 0 of an allocation of 260\)",
    "streams": "FAILED .* two streams that nothing orders",
    "texture": r"REFUSED .* lacks textures \(cudaCreateTextureObject\)",
    "graph": r"REFUSED .* lacks graphs \(cudaStreamBeginCapture\)",
    "grid": "REFUSED .* lacks a barrier for the whole grid, at faulty.cu:10",
    "cudnn": r"REFUSED .* lacks cuDNN \(cudnnCreate\)",
    "peer": "REFUSED .* lacks cudaDeviceEnablePeerAccess",
    "nothing": "PASSED .* it launched no kernel",
    "benchmark": "PASSED [^:]*$",  # after its line, it would overrun for ever
}


@pytest.mark.parametrize("device", ["cuda-sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_runtime_and_cublas_do_what_they_do_on_a_gpu(tree, device):
    tree.take("sound.cu")
    status, output = tree.run("check", "--build", SOUND, "--run", "./sound", device=device)
    assert status == 0 and "PASSED ./sound\n" in output, output


def test_a_finding_or_a_refusal_counts_whatever_the_exit_status(tree):
    tree.take("faulty.cu")
    tree.write("kernelbite.toml", 'build = "nvcc faulty.cu -o faulty"\nuntil = "^All results"')
    commands = {name: f"./faulty {name}" + " || true" * (name != "benchmark") for name in VERDICTS}
    status, output = tree.run("check", *(word for command in commands.values() for word in ("--run", command)))
    told = [line for line in output.splitlines() if re.match("PASSED|FAILED|REFUSED", line)]
    assert status == 1 and len(told) == len(VERDICTS), output
    assert [line for line, pattern in zip(told, VERDICTS.values(), strict=True) if not re.match(pattern, line)] == []
    status, output = tree.run("check", "--run", "./faulty graph")
    assert status == 3 and "not checked, for what the simulator lacks: ./faulty graph" in output
    status, output = tree.run("check", "--run", "./faulty nothing")
    assert status == 3 and "no kernel was launched by ./faulty nothing" in output


def test_pytest_gets_the_findings_of_a_library_and_of_a_program(tree):
    tree.write(
        "fill.cu",
        """
        __global__ void fill(int *x) { x[threadIdx.x] = 7; }
        extern "C" int last(int threads) {
            int *x, host[4] = {};
            cudaMalloc(&x, sizeof host);
            fill<<<1, threads>>>(x);
            cudaMemcpy(host, x, sizeof host, cudaMemcpyDeviceToHost);
            return host[3];
        }
        """,
    )
    tree.write("main.c", "int last(int); int main(int count) { return last(3 + count) != 7; }")
    tree.write(
        "test_fill.py",
        """
        import ctypes, subprocess
        library = ctypes.CDLL("./fill.so")
        def test_overrun(): library.last(5)
        def test_sound(): assert library.last(4) == 7
        def test_graph(): library.cudaGraphCreate(None, 0)
        def test_program(): subprocess.run("./fill", check=True)
        def test_unchecked_program(): subprocess.run(["./fill", "one more"])
        """,
    )
    build = "nvcc -Xcompiler -fPIC -c fill.cu && g++ -shared fill.o -lcudart -o fill.so"
    build += " && gcc -w main.c ./fill.so -o fill"
    status, output = tree.run("check", "--build", build)
    assert status == 1 and "2 failed, 2 passed, 1 skipped" in output, output
    assert re.findall(r"^FAILED test_fill.py::(\w+)", output, re.MULTILINE) == [
        "test_overrun",
        "test_unchecked_program",
    ]
    assert "test_graph: cuda-sim lacks graphs (cudaGraphCreate)" in output and "/builds/" not in output
