"""Each way in which pyopencl makes and launches a kernel meets the mutant, or is named. None is blamed on it."""

import subprocess
import sys
import textwrap

import pytest

KERNEL = """
__kernel void floored(__global float2 *y, float low) {
    size_t i = get_global_id(0);
    y[i].y = y[i].x - low;
    y[i].x = fmax(y[i].x, low);
}
"""

HEAD = """
from concurrent.futures import ThreadPoolExecutor
import threading

import numpy as np
import pyopencl as cl
import pytest
from host import build, context, queue

DONE = cl.command_execution_status.COMPLETE
X, LOW = np.float32([1, 0, 9, 0]), np.float32(4)
program = build()
bites = pytest.mark.bites("call", kernel="floored")

def new():
    return cl.Kernel(program, "floored"), cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=X)

def floors(y, queue=queue, **options):
    # The differences are never looked at.
    out = np.empty_like(X)
    cl.enqueue_copy(queue, out, y, **options)
    return out[::2].tolist()
"""

WAYS = """
@bites
def test_value_reused():
    for low in (np.array(LOW), bytearray(LOW.tobytes())):
        kernel, y = new()
        kernel.set_args(y, low)
        np.frombuffer(low, np.float32)[0] = 50
        cl.enqueue_nd_range_kernel(queue, kernel, (2,), (1,))
        assert floors(y) == [4, 9]

@bites
def test_clone():
    kernel, y = new()
    kernel.set_args(y, LOW)
    clone = kernel.clone()
    kernel.set_arg(1, np.float32(50))
    cl.enqueue_nd_range_kernel(queue, clone, (2,), (1,))
    assert floors(y) == [4, 9]

@bites
def test_offset_and_profile():
    kernel, y = new()
    timed = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    event = kernel(timed, (1,), (1,), y, np.float32(10), global_offset=(1,))
    event.wait()
    assert event.command_type == cl.command_type.NDRANGE_KERNEL and event.profile.end > event.profile.start
    assert floors(y) == [1, 10]

@bites
def test_shared_virtual_memory():
    y = cl.fsvm_empty_like(context, X)
    y[:] = X
    new()[0](queue, (2,), (1,), cl.SVM(y), LOW).wait()
    assert y[::2].tolist() == [4, 9]

@bites
def test_out_of_order():
    kernel, y = new()
    loose = cl.CommandQueue(context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    assert floors(y, loose, wait_for=[kernel(loose, (2,), (1,), y, LOW)]) == [4, 9]

@bites
def test_input_written_before_the_gate_opens():
    (kernel, y), gate = new(), cl.UserEvent(context)
    kernel(queue, (2,), (1,), y, LOW, wait_for=[gate])
    kernel.set_arg(1, np.float32(50))
    cl.enqueue_copy(cl.CommandQueue(context), y, np.float32([7, 0, 2, 0]))
    gate.set_status(DONE)
    assert floors(y) == [7, 4]

@bites
def test_behind_a_held_copy_while_another_gate_stays_shut():
    (kernel, y), gate, other = new(), cl.UserEvent(context), cl.UserEvent(context)
    copy = cl.enqueue_copy(queue, y, np.float32([7, 0, 2, 0]), wait_for=[gate], is_blocking=False)
    kernel(queue, (2,), (1,), y, LOW)
    threading.Timer(0.01, gate.set_status, [DONE]).start()
    try:
        assert floors(y) == [7, 4]
    finally:
        other.set_status(DONE)

@bites
def test_threads():
    def work(low):
        (kernel, y), own = new(), cl.CommandQueue(context)
        for _ in range(5):
            kernel(own, (2,), (1,), y, np.float32(low))
        return floors(y, own)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(2, 6))) == [[low, 9] for low in range(2, 6)]

def test_binary_and_linked():
    text = "__kernel void %s(__global float *y) { y[0] = 2; }"
    binaries = cl.Program(context, text % "loaded").build().binaries
    loaded = cl.Program(context, context.devices, binaries).build().loaded
    linked = cl.link_program(context, [cl.Program(context, text % "linked").compile()]).linked
    for kernel in (loaded, linked):
        kernel(queue, (1,), (1,), y := new()[1])
        assert floors(y) == [2, 9]
"""


def test_every_way_kills_what_it_looks_at_and_nothing_else(project):
    project.write("kernel.cl", KERNEL)
    project.write("test_it.py", HEAD + WAYS)
    run = project.run("gate", "--operator", "call", "--operator", "arithmetic")
    assert set(run.verdicts("call").values()) == {"killed"}, run.output
    assert set(run.verdicts("arithmetic").values()) == {"survived"}, run.output
    (mutant,) = [mutant for mutant in run.mutants if mutant["mutatorName"] == "call"]
    assert len(set(run.killers(mutant))) == WAYS.count("@bites"), run.output
    (unhooked,) = [note for note in run.report["kernelbite"]["notes"] if "cannot be hooked" in note]
    assert ": loaded" in unhooked and ": linked" in unhooked


def test_a_launch_that_cannot_be_taken_over_leaves_its_mutants_not_run(project):
    project.environment["KERNELBITE_DEVICE"] = "oclgrind"
    project.write("kernel.cl", KERNEL)
    project.write(
        "test_it.py",
        HEAD
        + textwrap.dedent("""
        def test_it():
            (kernel, y), gate = new(), cl.UserEvent(context)
            kernel(queue, (2,), (1,), y, LOW, wait_for=[gate])
            gate.set_status(DONE)
            assert floors(y) == [4, 9]
        """),
    )
    run = project.run("mutate", "--operator", "call")
    assert list(run.verdicts().values()) == ["not run"], run.output
    assert "behind a UserEvent" in run.mutants[0]["statusReason"]


WATCHED = """
import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pyopencl.tools

from kernelbite.devices.registry import get_device
from kernelbite.mutants.hosts.pyopencl.host import HOST

queue = get_device("opencl").queue
context, seen = queue.context, []
TEXT = "kernel void k(global int *a, global int *b) { *a = N; }"

def launch(device, launch, plain):
    device.execute(launch)
    seen.append([memory.owner and weakref.ref(memory.owner) for memory in launch.args])

interceptor = SimpleNamespace(built=lambda device, source: None, launch=launch)
programs = SimpleNamespace(claim=lambda text, older: True)
HOST.install(SimpleNamespace(programs=programs, interceptor=interceptor, lock=threading.RLock()))

def build(*options):
    return cl.Program(context, TEXT).build(list(options))

def run(kernel, *buffers):
    buffers, out = buffers or [cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)] * 2, np.empty(1, np.int32)
    kernel(queue, (1,), (1,), *buffers)
    cl.enqueue_copy(queue, out, buffers[0])
    return out[0]
"""

CHECKS = {
    "an owner lives as long as its allocation": """
kernel = build("-DN=1").k
whole = cl.Buffer(context, cl.mem_flags.READ_WRITE, 8192)
part = whole[4096:]
run(kernel, whole, part)
one, other = seen.pop()
assert one() is other() is not None
del whole
assert one()
del part
assert not one()

pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
block = pool(64)
address = block.int_ptr
run(kernel, block, cl.Buffer(context, cl.mem_flags.READ_WRITE, 4))
first, temporary = seen.pop()
assert first() and not temporary()
block.release()
again = pool(64)
run(kernel, again, again)
assert again.int_ptr == address and not first() and seen.pop()[0]()

foreign = cl.Buffer.from_int_ptr(again.int_ptr)
run(kernel, foreign, foreign)
assert seen.pop() == [None, None]
""",
    "a program keeps its own options, to the letter": """
options = [["-DN='7'"], ['-DN="3 + 4"', "-I", '"/no such/folder"'], ["-DN=1"]]
for given in options:
    plain = cl._cl._Program(context, TEXT).build(" ".join(given).encode())
    assert run(build(*given).k) == run(cl.Kernel(plain, "k"))
assert len(seen) == len(options)
assert run(build("-DN=1").build(["-DN=2"]).k) == 2
assert run(build("-DN=1").k) == 1
""",
}


@pytest.mark.parametrize("check", CHECKS)
def test_what_the_hooks_hand_over(check):
    done = subprocess.run([sys.executable, "-c", WATCHED + CHECKS[check]], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
