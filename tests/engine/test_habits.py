"""What real projects do. None of these imports anything of ours."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import mpmath
import pytest

from kernelbite.mutants.project._places import locate

HEAD = "import numpy as np\nimport pyopencl as cl\nimport pytest\nfrom host import *\nX = np.arange(1.0, 5.0)\n"


def places(run):
    return sorted((mutant["file"], mutant["line"], mutant["verdict"]) for mutant in run.mutants)


def test_assembled_variants_share_their_mutants(project):
    """A preamble, a prepended define, a template with the kernel's name in it, and `double` rewritten."""
    project.write(
        "preamble.cl",
        """
        double scaled(double v) { return v * FACTOR; }
        double never_called(double v) { return v - 7; }
        """,
    )
    project.write(
        "body.cl.in",
        """
        __kernel void shift_${name}(__global const double *x, __global double *out, int n) {
            out[get_global_id(0)] = scaled(x[get_global_id(0)]) + ${offset};
        }
        """,
    )
    project.write(
        "test_it.py",
        HEAD
        + """from string import Template

@pytest.mark.parametrize("repeat", range(20))
def test_it(repeat):
    for name, factor in (("double", 3), ("float", 5)):
        body = Template(Path("body.cl.in").read_text()).substitute(name=name, offset=factor + 1)
        text = (f"#define FACTOR {factor}\\n" + Path("preamble.cl").read_text() + body).replace("double ", name + " ")
        kernel = getattr(cl.Program(context, text).build(), f"shift_{name}")
        assert run(kernel, X.astype(name[0])).tolist() == (X * factor + factor + 1).tolist()
""",
    )
    run = project.run("mutate", "--operator", "arithmetic", "--operator", "fast-math")
    assert [mutant["file"] for mutant in run.mutants if mutant["mutatorName"] == "fast-math"] == ["body.cl.in"]
    assert [place for place in places(run) if "__kernel" not in place[1]] == [
        ("body.cl.in", "out[get_global_id(0)] = scaled(x[get_global_id(0)]) + ${offset};", "killed"),
        ("preamble.cl", "double scaled(double v) { return v * FACTOR; }", "killed"),
    ], run.output
    assert "2 kernels seen in 2 programs: shift_double, shift_float" in run.output


def test_a_line_directive_says_which_of_two_copies_is_meant(project):
    text = (project.root / "kernel.cl").read_text()
    project.write("b/twin.cl", "// One line more.\n" + text)
    project.write("kernel.cl", '#line 2 "b/twin.cl"\n' + text)
    (mutant,) = project.run("mutate", "--operator", "epsilon").mutants
    assert (mutant["file"], mutant["location"]["start"]["line"]) == ("b/twin.cl", 5)


def test_a_subclass_with_a_cache_that_swallows_build_errors_under_strict_warnings(project):
    project.write(
        "test_it.py",
        HEAD
        + """import functools

class Logged(cl.Program):
    def build(self, *args, **kwargs):
        super().build(*args, **kwargs)

@functools.cache
def kernels():
    for text in ("__kernel void fancy() { not_on_this_device(); }", Path("kernel.cl").read_text()):
        program = Logged(context, text)
        try:
            program.build()
        except:
            continue
        return {kernel.function_name: kernel for kernel in program.all_kernels()}

def test_it():
    assert run(kernels()["triple"], X).tolist() == [3, 6, 9, 12]
""",
    )
    project.environment["PYTHONWARNINGS"] = "error"
    run = project.run("mutate", "--operator", "epsilon", "--operator", "arithmetic", "--", "-W", "error")
    assert (run.status, set(run.verdicts().values())) == (0, {"killed"}), run.output
    assert "Warning" not in run.output


def test_snippets_in_pyopencls_helpers_are_mutated_and_the_wrapping_is_not(project):
    pytest.importorskip("mako", reason="pyopencl's reduction and scan need Mako")
    project.write(
        "test_it.py",
        HEAD
        + """import pyopencl.array as cla
from pyopencl.elementwise import ElementwiseKernel
from pyopencl.reduction import ReductionKernel
from pyopencl.scan import GenericScanKernel

x = cla.to_device(queue, X)

def test_elementwise():
    kernel = ElementwiseKernel(context, "double *x, double *z",
        "z[i] = twice(x[i]) - 1",
        preamble="double twice(double v) { return v * 2; }")
    z = cla.zeros_like(x)
    kernel(x, z)
    assert (z + z).get().tolist() == [2, 6, 10, 14]

def test_reduction():
    kernel = ReductionKernel(context, np.float64, "0", arguments="double *x",
        reduce_expr="a+b",
        map_expr="x[i] * x[i]")
    assert kernel(x).get() == 30

def test_scan():
    kernel = GenericScanKernel(context, np.float64, "double *x, double *z", neutral="0", input_expr="x[i]",
        scan_expr="a+b",
        output_statement="z[i] = item")
    z = cla.zeros_like(x)
    kernel(x, z)
    assert z.get().shape == (4,)
""",
    )
    run = project.run("mutate", "--operator", "arithmetic")
    assert places(run) == [
        ("test_it.py", '"z[i] = twice(x[i]) - 1",', "killed"),
        ("test_it.py", 'map_expr="x[i] * x[i]")', "killed"),
        ("test_it.py", 'preamble="double twice(double v) { return v * 2; }")', "killed"),
        ("test_it.py", 'reduce_expr="a+b",', "killed"),
        ("test_it.py", 'scan_expr="a+b",', "survived"),
    ], run.output


def test_unseeded_data_is_the_same_in_every_run_of_a_test(project):
    project.write(
        "test_it.py",
        HEAD
        + """import random
kernel, AT_IMPORT = build().triple, np.random.default_rng().random()

@pytest.mark.parametrize("name", ["one", "two"])
def test_it(name):
    x = np.array([AT_IMPORT, random.random(), random.Random().random(), np.random.rand(),
                  np.random.RandomState().rand(), np.random.default_rng().random(), np.random.default_rng().random()])
    with open(f"../{name}", "a") as log:
        print(*x, file=log)
    assert run(kernel, x).tolist() == (3 * x).tolist()
""",
    )
    for _ in range(2):
        assert project.run("mutate", "--operator", "epsilon", "--no-cache").status == 0
    (one,), (two,) = ({*(project.scratch / name).read_text().splitlines()} for name in ("one", "two"))
    assert len({*one.split(), *two.split()}) == 13


RED = """
def test_wrong():
    assert run(kernel, np.ones(2)).tolist() == [1, 1]

def test_fatal():
    import os
    os.abort()

def test_unbuildable():
    cl.Program(context, "__kernel void broken() { nonsense; }").build()
"""


def test_skip_red_names_what_it_leaves_out(project):
    project.write("test_it.py", HEAD + (project.root / "test_it.py").read_text() + RED)
    project.write("test_optional.py", "import a_package_that_is_missing\n")
    run = project.run("mutate", "--operator", "epsilon", "--skip-red")
    assert (run.status, list(run.verdicts().values())) == (0, ["killed"]), run.output
    fatal, unbuildable, wrong, optional = run.report["kernelbite"]["notes"]
    assert fatal == "test_it.py::test_fatal was left out: the worker died of SIGABRT"
    assert unbuildable.startswith("test_it.py::test_unbuildable was left out: the kernel does not compile")
    assert wrong.startswith("test_it.py::test_wrong was left out: assert [3.0, 3.0] == [1, 1]")
    assert optional.endswith("l.py was left out: ModuleNotFoundError: No module named 'a_package_that_is_missing'")
    assert "--skip-red" in run.mutants[0]["kernelbite"]["replay"]


def test_the_audit_comes_first_and_names_idle_tests_constant_inputs_and_foreign_kernels(project):
    # Stand-ins for two libraries, as far as the watch on them goes.
    project.write("triton/__init__.py", "")
    project.write("triton/runtime/jit.py", "class JITFunction:\n    __name__ = 'softmax'\n    def run(self): pass\n")
    project.write("torch/__init__.py", "def manual_seed(seed): pass\n")
    project.write("torch/utils/cpp_extension.py", "def load_inline(name): pass\n")
    project.write(
        "test_it.py",
        HEAD
        + """kernel = build().triple

def test_times_zero():
    assert not run(kernel, X * 0).any()

def test_varied():
    assert run(kernel, X)[0] == 3

def test_elsewhere():
    from torch.utils.cpp_extension import load_inline
    from triton.runtime.jit import JITFunction
    JITFunction().run()
    load_inline(name="fused")
""",
    )
    run = project.run("mutate", "--operator", "epsilon")
    unhooked = (
        "these kernels cannot be hooked, and are no part of the score: Triton: softmax; torch's load_inline: fused"
    )
    lines = run.report["kernelbite"]["audit"]
    assert [lines[0], *lines[-4:-1]] == [
        "constant input: x of triple is all 0 in test_times_zero",
        "1 kernel seen in 1 program: triple",
        "no kernel is launched by 1 test: test_elsewhere",
        unhooked,
    ]
    assert run.output.index("1 mutant to try; estimated time") < run.output.index("Trying the mutants")
    assert unhooked in run.report["kernelbite"]["notes"] and run.status == 0


def test_a_library_with_device_code_is_named(project):

    if not shutil.which("cc"):
        pytest.skip("no C compiler to build a library with")
    source = project.write("fused.c", '__attribute__((section(".nv_fatbin"))) const char code[] = "x";\n')
    subprocess.run(["cc", "-shared", "-o", project.root / "libfused.so", source], check=True)
    project.write("test_it.py", "import ctypes\ndef test_it():\n    assert ctypes.CDLL('./libfused.so')\n")
    run = project.run("mutate")
    assert run.status == 3 and "cannot be hooked: compiled ahead of time: libfused.so" in run.output


def test_a_name_includes_both_a_checkouts_package_and_the_installed_one(tmp_path, monkeypatch):
    (tmp_path / "mpmath").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [folder for folder in sys.path if folder])
    assert locate(["mpmath"]) == (tmp_path / "mpmath",)
    (tmp_path / "mpmath" / "__init__.py").touch()
    assert locate(["mpmath"]) == (tmp_path / "mpmath", Path(mpmath.__file__).resolve().parent)


def test_an_installed_package_is_mutated_only_if_included(bare):
    """It is found through --pyargs, and one of its files is excluded."""

    base = bare.scratch / "base"
    site = sysconfig.get_path("purelib", "posix_user", {"userbase": str(base)})
    bare.environment |= {"PYTHONUSERBASE": str(base), "PYTHONPATH": f"{site}:{bare.environment.get('PYTHONPATH', '')}"}
    bare.write(f"{site}/lib/__init__.py", "")
    bare.write(f"{site}/lib/kernels/half.cl", "double half_of(double v) { return v / 2; }\n")
    bare.write(f"{site}/lib/kernels/main.cl", "__kernel void more(__global double *x) { x[0] = half_of(x[0]) + 4; }\n")
    bare.write(
        f"{site}/lib/test_lib.py",
        """
        from pathlib import Path
        import numpy as np, pyopencl as cl, pyopencl.array

        def test_more():
            queue = cl.CommandQueue(cl.create_some_context(interactive=False))
            text = "".join(path.read_text() for path in sorted(Path(__file__).parent.glob("kernels/*.cl")))
            x = cl.array.to_device(queue, np.array([6.0]))
            cl.Program(queue.context, text).build().more(queue, (1,), None, x.data)
            assert x.get()[0] == 7
        """,
    )
    tests = ("--operator", "arithmetic", "--", "--pyargs", "lib.test_lib")
    alone = bare.run("mutate", *tests)
    assert alone.status == 3 and "--include lib mutates them" in alone.output
    run = bare.run("mutate", "--include", "lib", "--exclude", f"{site}/lib/kernels/half.cl", *tests)
    assert [(mutant["file"], mutant["verdict"]) for mutant in run.mutants] == [("lib/kernels/main.cl", "killed")]


@pytest.mark.parametrize("device", ["cuda-sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_cupy_library_with_generated_kernels_random_data_and_a_loose_tolerance(bare, device):
    bare.environment["KERNELBITE_DEVICE"] = device
    bare.write("pyproject.toml", '[tool.pytest.ini_options]\npythonpath = ["."]\n[tool.kernelbite]\ntolerance = 1e-5\n')
    bare.write(
        "cuda/blur.cu",
        """
        extern "C" __global__ void blur(const double *x, double *out, int n) {
            int i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n)
                out[i] = i ? x[i] * WEIGHT + x[i - 1] : x[i] * 0.5;
        }
        """,
    )
    bare.write(
        "filters.py",
        """
        import functools
        from pathlib import Path
        import cupy

        soften = cupy.ElementwiseKernel(
            "T x", "T y",
            "y = x / (1 + x)",
            "soften")

        @functools.cache
        def kernel(c_type):
            text = "#define WEIGHT 2\\n" + Path(__file__).with_name("cuda").joinpath("blur.cu").read_text()
            return cupy.RawKernel(text.replace("double", c_type), "blur")

        def blur(x):
            out = cupy.empty_like(x)
            kernel({"f": "float", "d": "double"}[x.dtype.char])((1,), (32,), (x, out, cupy.int32(x.size)))
            return soften(out)
        """,
    )
    bare.write(
        "test_it.py",
        """
        import cupy, pytest
        from filters import blur

        @pytest.mark.parametrize("dtype", ["f", "d"])
        def test_all_but_the_edge(dtype):
            x = cupy.random.rand(20).astype(dtype)
            wide = 2 * x[1:] + x[:-1]
            cupy.testing.assert_allclose(blur(x)[1:], wide / (1 + wide), rtol=1e-4)
        """,
    )
    run = bare.run("mutate", "--operator", "arithmetic", "--operator", "epsilon")
    missed = [(m["file"], m["description"], m["verdict"]) for m in run.mutants if m["verdict"] != "killed"]
    assert sorted(entry for entry in missed if entry[2] != "crashed") == [
        ("cuda/blur.cu", "* made /", "survived"),
        ("cuda/blur.cu", "1e-12 added to what is stored", "within tolerance"),
        ("filters.py", "1e-12 added to what is stored", "within tolerance"),
    ], run.output
    assert len(run.mutants) == 10 and "the result was garbage" in run.output
