"""Why a case fails: by the known mistake that its result fits, or by the simpler case that passes."""

import dataclasses
from collections.abc import Callable

import numpy as np

from kernelbite.conformance.compare.causes import explain
from kernelbite.conformance.compare.narrow import dtype_named, float_info
from kernelbite.conformance.compare.pairs import Pair
from kernelbite.conformance.specs._limits import Limits
from kernelbite.conformance.specs._trial import Output, Trial
from kernelbite.conformance.specs._values import NOISE

_ROUND_WIDTHS = (32, 256)
_PATTERNS = ("unwritten", "unwritten tail", "shift")
_SLIGHT = 0.1
"""Beside the largest value, an error of more than this is not put down to rounding."""


def cause_of(trial: Trial, output: Output) -> str:
    if misfit := trial.backward_misfit:
        return misfit
    tests: list[Callable[[Trial, Output], str]] = [
        _layout,
        _mistake,
        _pattern,
        _factor,
        _values,
        _setting,
        _precision,
        _size,
        _on_ordinary_values,
    ]
    with np.errstate(all="ignore"):
        found = (test(trial, output) for test in tests)
        return next(filter(None, found), "unknown. It fails on ordinary values too, and fits no known mistake")


def _layout(trial: Trial, output: Output) -> str:
    layout = trial.case.layout or trial.case.grad_layout
    if not layout or not trial.varied(layout="", grad_layout="").passes():
        return ""
    what = "the inputs" if trial.case.layout else "the upstream gradient"
    if layout.startswith("misaligned"):
        return f"it passes with {what} aligned: is an offset ignored, or a vector load not checked for alignment?"
    return f"it passes with {what} contiguous: are strides ignored, or is one array's used for another?"


def _mistake(trial: Trial, output: Output) -> str:
    if output.name:
        return ""
    for words, formula in trial.spec.mistakes.items():
        results = trial.evaluated(formula, trial.arithmetic)
        for result in results if isinstance(results, list) else [results]:
            telling = not (np.isinf(result.error) & np.isfinite(result.value)).any()
            if telling and not trial.limits_of(result).outside(output.got).any():
                return words
    return ""


def _pattern(trial: Trial, output: Output) -> str:
    got, wrong, nearest = output.got, output.wrong, output.limits.nearest
    if not got.any() and wrong.mean() > 0.5 and trial.case.values is NOISE:
        return "it is all zero: is it never written?"
    if trial.case.values is not NOISE or trial.spec.gives_indices:
        return ""
    if got.ndim == 2 and not output.limits.outside(got.reshape(got.shape[::-1]).T).any():
        return "transposition: it holds the result column by column"
    # Roundings elsewhere would hide the pattern.
    kept = np.where(wrong | (got == got[wrong][0]), got, nearest) + 0.0
    dtype = output.limits.dtype
    held, narrow = (np.float32, dtype.name) if dtype.name == "bfloat16" else (np.empty(0, dtype).real.dtype, "")
    cause = explain(Pair(kept.astype(held), nearest.astype(held), narrow))
    return str(cause).removeprefix("cause: ") if cause.kind in _PATTERNS else ""


def _factor(trial: Trial, output: Output) -> str:
    nearest = output.limits.nearest
    clear = np.abs(nearest) > 4 * (output.limits.upper - output.limits.lower)
    if clear.sum() < 4 or np.unique(nearest[clear]).size < 4:
        return ""
    factor = np.median(output.got[clear] / nearest[clear])
    slack = 0 if output.limits.dtype.kind == "i" else float(float_info(output.limits.dtype).eps)
    if abs(factor - 1) < 8 * slack or not np.isfinite(factor) or not factor:
        return ""
    limits, reach = output.limits, 2 * slack * np.abs(nearest)
    if (
        dataclasses.replace(limits, lower=limits.lower - reach, upper=limits.upper + reach)
        .outside(output.got / factor)
        .any()
    ):
        return ""
    return f"it is {factor:.6g} times the exact result: is a {'sign' if factor < 0 else 'factor'} wrong?"


def _values(trial: Trial, output: Output) -> str:
    values = trial.case.values
    if values is NOISE or not trial.varied(values=NOISE).passes():
        return ""
    return f"it passes on ordinary values of this shape. {values.cause[0].upper()}{values.cause[1:]}"


def _on_ordinary_values(trial: Trial, output: Output) -> str:
    """They fail too, and show a pattern more clearly."""
    if trial.case.values is NOISE:
        return ""
    ordinary = trial.varied(values=NOISE)
    return next((cause_of(ordinary, one) for one in ordinary.attempt() or () if one.wrong.any()), "")


def _setting(trial: Trial, output: Output) -> str:
    usual = trial.spec.cases[0].setting
    if trial.case.setting == usual or not trial.varied(setting=usual).passes():
        return ""
    return f"it passes with {trial.spec.parameters[-1]}={usual!r}: {trial.spec.setting_cause}"


def _precision(trial: Trial, output: Output) -> str:
    """Whether a coarser arithmetic's bound would hold. That of a long sum holds nearly anything, so size counts too."""
    finite = np.isfinite(output.limits.nearest)
    errors, sizes = np.abs(output.got - output.limits.nearest)[finite], np.abs(output.limits.nearest[finite])
    if not errors.max(initial=0) <= _SLIGHT * sizes.max(initial=0) or output.wrong.mean() < 0.02:
        return ""
    usual = trial.arithmetic

    def fits(**coarser: float) -> bool:
        arithmetic = dataclasses.replace(usual, **coarser)  # type: ignore[arg-type]
        limits: Limits = (
            trial.gradient_limits_in(arithmetic)[output.name]
            if output.name
            else trial.limits_of(trial.evaluated(trial.spec.forward, arithmetic))
        )
        return not limits.outside(output.got).any()

    for name in ["float32"] * (usual.ulp < 2**-40) + ([trial.dtype] if usual.store else ["float16", "bfloat16"]):
        if fits(ulp=float(float_info(dtype_named(name)).eps) / 2):
            said = (
                f"the errors are the size of {name}'s roundings: is an accumulator, a step or a constant that coarse?"
            )
            cut = name == "float16" and trial.spec.multiplies_matrices and not usual.store and fits(operand=2.0**-10)
            return said + (" If it uses tf32, declare tf32=True" if cut else "") + _sizes_note(trial, output)
    return ""


def _sizes_note(trial: Trial, output: Output) -> str:
    said = _size(trial, output)
    return f" Also, {said}" if said else ""


def _size(trial: Trial, output: Output) -> str:
    case, first = trial.case, trial.spec.cases[0]
    for width in _ROUND_WIDTHS:
        simpler = trial.varied(shape=(*case.shape[:-1], width), columns=width if case.columns else 0)
        if (simpler.case.shape, simpler.case.columns) != (case.shape, case.columns) and simpler.passes():
            asked = "is the tail of a row dropped, or padding counted?"
            if case.shape[-1] > 1000:
                asked = "is a long row cut short, or its accumulator in half precision?"
            if case.layout or case.grad_layout:
                asked += " Or is a plan cached for this shape, with the strides of an earlier call?"
            return f"it passes at width {simpler.case.shape[-1]}: {asked}"
    plain = trial.varied(shape=first.shape, columns=first.columns, keys=0)
    if (plain.case.shape, plain.case.keys) != (case.shape, case.keys) and plain.passes():
        return f"it passes at shape {plain.case.shape}: is a last tile mishandled, or one axis taken for another?"
    return ""
