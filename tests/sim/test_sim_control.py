"""Calls, jumps and waits, against plain Python. On a GPU, the same tests hold the GPU to them too."""

import numpy as np
import pytest

from kernelbite.core.errors import InputError
from kernelbite.devices.device import Launch
from kernelbite.devices.source import Source
from kernelbite.devices.virtual import memory
from kernelbite.devices.virtual.device import simulator
from kernelbite.devices.virtual.module import Module
from kernelbite.devices.virtual.refusal import Unsupported

T = np.arange(64)
HEAD = """struct P { char c; double d; short s[3]; };
__device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
__device__ int odd(int); __device__ __noinline__ int even(int n) { return n ? odd(n - 1) + n : 1; }
__device__ __noinline__ int odd(int n) { int own[4] = {n, 1, 2, 3}; return n ? even(n - 1) + own[n % 4] : 0; }
__device__ __noinline__ P doubled(P p, int by) { p.c *= 2, p.d *= 2, p.s[by % 3] *= 2; return p; }
__device__ __noinline__ void bump(int *own) { ++*own; }
__device__ __noinline__ int after_barrier(int *s, int t) { __syncthreads(); return s[63 - t]; }
__device__ int one_more(int x) { return x + 1; } __device__ int thrice(int x) { return 3 * x; }
__device__ int (*table[])(int) = {one_more, thrice};
struct Shape { __device__ virtual int sides() { return 0; } };
struct Square : Shape { __device__ int sides() override { return 4; } };
__device__ __noinline__ int sides(Shape *shape) { return shape->sides(); }
__device__ int numbers[] = {5, 6, 7}, *second = numbers + 1; __device__ const char *names[] = {"a", "bc"};
KERNEL(int *y, int which) { __shared__ int s[64]; int t = threadIdx.x, r = 0;"""


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def even(n):
    return odd(n - 1) + n if n else 1


def odd(n):
    return even(n - 1) + [n, 1, 2, 3][n % 4] if n else 0


def collatz(n):
    return 0 if n == 1 else 1 + collatz(3 * n + 1 if n % 2 else n // 2)


BODIES = {
    "r = fib(t % 12);": [fib(t % 12) for t in T],
    "r = even(t);": [even(t) for t in T],
    "P p = doubled({3, t * 0.5, {1, 10, 100}}, t); r = p.c + p.d + p.s[0] + p.s[1] + p.s[2];": 117 + T + 10 ** (T % 3),
    "r = t; if (t % 3) bump(&r);": T + (T % 3 > 0),
    "s[t] = t; r = after_barrier(s, t);": 63 - T,
    "r = table[t & 1](t);": np.where(T % 2, 3 * T, T + 1),
    "Shape a; Square b; r = sides(t % 5 ? &a : &b);": np.where(T % 5, 0, 4),
    "r = second[t % 3 - 1] + names[t & 1][0];": 5 + T % 3 + 97 + T % 2,
    "for (int n = t + 1; n > 1; r++) { if (n & 1) { n = 3 * n + 1; continue; } n /= 2; }": [collatz(t + 1) for t in T],
    # The halves of a warp come to two different shuffles.
    "if (t & 16) r = 2 * __shfl_xor_sync(~0u, t, 16); else { bump(&r); r += __shfl_xor_sync(~0u, -t, 16); }": np.where(
        T & 16, -2 * (T ^ 16), 1 + (T ^ 16)
    ),
    "r = t & 8 ? __ballot_sync(0xff00ff00, t & 1) : __ballot_sync(0x00ff00ff, t & 2);": np.int32(
        np.where(T & 8, 0xAA00AA00 - 2**32, 0x00CC00CC)
    ),
    "s[t] = t; __syncthreads(); int seen = s[0], old; do old = seen;"
    " while ((seen = atomicCAS(s, old, old + t)) != old); __syncthreads(); r = s[0];": T.sum(),
    'if (t < 32) { s[t] = t; asm volatile("bar.arrive 1, 64;" ::: "memory"); }'
    ' else { asm volatile("bar.sync 1, 64;" ::: "memory"); r = s[t - 32]; }': np.maximum(T - 32, 0),
    'asm("{ .reg .pred p; mov.u32 %0, 0; AGAIN: add.u32 %0, %0, 3; setp.lt.u32 p, %0, %1; @p bra AGAIN; }"'
    ' : "=r"(r) : "r"(t)); int more; asm("{ .reg .pred p; mov.u32 %0, (1 << 2) + 1; setp.eq.u32 p, %1, 0;'
    ' @!p bra AGAIN; mov.u32 %0, 0; AGAIN: }" : "=r"(more) : "r"(t)); r += more;': np.where(T, -(-T // 3) * 3 + 5, 3),
    'asm("{ TABLE: .branchtargets A, B; brx.idx %1, TABLE; A: mov.u32 %0, 7; bra END; B: mov.u32 %0, 9; END: }"'
    ' : "=r"(r) : "r"(t & 1));': 7 + T % 2 * 2,
    "for (long long end = clock64() + 100000; clock64() < end;) r = 1;": 1,
}
PROGRAM = "\n".join([HEAD, *(f"if (which == {n}) {{ {body} }}" for n, body in enumerate(BODIES)), "y[t] = r; }"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("which", range(len(BODIES)))
def test_each_thread_finds_its_way(cupy, sim, launch, which):
    if cupy is not sim:  # a GPU's threads have 1 KiB of stack unless more is asked for
        cupy.cuda.runtime.deviceSetLimit(cupy.cuda.runtime.cudaLimitStackSize, 8192)
    (y,) = launch(cupy, PROGRAM, np.zeros(64, np.int32), np.int32(which), block=(64,))
    np.testing.assert_array_equal(y, list(BODIES.values())[which])


def test_lanes_that_part_run_in_step_again(sim, launch, monkeypatch):
    """Some libraries count on it, and are not checked for races."""
    monkeypatch.setenv("KERNELBITE_SIM_SKIP", "races")
    code = """KERNEL(int *y) {
        __shared__ volatile int s[32];
        int t = threadIdx.x;
        s[t] = t;
        for (int turn = 0; turn < y[32]; turn++) {
            for (int n = 0; n < t % 5; n++) y[t] += n;
            s[t] = s[(t + 1) % 32];
        }
        y[t] = s[t];
    }"""
    (y,) = launch(sim, code, np.int32([0] * 32 + [7]), block=(32,))
    assert y[:32].tolist() == [(t + 7) % 32 for t in range(32)]


def test_printf(sim, launch, capfd):
    launch(sim, r'KERNEL(int n) { printf("%d %*.2f%% %s %lld %c\n", n, 5, 2.5f, "of", 1ll << 40, 65); }', np.int32(-3))
    assert capfd.readouterr().out == f"-3  2.50% of {1 << 40} A\n"


def ptx(body, bounds=""):
    head = f".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k(.param .u64 out) {bounds}"
    return f"{head} {{ .reg .f32 a, m, n, r; .reg .b64 p; .reg .pred q; ld.param.u64 p, [out]; {body} ret; }}"


def run(text, **options):
    out = memory.Allocation(8, written=True)
    Module(text, **options).kernel("k").launch((1, 1, 1), (1, 1, 1), [out.ptr.to_bytes(8, "little")])
    return out.bytes().view(np.float32)[0]


FUSED, ROUNDED = 2**-11 + 2**-24, 2**-11


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("add.f32 r, m, -1.0;", FUSED),
        ("sub.f32 r, 1.0, m;", -FUSED),
        ("neg.f32 n, m; add.f32 r, 1.0, n;", -FUSED),
        ("mov.f32 a, 0.0; bar.sync 0; sub.f32 r, m, 1.0;", FUSED),
        ("mul.f32 n, a, a; sub.f32 r, m, n;", 2**-24),
        ("mul.f32 n, a, a; sub.f32 r, n, m;", 2**-24),
        ("add.rn.f32 r, m, -1.0;", ROUNDED),
        ("add.ftz.f32 r, m, -1.0;", ROUNDED),
        ("add.f32 r, m, -1.0; st.global.f32 [p + 4], m;", ROUNDED),
        ("setp.lt.f32 q, a, 0.0; @q bra L; st.global.f32 [p + 4], a; L: add.f32 r, m, -1.0;", ROUNDED),
    ],
)
def test_a_product_is_fused_where_ptxas_fuses_it(body, expected):
    """The expectations were read from its machine code, with nvdisasm."""
    text = ptx(f"mov.f32 a, {1 + 2**-12}; mul.f32 m, a, a; {body} st.global.f32 [p], r;")
    assert run(text) == expected
    assert abs(run(text, fusing=False)) in (0, ROUNDED)


@pytest.mark.parametrize("instruction", ["frob.f32 r, a;", "add.frob.f32 r, a, a;", "add.f32 r, a;"])
def test_an_unknown_instruction_is_refused_by_name_when_a_thread_comes_to_it(instruction):
    with pytest.raises(Unsupported, match=f"cuda-sim lacks the instruction {instruction.split()[0]}, at"):
        run(ptx(instruction))
    assert run(ptx(f"st.global.f32 [p], 2.0; setp.eq.u64 q, p, 0; @q {instruction}")) == 2


@pytest.mark.parametrize(
    ("bounds", "registers", "most", "why"), [(".maxntid 64, 2", 8, 128, "launch bounds"), ("", 65, 896, "65 registers")]
)
def test_a_block_that_a_gpu_would_not_start(bounds, registers, most, why):
    kernel = Module(ptx("", bounds), registers={"k": registers}).kernel("k")
    kernel.launch((1, 1, 1), (most, 1, 1), [bytes(8)])
    with pytest.raises(InputError, match=why):
        kernel.launch((1, 1, 1), (most + 1, 1, 1), [bytes(8)])


def test_an_instrumented_kernel_is_made_to_fit_the_originals_block():
    text = """__device__ float state;
    extern "C" __global__ void k(volatile float *x) {
        float kept[90], total = 0;
        _Pragma("unroll") for (int i = 0; i < 90; i++) kept[i] = x[i];
        _Pragma("unroll") for (int i = 0; i < 90; i++) total = total * x[i] + kept[i] * kept[89 - i];
        _Pragma("unroll") for (int i = 0; i < 90; i++) total = total * x[i] + kept[i];
        if (threadIdx.x == 1023) state = total;
    }"""
    device, source = simulator(), Source("cuda", text)
    assert device.most_threads(source, "k") < 1024
    launch = Launch(source, "k", (1024,), (1024,), (device.upload(np.ones(90, "f4")),))
    launch, state = device.with_state(launch, "state", 4)
    device.execute(launch)
    assert device.download(state).view("f4") == 180
