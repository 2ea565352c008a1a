"""`kernelbite init --spec`, CuPy subjects, and the report's suggestion of a spec."""

import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kernelbite.cli._init import init
from kernelbite.conformance import specs
from kernelbite.conformance.specs.recognition import Buffer, Call, recognised
from kernelbite.core.errors import InputError

KERNELS = Path(__file__).parents[2] / "benchmarks" / "specs"
ALL = [getattr(specs, name).spec for name in specs.__all__]

ROWS = """
kernel void rows(global const float *x, global float *y, int n, int d) {
    int r = get_global_id(0);
    if (r >= n) return;
    float s = 0;
    for (int j = 0; j < d; j++) s += x[r * d + j];
    y[r] = s / d;
}
"""
TOP = """
def top(x):
    code = '''extern "C" __global__ void top(const int *x, int *y, int width) {
        int best = -__int_as_float(0x7f800000);
        for (int i = 0; i < width; i++) best = max(best, x[threadIdx.x * width + i]);
        y[threadIdx.x] = best;
    }'''
    y = cupy.empty(len(x), np.int32)
    cupy.RawKernel(code, "top")((1,), (len(x),), (x, y, np.int32(x.shape[1])))
    return y

TestTop = specs.max(top, dtypes=["int32"], arrays="cupy")
"""
"""Its maximum starts from -inf, as an int."""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KERNELBITE_DEVICE", raising=False)


def kernelbite(*words):
    command = [Path(sys.executable).with_name("kernelbite"), *words]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "COLUMNS": "300"})
    return done.returncode, done.stdout + done.stderr


def written(path):
    names = {"__file__": path}
    exec(Path(path).read_text(), names)
    return next(value for name, value in names.items() if name.startswith("Test")).trials


def test_init_finds_the_launch_of_a_cuda_kernel_and_its_test_bites(capsys):
    shutil.copy(KERNELS / "matmul.cu", ".")
    init(Path("matmul.cu"), spec="matmul", device="cuda-sim")
    assert "passes the first cases" in capsys.readouterr().out
    test = Path("test_matmul.py")
    # Its host code makes the inputs contiguous. Without that, the spec must say so.
    test.write_text(test.read_text().replace("b = cupy.ascontiguousarray(b)", "pass") + TOP)
    chosen = "x35x or float32-misaligned] or float32-transposed] or int32-plain"
    status, said = kernelbite("check", "--device", "cuda-sim", test, "-k", chosen, "--", "-rA")
    assert status == 1 and "2 failed, 2 passed" in said and "passes with the inputs contiguous" in said, said
    assert "max can be right only by luck" in said and "converts a float to an integer that cannot hold it" in said


def test_init_finds_the_sizes_of_an_opencl_kernel(capsys):
    Path("rows.cl").write_text(ROWS)
    init(Path("rows.cl"), spec="mean")
    assert "passes the first cases" in capsys.readouterr().out
    assert "np.int32(rows), np.int32(width)" in Path("test_mean.py").read_text()


def test_init_for_a_python_function_and_for_nothing_yet():
    Path("ops.py").write_text("import numpy as np\ndef other(x): return -x\ndef tanh(x): return np.tanh(x)\n")
    init(Path("ops.py"), spec="tanh")
    init(Path("ops.py"), kernel="other", spec="tanh", out=Path("test_other.py"))
    assert written("test_tanh.py")[0].passes() and not written("test_other.py")[0].passes()
    init(spec="rms_norm")
    trial = written("test_rms_norm.py")[0]
    assert list(inspect.signature(trial.subject).parameters) == ["x", "weight", "eps"]
    with pytest.raises(NotImplementedError, match="call your rms_norm"):
        trial.run()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "takes a kernel's file, or --spec"),
        ({"spec": "sofmax"}, "no spec named 'sofmax'; there are .*softmax"),
        ({"spec": "sum", "kernel": "k"}, "no file is given"),
        ({"spec": "sum", "file": Path("two.py")}, "defines a, b; --kernel picks one"),
        ({"spec": "sum", "file": Path("none.py")}, "cannot read none.py"),
        ({"spec": "sum", "out": Path("two.py")}, "exists already"),
        (
            {"spec": "softmax", "file": KERNELS / "matmul.cu", "device": "cuda-sim"},
            r"softmax reads x and .* takes a \(",
        ),
    ],
)
def test_init_refuses_by_name_and_leaves_nothing(arguments, words):
    Path("two.py").write_text("def a(): ...\ndef b(): ...\n")
    with pytest.raises(InputError, match=words):
        init(**arguments)
    assert [path.name for path in Path().iterdir()] == ["two.py"]


def launch_of(arguments, result):
    def flat(array):
        values = array.ravel().view(array.real.dtype)
        return Buffer(values, values.size)

    arrays = [x for x in arguments if isinstance(x, np.ndarray)]
    scalars = [*arrays[0].shape, *(x for x in arguments if not isinstance(x, np.ndarray))]
    return Call(list(map(flat, arrays)), [flat(result)], scalars)


@pytest.mark.parametrize("name", specs.__all__)
def test_an_op_is_recognised_by_its_values(kernels, name):
    subject = kernels()[name]
    arguments = getattr(specs, name).trials(subject)[0].arguments
    with np.errstate(all="ignore"):
        result = subject(*arguments)
    assert recognised(ALL, launch_of(arguments, result)) == name


def test_a_lesser_output_does_not_name_the_kernel(kernels):
    arguments = specs.layer_norm.trials(print)[0].arguments
    result, means = kernels()["layer_norm"](*arguments), arguments[0].mean(-1, dtype=float)
    for main, name in ((result, "layer_norm"), (np.maximum(result, 0), "")):
        call = launch_of(arguments, main)
        call.outputs.append(Buffer(means, means.size))
        assert recognised(ALL, call) == name


def test_another_op_is_not():
    x = np.random.RandomState(0).normal(size=(6, 16)).astype("f4")
    for result in (x, x * x, np.maximum(x, 0), x.min(-1), np.exp(x) / np.exp(x).sum(0)):
        assert not recognised(ALL, launch_of([x, 3], result))


def test_the_report_suggests_a_spec_to_a_kernel_with_survivors():
    Path("rows.cl").write_text(ROWS)
    Path("test_weak.py").write_text(
        """
from pathlib import Path
import numpy as np, pyopencl as cl, pyopencl.array

def test_weak():
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    x = cl.array.to_device(queue, np.random.RandomState(0).normal(size=(5, 12)).astype("f4"))
    y = cl.array.zeros(queue, 5, "f4")
    program = cl.Program(queue.context, Path("rows.cl").read_text()).build()
    cl.Kernel(program, "rows")(queue, (5,), None, x.data, y.data, np.int32(5), np.int32(12))
    assert np.allclose(y.get(), x.get().mean(-1), atol=1e-2)
"""
    )
    status, said = kernelbite("mutate", "test_weak.py", "--device", "opencl", "--operator", "epsilon", "--jobs", "1")
    assert status == 1 and "the inputs and outputs of rows match specs.mean" in said, said
