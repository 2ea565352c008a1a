"""Two programs have the same code only if all that their kernels call, read and are given is the same."""

import pytest

from kernelbite.core.errors import DeviceError
from kernelbite.devices.cuda import nvrtc
from kernelbite.devices.registry import get_device, list_devices
from kernelbite.devices.source import Source
from kernelbite.mutants.hosts import compiled

CUDA = """
__constant__ float table[2] = {1.5f, 2.5f};
__device__ float left[4], right[4];
__device__ __noinline__ float apart(float x) { return x * 7.0f; }
extern "C" __global__ void __launch_bounds__(64) k(float *y, int n) {
    float unused = y[0] + 9.0f;
    y[0] = sinf(y[1]) + table[n] + apart(y[2]);
    left[n] = y[3];
}
"""
OPENCL = """
__constant float table[2] = {1.5f, 2.5f};
__attribute__((noinline)) float apart(float x) { return x * 7.0f; }
__kernel void k(__global float *y, int n) {
    __local float tile[64];
    float unused = y[0] + 9.0f;
    tile[get_local_id(0)] = y[3];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[0] = tile[n] + table[n] + apart(y[2]);
}
"""
EVERYWHERE = [("2.5f", "3.5f"), ("7.0f", "6.0f")]
IN_CUDA = [*EVERYWHERE, ("sinf", "cosf"), ("left[n]", "right[n]")]


def changes(language, spec, edits, options=()):
    """The edits that are taken to change the code."""

    def code(text):
        return compiled._code(Source(language, text, ("-w", *options)), spec, frozenset("k"), by_library=True)

    text = CUDA if language == "cuda" else OPENCL
    return [edit for edit in [*edits, ("9.0f", "8.0f")] if code(text.replace(*edit)) != code(text)]


def test_flushing_subnormals_changes_the_code():
    kept, flushed = (
        compiled._code(Source("cuda", CUDA, ("--fmad=false", option)), "cuda-sim", frozenset("k"), by_library=False)
        for option in ("--ftz=false", "--ftz=true")
    )
    assert kept != flushed


@pytest.mark.parametrize("options", [(), ("-rdc=true",)])
@pytest.mark.parametrize("spec", ["cuda-sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_with_nvrtc(spec, options):
    try:
        nvrtc.version()
    except DeviceError as error:
        pytest.skip(str(error))
    edits = [*IN_CUDA, ("(64)", "(32)")]
    assert changes("cuda", spec, edits, options) == edits


@pytest.mark.parametrize("kind", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_with_opencl(kind):
    specs = [one.spec for one in list_devices() if one.spec.startswith("opencl:") and get_device(one.spec).kind == kind]
    if not specs:
        pytest.skip(f"OpenCL has no {kind} here")
    edits = [*EVERYWHERE, ("tile[64]", "tile[63]")]
    assert changes("opencl", specs[0], edits) == edits


def test_pocls_intermediate_code_tells_apart_all_that_its_machine_code_does():
    device = get_device("opencl")
    if "PoCL" not in device.name:
        pytest.skip("OpenCL's first device is not PoCL here")

    def code(old="", new="", *options):
        text = OPENCL + "typedef struct { int a; char b; } Two; __kernel void l(__global Two *x) { x[1].b = x->a; }"
        return device.intermediate_code(Source("opencl", text.replace(old, new), ("-w", *options)))

    assert code() == code("9.0f", "8.0f") is not None
    edits = [*EVERYWHERE, ("tile[64]", "tile[63]"), ("barrier(CLK_LOCAL_MEM_FENCE);", "")]
    assert [edit for edit in edits if code(*edit) != code()] == edits
    assert code("", "", "-cl-denorms-are-zero") != code()
    assert code("y[3]", "nothing") is None

    named = "typedef struct __attribute__((aligned(sizeof(char)), packed)) { char a; int b; } packed;"
    named += "__kernel void k(__global int *x) { *x = sizeof(packed) > 5 ? 7 : 9; }"
    assert len({device.intermediate_code(Source("opencl", named.replace("9", new), ("-w",))) for new in "89"}) == 2


def test_a_helper_that_is_the_same_in_one_kernel_is_still_compared_in_the_others(project):
    """Only `b` can come to the 5, and no test gives it a reason to."""
    project.write(
        "kernel.cl",
        """
        static int pick(int n) { return n ? 5 : n; }
        __kernel void a(__global int *x, __global int *y, int n) { *y = pick(n - n); }
        __kernel void b(__global int *x, __global int *y, int n) { *y = pick(*x); }
        __kernel void c(__global int *x, __global int *y, int n) { *y = pick(n - n); }
        """,
    )
    project.write(
        "test_it.py",
        """
        import numpy as np, pyopencl as cl
        from host import build, run

        def test_zero():
            assert not any(run(cl.Kernel(build(), name), np.zeros(1))[0] for name in "abc")
        """,
    )
    run = project.run("mutate", "--operator", "constant")
    assert list(run.verdicts().values()) == ["not reached"], run.output
    project.write("kernel.cl", (project.root / "kernel.cl").read_text().replace("pick(*x)", "pick(*x - *x)"))
    run = project.run("mutate", "--operator", "constant")
    assert list(run.verdicts().values()) == ["equivalent"], run.output


def test_a_mutant_is_equivalent_only_if_it_is_in_every_program_that_holds_it(project):
    """No test gives the kernel a reason to take the 5, and only a build with ON=1 still has it."""
    project.write("kernel.cl", "__kernel void k(__global int *x, __global int *y, int n) { *y = *x & ON ? 5 : *x; }")
    test = """
        import numpy as np
        from host import build, run

        def test_zero():
            for on in {}:
                assert not run(build([f"-DON={{on}}"]).k, np.zeros(1))[0]
        """
    for builds, verdict in (([0, "0L", 1, "0U", "0UL", "00", "0x0"], "not reached"), ([0, "0L"], "equivalent")):
        project.write("test_it.py", test.format(builds))
        run = project.run("mutate", "--operator", "constant", "--jobs", 2)
        assert list(run.verdicts().values()) == [verdict], run.output
