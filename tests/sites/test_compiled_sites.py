"""Files that nvcc builds: what is cut out for a kernel, and the mutants of launches. No compiler runs."""

import subprocess
from pathlib import Path

import pytest

from kernelbite.core.c_lexer import lex
from kernelbite.devices.compiled import compiler, symbols
from kernelbite.devices.nvcc.compiles import Compile
from kernelbite.mutants.hosts.nvcc._launches import _representatives
from kernelbite.mutants.hosts.nvcc._options import options_of
from kernelbite.mutants.hosts.nvcc.building import switched_launches
from kernelbite.mutants.languages.c.compiled import _includes
from kernelbite.mutants.languages.c.compiled._neighbours import words_used
from kernelbite.mutants.languages.c.compiled._slicing import Slicer
from kernelbite.mutants.languages.c.compiled.files import kernels_defined, units_among
from kernelbite.mutants.languages.c.compiled.launches import HostFile
from kernelbite.mutants.languages.c.dialects import DIALECTS
from kernelbite.mutants.languages.c.parse.tokens import Token

KERNEL = "__global__ void k(float *x) { x[0] = used(x[1]); }"


def tokens_of(*pieces):
    """A piece that starts with `#` is one token, as after preprocessing."""
    words = ([piece] if piece.startswith("#") else [one.text for one in lex(piece)] for piece in pieces)
    return [Token(text, ()) for some in words for text in some]


def joined(tokens):
    return " ".join(token.text for token in tokens)


@pytest.mark.parametrize(
    "needed",
    [
        "__device__ float used(float x) { return x; }",
        "template <class T, int N = (1 > 2)> __host__ __device__ auto used(T x) -> decltype(x) { return x; }",
        "constexpr int size = 4, other{2}; static __constant__ float table[size]; C10_DEVICE int used() { table; }",
        "typedef struct __align__(16) { float a; } used;",
        "enum class Kind : int { one, used = 2 };",
        "__device__ float f(float); typedef float (*fn)(float); __device__ fn used = f;",
        "__device__ float (*used)(float);",
        "struct used : Base<int> { __device__ used(int a) : x{a}, y(a) {} int x, y; };",
        "template <int N> struct used; template <> struct used<4> { using Type = int; };",
        "struct used { __device__ float f() const; }; __device__ float used::f() const { return 1; }",
        "__device__ float2 operator+(float2 a, float2 b) { return a; }",
        "namespace a::b { inline namespace c { namespace used = cooperative_groups; } } using namespace a;",
        'extern "C" { __device__ float used(float); }',
    ],
)
def test_what_a_kernel_names_is_kept_and_host_code_is_not(needed):
    host = """
        float x; std::vector<std::pair<int, int>> table{{1, 2}}; dim3 used_too(1, 2);
        torch::Tensor used(torch::Tensor x) { k<<<1, 1>>>(x); return x; }
        template <class T> struct Unused { __device__ T f(); };
        __global__ void __launch_bounds__(32) another() {}
        template void launch<float>(float *);
        PYBIND11_MODULE(name, m) { m.def("k", [](int) {}); }
    """
    kept = Slicer(tokens_of(host, needed, host, KERNEL, host)).device_code("k", ())
    assert joined(kept) == joined(tokens_of(needed, KERNEL))


def test_a_class_loses_its_host_methods_and_keeps_what_gives_it_its_size():
    host, rest = "used(torch::Tensor t) : x(1) {} bool operator<(used) const;", "virtual void f(); used() = default;"
    kept = Slicer(tokens_of("class used { public:", host, rest, "int x; };", KERNEL)).device_code("k", ())
    assert joined(kept) == joined(tokens_of("class used { public:", rest, "int x; };", KERNEL))


def test_what_host_code_uses_too_is_told_from_what_only_kernels_use():
    shared = "constexpr int tile = 4; struct T { static const int size = tile; }; __host__ __device__ int up() {}"
    alone = "constexpr int lanes = 32; __host__ __device__ int down() {} __device__ int size() {}"
    main = "int main() { k<<<up(), T::size>>>(); }"
    assert joined(Slicer(tokens_of(shared, alone, KERNEL, main)).host_code()) == joined(tokens_of(shared, main))


def test_a_variable_that_can_change_is_told_from_a_constant():
    changing = "constexpr int n = 2; __constant__ float a[n]; __device__ const int *b; static __managed__ int c = 1;"
    slicer = Slicer(tokens_of(changing, "__constant__ const int d[1] = {2 * 2}; __device__ int *const e = 0;", KERNEL))
    assert joined(slicer.variables()) == joined(tokens_of(changing)) and slicer.constants == {"d", "e"}


def test_what_other_sources_host_code_takes_from_a_header_is_found(tmp_path):
    texts = {
        "inc/ops.h": "#define LIMIT (2 * HALF)\n#ifdef __CUDA_ARCH__\nlanes\n#else\nslow\n#endif\ndepth",
        "test.cpp": '#include "inc/ops.h"\nTEST(A, B) { check(curve(LIMIT)); }',
        "other.cu": "#include <ops.h>\n__global__ void __launch_bounds__(8) k() { lanes; }\n__global__ void j();",
        "branches.cpp": '#include "ops.h"\n#if A\nvoid f() {\n#else\nvoid g() {\n#endif\ntile; }',
        "apart.cpp": "int main() { return depth; }",
    }
    (tmp_path / "inc").mkdir()
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    (words,) = words_used([tmp_path / "inc/ops.h"], units_among([tmp_path / name for name in texts])).values()
    assert {"curve", "HALF", "tile", "slow"} <= words and words.isdisjoint({"lanes", "depth"})
    assert kernels_defined([tmp_path / "other.cu"]) == {"k"}
    shared = "constexpr int base = 1; __host__ __device__ int curve() { return base; }"
    slicer = Slicer(tokens_of(shared, "constexpr int lanes = 32;", KERNEL))
    assert joined(slicer.host_code(lambda _: words)) == joined(tokens_of(shared))


@pytest.mark.parametrize(
    ("code", "present", "absent"),
    [
        ("using namespace at; float", {"math.h"}, {"c10/util/Half.h", "cub/cub.cuh", "ATen/cuda/Atomic.cuh"}),
        ("cub::Sum __half", {"cub/cub.cuh", "cuda_fp16.h"}, {"c10/util/Half.h"}),
        ("torch::PackedTensorAccessor32", {"ATen/core/TensorAccessor.h", "ATen/cuda/Atomic.cuh"}, {"cub/cub.cuh"}),
    ],
)
def test_a_kernel_is_first_tried_with_only_the_headers_that_it_names(code, present, absent):
    headers = ("math.h", "torch/extension.h", "ATen/cuda/Atomic.cuh", "iostream", "cub/cub.cuh")
    tokens = tokens_of(*(f"#include <{header}>" for header in headers), code)
    light, whole = _includes.choices(tokens, ())
    included = {token.text[10:-1] for token in light if token.text.startswith("#")}
    assert whole == tokens and present <= included and included.isdisjoint({*absent, "torch/extension.h", "iostream"})


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("k<<<(n + 255) / 256, 256>>>();", ["n / 256"]),
        ("int g = (a * b + t.x - 1) / t.x; k<T, 2><<<g, t, 0, s>>>();", ["(a * b) / t.x"]),
        ("int g = (n + (b - 1)) / b, h = (m + b - 1) / b; k<<<std::min<int>(g, 9), b>>>();", ["n / b"]),
        ("k<<<(x.size(1) + 31) / 32, ((a + b) + 7) / 8>>>();", ["x.size(1) / 32"]),
        ("k<<<(n - 1) / b + 1, b>>>();", ["n / b"]),
        ("dim3 g; if (a) g.x = ceil_div(n, 2 * b); else g.y = at::cuda::ATenCeilDiv(n, b); k<<<g, b>>>();",
         ["n / b", "n / (2 * b)"]),
        ("k<<<std::ceil(n / 2.0), b>>>();", ["std::floor(n / 2.0)"]),
        ("DISPATCH(t, [&] { dim3 g(w, h); k<<<g, dim3(8, 8)>>>(); });", ["h", "w"]),
        ("k<<<1, b, b * sizeof(float)>>>();", ["(b * sizeof(float)) / 2"]),
        ("k<<<(n + 1) / 3, (m + 31) / 32>>>();", []),
        ("constexpr int g = (N + 31) / 32; k<<<g, 32>>>();", []),
        ("int g = (n + 31) / 32; } void other(int g) { k<<<g, 32>>>();", []),
    ],
)  # fmt: skip
def test_the_mutants_of_a_launch(code, expected):
    sites = HostFile(f"void f() {{ {code} }}").sites()
    assert [instead for site in sites for _, instead in site.change.swaps] == expected


def test_the_switch_gives_each_launch_its_mutant_and_moves_no_line(tmp_path):
    (tmp_path / "main.cu").write_text('#include "start.h"\nint main() { start(10); }\n')
    (tmp_path / "start.h").write_text(
        "void start(int n) {\n dim3 grid((n + 3) /\n 4, 7);\n k<<<grid, 4, 64>>>(__LINE__);\n}\n"
    )
    texts = switched_launches(Compile(tmp_path / "main.cu", (), tmp_path, Path("nvcc"), 80))
    keys = [site.key for site in HostFile((tmp_path / "start.h").read_text()).sites()]
    program = f"""
        #include <cstdio>
        #include <cstring>
        struct dim3 {{ int x, y; dim3(int x, int y) : x(x), y(y) {{}} }};
        void k(dim3 grid, int, int bytes, int line) {{ printf("%d %d %d %d,", grid.x, grid.y, bytes, line); }}
        {texts[tmp_path / "start.h"].replace("<<<", "(").replace(">>>(", ", ")}
        const char *on;
        extern "C" int kernelbite_site(const char *key) {{ return !strcmp(key, on); }}
        int main(int count, char **keys) {{ while (count--) on = *keys++, start(10); }}
    """
    subprocess.run(["g++", "-x", "c++", "-", "-o", tmp_path / "a"], input=program, text=True, check=True)
    printed = subprocess.check_output([tmp_path / "a", *keys], text=True)
    assert (len(texts), printed) == (1, "3 7 64 4,2 7 64 4,7 3 64 4,3 7 32 4,")


def test_a_builds_flags_become_options_that_are_good_anywhere():
    flags = "-I inc,/b --system-include=sys -D A=1,B -DC=f(1,2) -O3 -Werror all-warnings -Xcompiler -fPIC,-DH,-fopenmp"
    flags += " --std c++20 -fmad=false --use_fast_math"
    assert options_of(Compile(Path("a.cu"), tuple(flags.split()), Path("/p"), Path("/nvcc"), 80)) == (
        *("/nvcc", "-I/p/inc", "-I/b", "-isystem=/p/sys", "-DA=1", "-DB", "-DC=f(1,2)", "-Xcompiler=-fopenmp", "-DH"),
        *("-std=c++20", "--fmad=false", "--use_fast_math"),
    )


def test_the_parser_gets_the_macros_that_a_project_undefines_after_torch(monkeypatch):
    monkeypatch.setattr(compiler, "surroundings", lambda options: compiler.Surroundings([], []))
    arguments, _ = DIALECTS["nvcc"].for_clang([], ("nvcc", "-DOFF", "-UON", "-UOFF", "-DON"))
    macros = [one for one in arguments if one.endswith(("ON", "OFF"))]
    assert subprocess.check_output(["g++", "-E", "-P", *macros, "-"], input="ON OFF", text=True).split() == ["1", "OFF"]


@pytest.mark.parametrize(
    ("symbol", "expression", "name", "types"),
    [
        ("plain", "plain", "plain", []),
        ("_ZN4demo1kEPKfi", "(void (*)(float const*, int)) demo::k", "k", ["float const*", "int"]),
        ("_ZN12_GLOBAL__N_11kI1PIifEEEvT_", "(void (*)(P<int, float>)) k<P<int, float> >", "k<P<int, float> >",
         ["P<int, float>"]),
        ("_Z1kIXadL_Z3sumfEEEvv", "(void (*)()) k<&sum>", "k<&sum>", []),
    ],
)  # fmt: skip
def test_a_symbol_is_spelled_as_code_that_names_it(symbol, expression, name, types):
    assert symbols.expression_for(symbol) == expression
    assert (symbols.launch_name(expression), symbols.parameter_types(expression)) == (name, types)


def test_the_kernels_that_call_through_a_pointer_are_found():
    plain, indirect = ".visible .entry a()\n{ ret; }\n", "b()\n{ p : .callprototype ()_ (); }\n"
    assert symbols.calling_by_address(plain) == set()
    assert symbols.calling_by_address(f"{plain}.entry {indirect}") == {"b"}
    assert symbols.calling_by_address(f".func {indirect}{plain}") == {"a"}


def test_a_template_is_listed_with_each_value_of_each_argument():
    instances = [f"_Z1kILb{a}ELb{b}EEvv" for a in (0, 1) for b in (0, 1)]
    listed = [symbols.launch_name(symbols.expression_for(one)) for one in _representatives([*instances, "plain"])]
    assert listed == ["k<false, false>", "k<true, true>", "plain"]
