"""What a subject may declare, and what is said of one that does not fit."""

import sys

import numpy as np
import pytest

from kernelbite.conformance import specs
from kernelbite.conformance.specs._suite import reason_to_skip
from kernelbite.core.errors import InputError

pytest_plugins = ["pytester"]


def total(x):
    return x.sum(-1, dtype=float).astype(x.dtype)


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (lambda x: total(x)[..., None], r"returns shape \(8, 1\), expected shape \(8,\)"),
        (
            lambda x: x.sum(-1, dtype=float),
            'returns float64, expected float32; if that is meant, declare out_dtype="float64"',
        ),
        (lambda x: (total(x), x), "returns a tuple, expected one array"),
        (lambda x: None, "returns None, expected one array"),
        (lambda x: np.negative(x, out=x).sum(-1), "writes to its input x; if that is meant, declare in_place=True"),
    ],
)
def test_an_answer_that_does_not_fit(findings, subject, words):
    with pytest.raises(AssertionError, match=rf"{words}\n  in case plain, in float32, .*\n.*leave_out=\[.plain.\]"):
        raise AssertionError(next(findings("sum", subject)))


def refusing(refuses):
    def subject(x):
        if refuses(x):
            raise ValueError("not this one")
        return total(x)

    return subject


@pytest.mark.parametrize(
    ("refuses", "case", "option", "declared"),
    [
        (lambda x: x.shape[-1] > 20, "plain", "max_width=", {"max_width": 20}),
        (lambda x: x.shape[-1] % 8, "width-33", "widths=", {"widths": range(8, 5000, 8)}),
        (lambda x: x.shape[-1] not in (48, 96), "plain", "widths=", {"widths": [48, 96]}),
        (lambda x: x.shape[-2] % 4, "width-33", "lengths=", {"lengths": range(4, 300, 4)}),
        (lambda x: not x.flags.c_contiguous, "sliced", "contiguous_only=True", {"contiguous_only": True}),
        (lambda x: x.ctypes.data % 16, "misaligned", "aligned_only=True", {"aligned_only": True}),
        (lambda x: np.isnan(x).any(), "nan", "nan=False", {"nan": False}),
        (lambda x: np.isinf(x).any(), "inf", "inf=False", {"inf": False}),
        (lambda x: x.ndim > 2, "three-axes", "three_axes=False", {"three_axes": False}),
        (lambda x: x.shape[-1] > 5000, "longest-spikes", 'leave_out=["longest-spikes"]', {"leave_out": ["longest-*"]}),
    ],
)
def test_an_error_names_the_case_and_the_option_that_mends_it(findings, refuses, case, option, declared):
    with pytest.raises(ValueError, match="not this one") as caught:
        list(findings("sum", refusing(refuses)))
    assert f"in case {case}," in caught.value.__notes__[0] and option in caught.value.__notes__[0]
    assert not list(findings("sum", refusing(refuses), **declared))


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (lambda x, weight: x, "must take x, weight, eps, in that order"),
        (lambda x, weight, eps: x.float(), 'arrays= other than "numpy"'),
        (lambda x, weight, eps: sys.exit(), "in case plain"),
    ],
)
def test_a_subject_that_takes_no_case_at_all(findings, subject, words):
    with pytest.raises((TypeError, AttributeError, SystemExit)) as caught:
        next(findings("rms_norm", subject))
    assert words in caught.value.__notes__[0]


def test_a_narrow_subject_still_meets_every_kind_of_values_and_its_own_ends():
    def run(**options):
        return [trial.case for trial in specs.softmax.trials(print, **options) if not reason_to_skip(trial)]

    assert {case.values.name for case in run(max_width=20)} == {case.values.name for case in run()}
    assert max(case.shape[-1] for case in run(max_width=3000)) == 3000
    assert {case.shape[-1] for case in run(widths=[48, 96, 2048])} == {48, 96, 2048}
    assert (
        max(case.shape[-2] for case in run(widths=[64]))
        > 4096
        > 20 * max(case.shape[-2] for case in run(widths=[4096]))
    )


def test_a_wider_output_and_overwritten_inputs_can_be_declared(findings):
    assert not list(findings("sum", lambda x: x.sum(-1, dtype="f4"), dtypes=["float16"], out_dtype="float32"))
    assert next(findings("sum", lambda x: total(x).astype("f4"), dtypes=["float16"], out_dtype="float32"))
    assert not list(findings("tanh", lambda x: np.tanh(x, out=x), in_place=True))


def test_a_subject_that_works_in_place_must_still_leave_the_gaps_alone(findings):
    def overrunning(x):
        result = np.tanh(x)
        np.lib.stride_tricks.as_strided(x, (x.size,), (x.itemsize,))[...] = 0
        return result

    assert "between the elements of its input x" in next(findings("tanh", overrunning, in_place=True))


def test_tf32_can_be_declared(findings):
    def cut(x, bits):
        return (x.copy().view("u4") >> bits << bits).view("f4")

    assert not list(findings("matmul", lambda a, b: cut(a, 13) @ cut(b, 13), tf32=True))
    assert next(findings("matmul", lambda a, b: cut(a, 16) @ cut(b, 16), tf32=True))


def test_the_upstream_gradient_goes_where_the_backward_names_it(findings, kernels):
    right = kernels()
    backward, few = right["rms_norm_backward"], {"max_width": 8}
    forms = [
        lambda grad, x, w, eps: backward(x, w, eps, grad),
        lambda x, w, eps, *, grad: (*backward(x, w, eps, grad), None),
    ]
    for form in forms:
        assert not list(findings("rms_norm", right["rms_norm"], forward=False, backward=form, **few))
    said = next(findings("rms_norm", right["rms_norm"], backward=lambda *given: backward(*given)[0], **few))
    assert "gives 1 gradient, expected one for each of x, weight" in said


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("sum", {"dtypes": "float32"}, "dtypes is a list"),
        ("sum", {"dtypes": []}, "dtypes is empty"),
        ("sum", {"dtypes": ["int8"]}, "has no dtype 'int8'; it has float16, bfloat16"),
        ("fft", {"dtypes": ["float16"]}, "it has complex64, complex128"),
        ("sum", {"arrays": "jax"}, "arrays is one of"),
        ("sum", {"max_wdith": 3}, "has no option max_wdith; it has .*max_width"),
        ("sum", {"max_width": 0}, "max_width must be a whole number"),
        ("sum", {"widths": 64}, "widths is a list"),
        ("sum", {"nan": "no"}, "nan is True or False"),
        ("sum", {"tf32": True}, "multiplies no matrices"),
        ("sum", {"backward": True}, "autograd"),
        ("sum", {"device": "cuda"}, "needs arrays="),
        ("argmax", {"backward": print}, "has no gradient"),
        ("max", {"out_dtype": "int32"}, "cannot hold the result"),
        ("softmax", {"widths": [128256]}, "at most 65,539 wide"),
        ("sum", {"leave_out": ["lnog"]}, "matches none of its cases"),
        ("sum", {"leave_out": ["*"]}, "every case is left out, by leave_out"),
        ("fft", {"widths": [3]}, "every case is left out, by widths"),
        ("sum", {"leave_out": ["[!n]*", "negative"], "backward": print}, "every gradient case is left out"),
    ],
)
def test_a_wrong_declaration_is_refused(name, options, words):
    with pytest.raises(InputError, match=words):
        getattr(specs, name)(total, **options)


@pytest.mark.parametrize(
    ("name", "backward", "words"),
    [
        ("tanh", lambda dy, x: dy * (1 - np.tanh(x) ** 2), "is dy that one"),
        ("sum", lambda grad_output, x: grad_output[..., None] + 0 * x, "is grad_output that one"),
        ("rms_norm", lambda x, weight, grad: None, "must take x, weight, eps, grad"),
    ],
)
def test_a_backward_with_other_parameters_is_told_so(findings, name, backward, words):
    with pytest.raises((AssertionError, TypeError), match=words):
        raise AssertionError(next(findings(name, print, forward=False, backward=backward)))


def test_a_suite_that_is_made_inside_a_test_says_that_it_checks_nothing():
    with pytest.warns(UserWarning, match="checks nothing inside a test"):
        specs.sum(total)


def test_under_pytest_cases_left_out_are_counted_and_a_failure_can_be_replayed(pytester):
    pytester.makepyfile(
        test_it="""
        from kernelbite.conformance import specs
        TestTop = specs.max(lambda x: x.max(-1, initial=-1e9), max_width=1000, inf=False)
        """
    )
    run = pytester.runpytest_inprocess("-rs")
    assert (run.parseoutcomes()["failed"], run.parseoutcomes()["skipped"]) == (1, 10)
    run.stdout.fnmatch_lines(["*replay: kernelbite check test_it.py*-k 'TestTop and forward[[]float32-huge]'"])
    run.stdout.fnmatch_lines(["SKIPPED [[]4]*left out by max_width=1000", "SKIPPED [[]6]*left out by inf=False"])
    pytester.runpytest_inprocess("-k", "TestTop and forward[float32-huge]").assert_outcomes(failed=1)
