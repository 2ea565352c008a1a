"""Each finding on a kernel that has the fault, and silence on the sound patterns that look most like it."""

import signal
import threading

import numpy as np
import pytest

from kernelbite.core.errors import InputError
from kernelbite.devices.faults import KernelFault, listening
from kernelbite.devices.virtual.refusal import SimulationWarning, Unsupported

# One program holds them all, each behind its number, to save on compiling.
FAULTS = {
    "x[t + 1] = 1;": r"a write out of bounds at {0}: thread 63 of block 0 reaches byte 256 of `x`, which has 256 bytes",
    "y[t] = x[t - 1];": r"a read out of bounds at {0}: thread 0 of block 0 reaches byte -4 of `x`",
    "y[t] = x[t + 100000000];": r"a read out of bounds at {0}: thread 0 of block 0",
    "y[t] = *(int *)(size_t)x[0];": r"a read out of bounds at {0}: .* address 0x0",
    "int *p = s; p[t + 1] = 1;": r"a write out of bounds at {0}: .* byte 256 of shared `s`",
    "d[t] = 1;": r"a write out of bounds at {0}: thread 32 .* dynamic shared memory, which has 128 bytes",
    "atomicAdd(x + t + 1, 1);": r"a write out of bounds at {0}: thread 63",
    "y[t] = __ldg(x + t + 1);": r"a read out of bounds at {0}: thread 63",
    "int own[4] = {}; own[t % 5] = 1; y[t] = own[x[0]];": r"a write out .* at {0}: thread 4 .* byte 0 after the end",
    "y[t] = table[t];": r"a read out of bounds at {0}: thread 8 .* byte 32 of `table`",
    "((int4 *)(x + 2))[0] = make_int4(1, 2, 3, 4);": r"a misaligned access of 16 bytes at {0}: .* byte 8 of `x`",
    "((double *)(x + 1))[0] = 1;": r"a misaligned access of 8 bytes at {0}: .* byte 4 of `x`",
    "y[0] = t;": r"a race on byte 0 of `y`: thread 1 of block 0 writes it at {0}, and thread 0 .* wrote it at {0}",
    "y[0] += 1;": r"a race on byte 0 of `y`: thread 0 of block 0 writes it at {0}, and thread 31 .* read it at {0}",
    "y[t] = blockIdx.x;": r"a race on byte 0 of `y`: thread 0 of block 1 writes .* thread 0 of block 0 wrote",
    "if (blockIdx.x) y[t] = 1; else s[t] = y[t];": r"a race .* block 1 writes it at {0}, .* block 0 read it at {0}",
    "use(y[t % 7 * 9]); if (blockIdx.x && t == 63) y[54] = 1;": r"a race on byte 216 of `y`: .* of block 0 read it",
    "if (!blockIdx.x) y[63 - t] = t; else if (!t) use(y[23]);": r"a race on byte 92 .* thread 40 of block 0 wrote it",
    "if (!blockIdx.x && t % 3) ((short *)y)[2 * t + 1] = 1; if (blockIdx.x) use(((char *)y)[175]);": (
        r"a race on byte 175 of `y`: .* thread 43 of block 0 wrote it"
    ),
    "if (!blockIdx.x) for (int i = 0; i < 400; i++) use(y[(i ? t % 9 : t) + x[0]]); else y[60] = 1;": (
        r"a race on byte 240 of `y`: .* thread 60 of block 0 read it"
    ),
    "if (blockIdx.x || t > 2) return; if (t < 2) use(y[0]); if (t) __syncwarp(6); if (t < 2) __syncwarp(3);"
    " if (t == 2) y[0] = 1;": r"a race on byte 0 of `y`: thread 2 .* thread 0 of block 0 read it",
    "counter++;": r"a race on byte 0 of `counter`",
    "atomicAdd(y, 1); x[t] = y[0];": r"a race on byte 0 of `y`: .* atomically update",
    "if (t < 32) { volatile int *v = s; v[t] = t; v[t] += v[t ^ 1]; }": r"a race on byte \d of shared `s`",
    "s[t] = t; __syncwarp(); s[t] += s[t ^ 32];": r"a race on byte \d+ of shared `s`",
    "s[t] = t; __syncwarp(t & 1 ? 0xaaaaaaaa : 0x55555555); use(s[t ^ 1]);": r"a race",
    "s[t] = t; __shfl_xor_sync(~0u, t, 1); use(s[t ^ 1]);": r"a race on byte \d of shared `s`",
    "((char *)s)[t] = t; if (t == 9) s[0] = 1;": r"a race on byte [0-3] of shared `s`",
    "if (t) s[t] = 1; __syncthreads(); use(s[63 - t]);": r"never written at {0}: thread 63 of block 0 reads byte 0 of",
    "if (!blockIdx.x) s[t] = 1; __syncthreads(); use(s[t]);": r"never written at {0}: thread 0 of block 1",
    "atomicAdd(s, 1);": r"never written at {0}",
    "if (t == x[0]) s[0] = 1; __syncthreads(); int4 v = *(int4 *)s; use(v.x + v.y + v.z + v.w);": r"byte 4 of shared",
    "if (t == x[0]) s[9] = 0; atomicAdd(s + 9, 1);": r"a race .* thread 1 of block 0 atomically updates it at {0}",
    "if (!t && !blockIdx.x) y[3] = 0; __syncthreads(); atomicAdd(y + 3, 1);": r"a race .* of block 1 atomically",
    "if (!t) { atomicAdd(y + 5, 1); if (blockIdx.x) use(y[5]); }": r"a race .* thread 0 of block 0 atomically updated",
    "use(x[0] ? 5 : 2 * s[7] + t);": r"never written at {0}: thread 0 of block 0 reads byte 28",
    "if (t & 1) other_barrier(); else __syncthreads();": r"not all threads reach at {0}: .* waits at kernel.cu:3",
    "if (t % 32 < 16) __syncwarp(); __syncthreads();": r"a warp call that not all lanes .* reach at {0}: thread 0",
    "__syncwarp(1);": r"mask 0x00000001 leaves out its caller, in thread 1 of block 0 at {0}",
    "assert(t != 7);": r"a failed assert\(t != 7\), in thread 7 of block 0 at {0}",
    "__trap();": r"a trap, in thread 0 of block 0 at {0}",
}
SOUND = {
    "all store the same value": "y[0] = 7; s[0] = 7; use(s[0]);",
    "a barrier after global reads": "y += blockIdx.x * 32; int v = y[t / 2]; __syncthreads();"
    " if (t < 32) y[31 - t] = v + t;",
    "neighbouring bytes": "((char *)s)[t] = t; ((short *)y)[blockIdx.x * 64 + t] = 1;",
    "a warp's barrier": "s[t] = t; __syncwarp(); use(s[t ^ 31]);",
    "barriers of half a warp": "s[t] = t; __syncwarp(t & 16 ? 0xffff0000 : 0xffff); use(s[t ^ 15]);",
    "a shuffle after the reads": "s[t] = t; __syncthreads(); s[t] = __shfl_xor_sync(~0u, s[t ^ 1], 2);",
    "a lock": "while (atomicCAS(x, 0, 1)); __threadfence(); y[0] += 1; __threadfence(); atomicExch(x, 0);",
    "waiting for a later thread": "volatile int *v = x + blockIdx.x; if (t == 63) *v = 1; else while (!*v);",
    "a load that the compiler makes before its test": "for (int i = 0; i < x[0] + 3; i++) { int v = t;"
    " if (i > 0) v += s[1]; __syncthreads(); if (t == 63) s[1] = v; __syncthreads(); use(v); }",
    "a load that the compiler takes out of a loop": "if (!t) for (int i = 0; i <= x[0]; i++) s[2] = x[i]; int v = 0;"
    " for (int i = 0; i < x[1] + 5; i++) if (!t) v += s[2] * i; use(v);",
    "a load that the compiler widens": "int4 *p = (int4 *)s; if (t < 16) p[t] = {1, 2, 3, 4}; __syncthreads();"
    " int4 q = p[(t + 1) % 16]; if (t < 16) p[t].w = q.x + q.y + q.z;",
    "a maximum by atomicCAS": "int old = *y;"
    " for (int was; t * 37 % 64 > old && (was = old) != (old = atomicCAS(y, was, t * 37 % 64)););",
    "an exchange as the first write": "if (!t) atomicExch(s + 3, 7); __syncthreads(); use(s[3]);",
    "a struct with padding": "P *p = (P *)s; if (t < 4) p[t].a = 1; __syncthreads(); use(first(p[t % 4]));",
}
DOUBTS = {
    "if (t < 40) __syncthreads();": "thread 40 of block 0 has ended before the barrier",
    "use(max(t, (int)-__int_as_float(0x7f800000)));": "converts a float to an integer that cannot hold it",
    "use(t / x[0]);": "divides an integer by zero",
    "if (t < 4) use(__shfl_sync(15, t, 9));": "shuffles from lane 9, which takes no part",
}
REFUSED = {
    "use(tex1Dfetch<int>(1, t));": r"the instruction tex.1d.v4.s32.s32, at {0}",
    'asm volatile("mov.u32 %0, %%pm0;" : "=r"(t));': r"the register %pm0, at {0}",
    "use(malloc(t) != 0);": "malloc in a kernel, at {0}",
    "if (blockIdx.x) atomicExch(x, 1); else while (!atomicAdd(x, 0));": "a thread that waits for a later block",
    "do { __syncthreads(); if (!t) s[4] = *(volatile int *)x; __syncthreads(); } while (!s[4]);": (
        "a thread that waits for a later block"
    ),
    "use(deep(x[0] + 1));": "a thread that needs more than 32 KiB of stack",
}
HEAD = """__device__ int counter; __constant__ int table[8]; struct P { int a; double b; };
__device__ __noinline__ void use(int value) { volatile int kept = value; }
__device__ void other_barrier() { __syncthreads(); }
__device__ __noinline__ int first(P p) { return p.a; }
__device__ int deep(int n) { volatile int room[64]; room[n % 64] = n; return n ? deep(n + 1) + room[n % 64] : 0; }
KERNEL(int *x, int *y, int which) {
__shared__ __align__(16) int s[64]; extern __shared__ int d[]; int t = threadIdx.x;"""
ENDLESS, PARTED = "for (;;) use(t);", "if (t & 1) other_barrier(); else __syncthreads();"
BODIES = [*FAULTS, *SOUND.values(), *DOUBTS, *REFUSED, ENDLESS]
PROGRAM = "\n".join([HEAD, *(f"if (which == {number}) {{ {body} }}" for number, body in enumerate(BODIES)), "}"])


def place(body):
    return rf"kernel\.cu:{HEAD.count(chr(10)) + 2 + BODIES.index(body)}\b"


@pytest.fixture
def run(sim, launch):
    def run(body):
        arrays = np.zeros(64, np.int32), np.zeros(64, np.int32)
        return launch(sim, PROGRAM, *arrays, np.int32(BODIES.index(body)), grid=(2,), block=(64,), shared=128)

    return run


@pytest.mark.parametrize("body", FAULTS)
def test_a_fault_is_found_with_its_line(run, body):
    with pytest.raises(KernelFault, match=FAULTS[body].format(place(body))) as caught:
        run(body)
    assert body in str(caught.value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SOUND)
def test_no_false_alarm(run, name):
    with listening() as findings:
        _, y = run(SOUND[name])
    assert findings == []
    assert name != "a lock" or y[0] == 128


@pytest.mark.parametrize("body", DOUBTS)
def test_what_a_gpu_may_do_otherwise_draws_a_warning(run, body):
    with pytest.warns(SimulationWarning, match=f"{DOUBTS[body]},? at {place(body)}"):
        run(body)


@pytest.mark.parametrize("body", REFUSED)
def test_what_cannot_be_run_is_refused_by_name(run, body):
    with pytest.raises(Unsupported, match="cuda-sim lacks " + REFUSED[body].format(place(body))):
        run(body)


def test_ctrl_c_ends_an_endless_kernel(run):
    run(SOUND["a lock"])
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            run(ENDLESS)
    finally:
        signal.signal(signal.SIGINT, former)
    assert run(SOUND["a lock"])[1][0] == 128


@pytest.mark.parametrize(
    ("skipped", "quiet", "loud"),
    [
        ("races", "y[0] = t;", "atomicAdd(s, 1);"),
        ("unwritten", "atomicAdd(s, 1);", "y[0] = t;"),
        ("bounds, races", "x[t + 1] = 1;", PARTED),
        ("barriers", PARTED, "x[t + 1] = 1;"),
        ("all", "y[0] = t;", "y[t] = *(int *)(size_t)x[0];"),
    ],
)
def test_a_check_can_be_turned_off_alone(run, monkeypatch, skipped, quiet, loud):
    monkeypatch.setenv("KERNELBITE_SIM_SKIP", skipped)
    run(quiet)
    with pytest.raises(KernelFault, match=place(loud)):
        run(loud)


def test_a_misspelt_check_is_named(run, monkeypatch):
    monkeypatch.setenv("KERNELBITE_SIM_SKIP", "race")
    with pytest.raises(InputError, match="not 'race'"):
        run("y[0] = t;")


def test_another_buffer_is_in_bounds_only_through_a_pointer(sim, launch):
    code = "KERNEL(int **table, long long distance) { (distance ? (int *)table + distance : table[0])[0] = 5; }"
    other = sim.asarray(np.zeros(1, np.int32))
    launch(sim, code, np.uint64([other.data.ptr]), np.int64(0))
    assert other.get() == 5
    table = sim.asarray(np.uint64([0]))
    with pytest.raises(KernelFault, match="a write out of bounds"):
        launch(sim, code, table, np.int64((other.data.ptr - table.data.ptr) // 4))
