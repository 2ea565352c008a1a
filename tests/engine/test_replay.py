"""A test's recorded launches stand in for it only where the test itself would pass."""

import textwrap
from collections import Counter

import pytest

HEAD = """
import numpy as np, pyopencl as cl
from host import build, context, queue, run

program = build()

def buffer(*values):
    return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.array(values, np.float64))

def held(buffer):
    cl.enqueue_copy(queue, values := np.empty(buffer.size // 8), buffer)
    return values.tolist()
"""


def mutate(project, kernel, tests, *operators):
    project.write("kernel.cl", kernel)
    project.write("test_it.py", HEAD + textwrap.dedent(tests))
    return project.run("mutate", *(f"--operator={name}" for name in operators or ["constant"]))


def by_change(run):
    return {mutant["description"]: mutant["verdict"] for mutant in run.mutants}


def test_a_mutant_that_gives_the_same_bits_does_not_meet_the_test(project):
    kernel = """
    __kernel void k(__global double *x, __local double *tile) {
        tile[get_local_id(0)] = fmin(x[get_local_id(0)], 50.0);
        x[get_local_id(0)] = tile[get_local_id(0)];
    }
    """
    log = project.scratch / "log"
    tests = f"""
    def test_small():
        cl.Kernel(program, "k")(queue, (2,), (2,), x := buffer(1, 2), cl.LocalMemory(16))
        import ctypes
        ctypes.CDLL(None).system(b"echo ran >> {log}")
        assert held(x) == [1, 2]
    """
    run = mutate(project, kernel, tests)
    assert list(run.verdicts().values()) == ["survived"], run.output
    assert "your tests' inputs give the same output" in run.output
    assert log.read_text().split() == ["ran"] * 2  # with no mutant


def test_what_a_kernel_prints_is_the_tests_to_judge(project):
    tests = """
    def test_says(capfd):
        cl.Kernel(program, "k")(queue, (1,), None, buffer(2))
        queue.finish()
        assert "14" in capfd.readouterr().out
    """
    kernel = """
    __kernel void k(__global double *x) {
        int said = (int)*x * 7;
        printf("%d", said);
    }
    """
    assert by_change(mutate(project, kernel, tests)) == {"7 made 8": "killed"}


@pytest.mark.parametrize(
    "pair",
    [
        "(whole := buffer(0)), whole.get_sub_region(0, 8)",
        "[cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=array) for array in [np.zeros(1)] * 2]",
    ],
)
def test_buffers_that_overlap_are_not_parted(project, pair):
    """Apart, `out` would end as 0 with the mutant too, and `x` as 0."""
    kernel = """
    __kernel void k(__global double *x, __global double *out) {
        *x = 5.0;
        *out = fmax(*out, 5.0 - *x) - fmin(*out, *x) * (*out == floor(*x + *x - *x)) * (*x < 5.5);
        *x = *out;
    }
    """
    tests = f"""
    def test_in_place():
        x, out = {pair}
        cl.Kernel(program, "k")(queue, (1,), None, x, out)
        assert held(x) == [0]
    """
    run = mutate(project, kernel, tests)
    assert [mutant["verdict"] for mutant in run.mutants if mutant["line"] == "*x = 5.0;"] == ["killed"], run.output


@pytest.mark.parametrize("other", ['"k", (4,), (4,), None', '"k", (4,), (2,), (4,)', '"other", (4,), (2,), None'])
def test_launches_on_the_same_buffers_are_told_apart_by_their_shape_and_kernel(project, other):
    """With no mutant all give the same. The mutant shows only in the second."""
    kernel = """
    double scaled(double x, int shows) { return shows ? x * 3.0 / 3 : x; }
    __kernel void k(__global double *x) {
        size_t at = get_global_id(0) - get_global_offset(0);
        x[at] = scaled(x[at], get_local_size(0) == get_global_size(0) || get_global_offset(0));
    }
    __kernel void other(__global double *x) { x[get_global_id(0)] = scaled(x[get_global_id(0)], x != 0); }
    """
    tests = f"""
    def test_both():
        for name, threads, group, offset in (("k", (4,), (2,), None), ({other})):
            cl.Kernel(program, name)(queue, threads, group, x := buffer(1, 2, 3, 4), global_offset=offset)
            assert held(x) == [1, 2, 3, 4]
    """
    assert by_change(mutate(project, kernel, tests))["3 made 4"] == "killed"


def test_a_kernel_that_reads_past_its_buffer_is_measured_where_the_test_has_put_it(project):
    tests = """
    def test_part():
        whole = buffer(0, 2)
        cl.Kernel(program, "k")(queue, (1,), None, whole.get_sub_region(0, 8))
        assert held(whole)[0] == 2
    """
    run = mutate(project, "__kernel void k(__global double *x) { *x = fmin(x[1], 50.0); }", tests)
    assert [mutant["kernelbite"]["change"] for mutant in run.mutants] == [0], run.output


def test_a_mutant_does_not_survive_a_test_that_expects_a_finding(project):
    """The test fails with it, and its control has the finding, so there is no verdict."""
    tests = """
    from kernelbite.devices.faults import listening
    from kernelbite.devices.opencl.oclgrind import report_news

    def test_strays():
        with listening() as findings:
            cl.Kernel(program, "k")(queue, (1,), None, buffer(2), np.int32(4)).wait()
            report_news()
        assert findings
    """
    project.environment["KERNELBITE_DEVICE"] = "oclgrind"
    run = mutate(
        project, "__kernel void k(__global double *x, int n) { if (n + n == 8) x[n] = *x; }", tests, "arithmetic"
    )
    assert list(run.verdicts().values()) == ["not run"], run.output


def test_a_crash_of_the_replay_alone_is_no_kill(project):
    project.write(
        "site/sitecustomize.py",
        """
        import os
        from kernelbite.mutants.hosts.recordings import Recordings
        Recordings.remade = lambda *_: os.abort()
        """,
    )
    project.environment["PYTHONPATH"] = str(project.root / "site")
    tests = """
    def test_length():
        assert len(run(cl.Kernel(program, "triple"), np.ones(4))) == 4
    """
    project.write("test_it.py", HEAD + textwrap.dedent(tests))
    run = project.run("mutate", "--operator", "arithmetic")
    assert list(run.verdicts().values()) == ["survived"], run.output


def test_a_program_is_not_built_again_for_each_crash(project):
    """Each worker has run the tests of one module, and meets the mutants of both."""
    log = project.scratch / "log"
    project.write(
        "site/sitecustomize.py",
        f"""
        import os
        from kernelbite.devices.opencl.device import OpenCLDevice
        from kernelbite.mutants.hosts.planter import Planter
        build, launch = OpenCLDevice._build, Planter.launch

        def noted(self, source):
            with open({str(log)!r}, "a") as file:
                print(source.digest, file=file)
            return build(self, source)

        def dying(self, *args):
            launch(self, *args)
            if self._planting.planted:
                os.abort()

        OpenCLDevice._build, Planter.launch = noted, dying
        """,
    )
    project.environment["PYTHONPATH"] = str(project.root / "site")
    project.write("kernel.cl", "__kernel void triple(__global int *x, __global int *y, int n) { *y = n * 3 * SIZE; }")
    for number in (1, 2):
        text = f"""
        import numpy as np, pyopencl as cl, pytest, time
        from host import build, run

        @pytest.mark.parametrize("size", range(1, 7))
        def test_it(size):
            time.sleep(0.05)
            assert run(cl.Kernel(build(["-DSIZE={number}"]), "triple"), np.ones(size)).any()
        """
        project.write(f"test_{number}.py", text)
    (project.root / "test_it.py").unlink()
    run = project.run("mutate", "--operator", "arithmetic", "--jobs", 2)
    assert list(run.verdicts().values()) == ["crashed"] * 2, run.output
    assert max(Counter(log.read_text().split()).values()) <= 3  # by one worker, and by the other and its first fork
