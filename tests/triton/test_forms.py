"""Our forms of Triton kernels, compiled by Triton and run on the checker, with no torch and no driver."""

import dataclasses
import importlib.util
import warnings
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

from kernelbite.core.errors import CompileError
from kernelbite.devices.device import Launch
from kernelbite.devices.registry import checkers_for
from kernelbite.mutants.hosts._snapshots import Snapshots
from kernelbite.mutants.hosts.compiled import is_equivalent
from kernelbite.mutants.hosts.recordings import Recordings, differences
from kernelbite.mutants.languages import state
from kernelbite.mutants.languages.language import LANGUAGES, Origin
from kernelbite.mutants.languages.operators import OPERATORS
from kernelbite.mutants.safety.screen import NoChecker, checker_for

triton = pytest.importorskip("triton", reason="needs Triton: tox -e tests")

KINDS = {"float32": "*fp32", "float64": "*fp64", "bfloat16": "*bf16", "int32": "*i32", "int64": "*i64"}


class Kernel:
    """`k` of a module's text, compiled as `triton.compile` is asked to."""

    def __init__(self, folder, text, *arrays, operators=OPERATORS.names, compiled=False, **constants):
        from kernelbite.devices.triton.describing import describe

        path = folder / "kernel.py"
        path.write_text("import triton\nimport triton.language as tl\n" + text)
        spec = importlib.util.spec_from_file_location("kernel", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        signature = dict(zip(module.k.arg_names, [KINDS[array.dtype.name] for array in arrays], strict=False))
        values = {name: vars(module).get(value, value) for name, value in constants.items()}
        source = triton.compiler.ASTSource(module.k, signature | dict.fromkeys(constants, "constexpr"), values)
        metadata = SimpleNamespace(_asdict=lambda: {"num_warps": 1, "enable_fp_fusion": True})
        asm = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 80, 32)).asm if compiled else {}
        self.source = describe(SimpleNamespace(src=source, metadata=metadata, asm=asm), lambda _: True).source
        self.device, self._constants = checkers_for(self.source)[0].checker(self.source)[0], [None] * len(constants)
        self.program = LANGUAGES["triton"].analyse(self.source, self.device, Origin(folder), operators=operators)

    def site(self, description):
        return next(site for site in self.program.sites.values() if site.mutant.description == description)

    def run(self, source, *arrays, switch=0, budget=100, nudge=0):
        memories, words = [self.device.upload(array) for array in arrays], np.zeros(self.program.words, np.uint32)
        launch = Launch(source, "k", (32,), (32,), (*memories, *self._constants))
        launch, memory = self.device.with_state(launch, state.NAME, words.nbytes)
        words[[state.SWITCH, state.BUDGET, state.NUDGE]] = switch, budget, nudge
        self.device.write(memory, words)
        self.device.execute(launch)
        self.device.read(memory, words)
        self.left = [self.device.download(one).view(array.dtype) for one, array in zip(memories, arrays, strict=True)]
        return self.left[0], words


@pytest.mark.parametrize(("value", "replayable"), [("0.5", True), ("tl.exp", True), ("np.float64(0.5)", False)])
def test_a_launch_is_not_replayed_with_a_constant_that_only_its_own_process_has(tmp_path, value, replayable):
    text = f"import numpy as np\nGIVEN = {value}\n@triton.jit\ndef k(out, C: tl.constexpr):\n    tl.store(out, 0.0)\n"
    assert Kernel(tmp_path, text, np.zeros(1, np.float32), operators=(), C="GIVEN").program.replayable == replayable


def test_the_side_of_a_conditional_expression_that_the_constants_rule_out_is_not_reached(tmp_path):
    text = (
        "@triton.jit\ndef k(x, ON: tl.constexpr):\n    v = tl.load(x)\n    tl.store(x, (v * 5 if ON else v - 2) + 7)\n"
    )
    kernel = Kernel(tmp_path, text, x := np.float32([1]), operators=["constant", "comparison"], ON=False)
    found, words = kernel.run(kernel.program.switched(record=True), x)
    reached = {site.mutant.description: words[state.PROBES + site.probes[0]] for site in kernel.program.sites.values()}
    assert found == 6 and reached == {"5 made 6": 0, "the branch never taken": 0, "2 made 3": 1, "7 made 8": 1}


def test_a_launch_is_as_recorded_only_if_it_writes_what_the_original_wrote(tmp_path):
    """New memory holds zeros, so only the checker can tell that a store of zero was dropped."""
    kernel = Kernel(tmp_path, "@triton.jit\ndef k(out):\n    tl.store(out, 0.0)\n", np.zeros(1, np.float32))
    device, recordings = kernel.device, Recordings(tmp_path)
    launch = Launch(kernel.source, "k", (32,), (32,), (out := device.allocate(4),))
    never_written = {out: device.never_written(out)}
    recordings.add(device, launch, Snapshots(device, launch, lambda: device.execute(launch)), never_written)
    recordings.keep("test", launches=1)
    (recorded,) = recordings.of("test")
    again = recordings.remade(recorded)
    assert differences(recorded, again)
    device.execute(again)
    assert not differences(recorded, again)
    device.write(again.args[0], np.float32([-0.0]))
    assert recordings.change(recorded, kernel.program, differences(recorded, again)) is None  # the same value
    device.write(again.args[0], np.float32([0.25]))
    assert recordings.change(recorded, kernel.program, differences(recorded, again)) == 0.25
    recordings.keep("test", launches=2)  # one was made in another process
    assert recordings.of("test") == []


COUNT = """
@triton.jit
def k(out, ends):
    start, end, step = tl.load(ends), tl.load(ends + 1), tl.load(ends + 2)
    trips, last = start * 0, start * 0
    for i in %s:
        trips += 1
        last = i
    tl.store(out, trips)
    tl.store(out + 1, last)
"""


@pytest.mark.parametrize("kind", [np.int32, np.int64])
@pytest.mark.parametrize(("loop", "fixed"), [("range(start, end, step)", 0), ("tl.range(start, end, step=-3)", -3)])
def test_a_for_makes_pythons_iterations_and_none_past_its_budget(tmp_path, kind, loop, fixed):
    out, most = np.zeros(2, kind), int(np.iinfo(kind).max)
    kernel = Kernel(tmp_path, COUNT % loop, out, out, operators=[])
    wired = kernel.program.single(None)
    ends = [(0, 0), (5, 2), (0, 30), (0, 31), (-7, 8), (30, 0), (31, 0), (-most, most - 9), (most - 9, -most)]
    for start, end in ends:
        steps = range(start, end, fixed or 3)
        found, words = kernel.run(wired, out, np.array([start, end, 3], kind), budget=10)
        assert found.tolist() == [len(steps[:10]), steps[:10][-1] if steps else 0], (start, end)
        assert words[state.SPENT] == bool(steps[10:])
        assert np.flatnonzero(words[state.PEAK : state.PEAK + 33]).tolist() == [len(steps[:10]).bit_length()]
    for endless in [] if fixed else [(0, 5, 0), (0, 5, -1), (most - 5, most, 4)]:
        found, words = kernel.run(wired, out, np.array(endless, kind))
        assert (found[0], words[state.SPENT]) == (0, 1)


def test_whiles_and_the_loops_of_helpers_have_budgets_and_an_inner_loop_has_one_in_all(tmp_path):
    text = """
@triton.jit
def spin(lock):
    turns = 0
    while tl.atomic_cas(lock, 0, 1) == 1:
        turns += 1
    return turns

@triton.jit
def k(out, lock):
    total = 0
    for i in range(4):
        for j in range(4):
            total += 1
    tl.store(out, total)
    tl.store(out + 1, spin(lock=lock))
"""
    out = np.zeros(2, np.int32)
    kernel = Kernel(tmp_path, text, out, out, operators=[])
    for held, budget, expected, spent in ((0, 16, [16, 0], 0), (0, 15, [15, 0], 1), (1, 20, [16, 20], 1)):
        found, words = kernel.run(kernel.program.single(None), out, np.int32([held]), budget=budget)
        assert (found.tolist(), words[state.SPENT]) == (expected, spent)


def test_each_switched_mutant_gives_what_numpy_gives_for_its_edit(tmp_path):
    text = """
import types
@triton.jit
def less(a, by=2):
    return a - by
tools = types.ModuleType("tools")
tools.less, tools.WIDTH = less, tl.constexpr(4)

@triton.jit
def double(a):
    return a + a

@triton.jit
def k(x, whole, LAST: tl.constexpr, NEVER: tl.constexpr):
    at = tl.arange(0, tools.WIDTH)
    v = tl.load(x + at)
    n = tl.load(whole) * 3
    if NEVER:
        v = v + 7
    v += n
    tl.store(x + at, tools.less(v))
    tl.store(whole, LAST(tl.load(whole)))
"""
    x, n = np.float32([1, 2, 4, 8]), np.int32([6])
    operators = ["arithmetic", "statement", "constant"]
    kernel = Kernel(tmp_path, text, x, n, operators=operators, LAST="double", NEVER=False)
    program, switched = kernel.program, kernel.program.switched(record=True)
    found, words = kernel.run(switched, x, n)
    assert (found == x + 18 - 2).all()
    expected = {
        "- made +": x + 18 + 2,
        "+= made -=": x - 18 - 2,
        "+= made =": None,  # a number in place of a block
        "the update dropped": x - 2,
    }
    for description, values in expected.items():
        site = kernel.site(description)
        assert (site.number is None) == (values is None) and words[state.PROBES + site.probes[0]]
        if site.number:
            found, after = kernel.run(switched, x, n, switch=site.number)
            assert (found.tolist(), after[state.ECHO]) == (values.tolist(), site.number + 1)
    assert not words[state.PROBES + kernel.site("7 made 8").probes[0]]
    passed = next(site for site in program.sites.values() if site.mutant.function == "double")
    kernel.run(program.single(passed.mutant.id), x, n)
    assert kernel.left[1].tolist() == [0]


@pytest.mark.parametrize("kind", [ml_dtypes.bfloat16, np.float32, np.float64])
def test_epsilon_moves_what_is_stored_as_little_as_its_type_allows(tmp_path, kind):
    text = "@triton.jit\ndef k(x):\n    at = tl.arange(0, 4)\n    tl.store(x + at, tl.load(x + at))\n"
    x = np.array([0, 3, -1e9, np.inf], kind)
    kernel = Kernel(tmp_path, text, x, operators=["epsilon"])
    (site,), switched = kernel.program.sites.values(), kernel.program.switched(record=True)
    away, added = np.nextafter(x, x + x), (x.astype(float) + 1e-12).astype(kind)
    assert (kernel.run(switched, x, switch=site.number)[0] == np.where(added == x, away, added)).all()
    assert (kernel.run(switched, x, switch=site.number, nudge=2)[0][1:] == np.nextafter(away, x + x)[1:]).all()


@pytest.mark.parametrize(("kind", "idle"), [(np.float32, True), (ml_dtypes.bfloat16, False)])
def test_a_mutant_is_the_same_code_only_where_its_specialisation_makes_it_so(tmp_path, kind, idle):
    text = "@triton.jit\ndef k(x):\n    v = tl.load(x).to(tl.float32)\n    tl.store(x, v * v * v)\n"
    kernel = Kernel(tmp_path, text, np.zeros(1, kind))
    assert is_equivalent(kernel.program, kernel.site("the cast to tl.float32 dropped").mutant.id, "cuda-sim") == idle
    assert not is_equivalent(kernel.program, kernel.site("* made /").mutant.id, "cuda-sim")


def test_a_tiled_product_keeps_its_bits_behind_the_switch_and_its_accumulator_can_be_halved(tmp_path):
    """Through block pointers, in a release that still has them."""
    text = """
@triton.jit
def k(c, a, b):
    at = tl.arange(0, 16)
    total = tl.zeros((16, 16), tl.float32)
    for step in range(2):
        right = tl.load(b + (step * 16 + at[:, None]) * 16 + at[None, :])
        total += tl.dot(tl.load(a + at[:, None] * 32 + step * 16 + at[None, :]), right)
    tl.store(%s, total)
"""
    block = "tl.make_block_ptr(c, (16, 16), (16, 1), (0, 0), (16, 16), (1, 0))"
    text %= block if triton.__version__.startswith("3.6") else "c + at[:, None] * 16 + at[None, :]"
    random = np.random.default_rng(0)
    a, b = (random.integers(1, 99, shape).astype(ml_dtypes.bfloat16) for shape in ((16, 32), (32, 16)))
    c, exact = np.zeros((16, 16), np.float32), a.astype(np.float32) @ b.astype(np.float32)
    kernel = Kernel(tmp_path, text, c, a, b, operators=["accumulator", "epsilon"])
    switched = kernel.program.switched(record=True)
    assert (kernel.run(switched, c, a, b)[0] == exact.ravel()).all()
    nudged = kernel.run(switched, c, a, b, switch=kernel.site("1e-12 added to what is stored").number)[0]
    assert (nudged == np.nextafter(exact, np.float32("inf")).ravel()).all()
    halved = kernel.run(switched, c, a, b, switch=kernel.site("total kept in half precision").number)[0]
    assert np.isinf(halved[exact.ravel() > 66000]).all() and (exact > 66000).any()


def test_a_mutant_that_triton_rejects_is_named_in_a_line(tmp_path):
    text = "@triton.jit\ndef k(x):\n    v = tl.full((2, 4), 1, tl.int32)[:, :] + tl.arange(0, 4)[None, :]\n"
    kernel = Kernel(tmp_path, text, np.zeros(1, np.int32), operators=["axis"])
    with pytest.raises(CompileError, match=r"^Triton does not compile the kernel: .*incompatible dimensions.*$"):
        kernel.device.module(kernel.program.single(next(iter(kernel.program.sites))))


def test_a_kernel_that_a_later_gpu_gets_otherwise_is_not_screened(tmp_path):
    from kernelbite.devices.triton.specialisation import Function, Specialisation

    text = "def k(x):\n    if tl.target_info.cuda_capability_geq(9, 0):\n        tl.store(x, 1)\n"
    with pytest.raises(NoChecker, match="with target_info, the kernel that cuda-sim would check is not the GPU's"):
        checker_for(Launch(Specialisation((Function("k", text),)).source, "k", (32,), (32,), ()), 1)


@pytest.mark.parametrize(("kind", "capability"), [(np.float32, 80), (np.float64, 90)])
def test_an_excerpt_of_libdevice_gives_the_ptx_that_the_whole_does(tmp_path, monkeypatch, kind, capability):
    from kernelbite.devices.triton import _compiling, linking
    from kernelbite.devices.triton.specialisation import Specialisation

    text = "from triton.language.extra import libdevice\n@triton.jit\ndef k(x):\n    v = tl.load(x)\n"
    text += "    tl.store(x, libdevice.pow(v, v) + tl.sin(v))\n    tl.device_print('v', v)\n"
    given, found = Specialisation.of(Kernel(tmp_path, text, np.zeros(1, kind), operators=()).source), {}
    for name, link in (("excerpt", linking._link), ("whole", linking._link_whole)):
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / name))
        code = _compiling.Code(given, triton.backends.compiler.GPUTarget("cuda", capability, 32))
        monkeypatch.setattr(linking.llvm, "link_extern_libs", link)
        found[name] = code.lowered().ptx, len(list((tmp_path / name).glob("*/excerpt.ll")))
    assert found == {"excerpt": (found["whole"][0], 1), "whole": (found["excerpt"][0], 0)}


def test_forms_that_come_to_the_same_code_are_compiled_once_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    text = """
@triton.jit
def k(x, MODE: tl.constexpr):
    v = tl.load(x)
    if MODE == 1:
        v = v.to(tl.float32)
    if MODE == 2:
        v = v.to(tl.float16)
    tl.store(x, v + 3)
"""
    x, found = np.float32([2049]), []
    for mode in range(3):
        kernel = Kernel(tmp_path, text, x, operators=["arithmetic"], MODE=mode)
        result = kernel.run(kernel.program.single(kernel.site("+ made -").mutant.id), x)[0].item()
        found.append((result, len(list((tmp_path / "cache").glob("*/lowered.json")))))
    assert found == [(2046, 1), (2046, 1), (2045, 2)]


def test_a_helper_is_mutated_where_a_constexpr_function_gives_it_or_a_constant_does(tmp_path):
    text = """
@triton.jit
def more(v):
    return v + 1
@triton.jit
def less(v):
    return v - 20
@triton.jit
def never(v):
    return v + 300
@triton.jit
def given(v):
    return v + 4000

@triton.constexpr_function
def inner():
    return less
@triton.constexpr_function
def pick(name):
    return {"more": more, "never": never}[name] if name else inner()

@triton.jit
def k(x, F: tl.constexpr):
    tl.store(x, F(given(less(pick("")(pick("more")(tl.load(x)))))))
"""
    kernel = Kernel(tmp_path, text, x := np.int32([0]), operators=["arithmetic"], compiled=True, F="given")
    forms = {site.mutant.function: kernel.program.single(mutant) for mutant, site in kernel.program.sites.items()}
    found = {function: kernel.run(form, x)[0].item() for function, form in forms.items()}
    assert found == {"more": -1 - 40 + 8000, "less": 1 + 40 + 8000, "given": 1 - 40 - 8000}


def test_no_switch_parts_a_product_from_the_sum_that_takes_it_unrounded(tmp_path):
    text = """
@triton.jit
def k(x):
    v = tl.load(x)
    square = v * v
    tl.store(x + 3, square)
    one = tl.sum(tl.load(x + tl.arange(1, 3)) + 0.5)
    rest = square - one
    tl.store(x, rest)
"""
    kernel = Kernel(tmp_path, text, x := np.float32([1 + 2**-13, 0, 0, 0]), operators=["arithmetic"])
    assert kernel.run(kernel.program.switched(record=True), x)[0][0] == 2**-12 + 2**-26
    assert [site.mutant.description for site in kernel.program.sites.values() if site.number] == ["- made +"]


def test_forms_that_are_compiled_together_each_keep_their_own_code_and_error(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(cache := tmp_path / "cache"))
    text = "@triton.jit\ndef k(x):\n    at = x + tl.arange(0, 2)\n    tl.store(at, tl.load(at) * 11 + 13)\n"
    kernel = Kernel(tmp_path, text, x := np.float32([1, 2]), operators=["constant"])
    forms = [kernel.program.single(kernel.site(name).mutant.id) for name in ("11 made 12", "13 made 14")]
    broken = dataclasses.replace(forms[0], text=forms[0].text.replace("tl.arange(0, 2)", "tl.arange(0, 3)"))
    filters = list(warnings.filters)
    kernel.device.compile_together([forms[0], broken, forms[1]], cores=2)
    assert len(list(cache.glob("*/lowered.json"))) == 2 and warnings.filters == filters
    assert [kernel.run(form, x)[0].tolist() for form in forms] == [[25, 37], [25, 36]]
    assert len(list(cache.glob("*/lowered.json"))) == 2
    with pytest.raises(CompileError, match="power of 2"):
        kernel.run(broken, x)
