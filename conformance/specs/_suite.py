"""The pytest tests of a subject, and the words of their failures."""

import dataclasses
import functools
import inspect
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from kernelbite.conformance.compare.assertions import witnesses
from kernelbite.conformance.compare.narrow import dtype_named
from kernelbite.conformance.declare.checks import replay_command
from kernelbite.conformance.specs._causes import cause_of
from kernelbite.conformance.specs._options import Options, cases_of, checked, flags_against, left_out_by
from kernelbite.conformance.specs._spec import Spec
from kernelbite.conformance.specs._trial import NoAutograd, Output, Trial, Unfit
from kernelbite.core.errors import InputError, KernelbiteError
from kernelbite.devices.virtual.refusal import SimulationWarning

_RUNS = 2
_SAMPLE = (2, 8)


@dataclasses.dataclass(frozen=True)
class Suite:
    """A ready-made suite. Called with a subject, it returns a pytest class."""

    spec: Spec = dataclasses.field(repr=False)

    def __call__(self, subject: Callable[..., Any], **options: Any) -> type:
        trials = self.trials(subject, **options)
        if sys._getframe(1).f_code.co_name.startswith("test"):
            said = f"specs.{self.spec.name} checks nothing inside a test: it returns a class for pytest to collect"
            warnings.warn(f"{said}. Assign it to a name that starts with Test, at the top of the file", stacklevel=2)
        tests = {"test_forward": _test([trial for trial in trials if not trial.gradient])}
        if gradients := [trial for trial in trials if trial.gradient]:
            tests["test_gradient"] = _test(gradients)
        for name, test in tests.items():
            test.__name__ = test.__qualname__ = name
            vars(test)[self.spec.name] = True  # for -k
        return type("Test" + self.spec.name.title().replace("_", ""), (), {**tests, "trials": trials})

    def trials(self, subject: Callable[..., Any], **given: Any) -> list[Trial]:
        """With those that are left out."""
        spec = self.spec
        if not callable(subject):
            raise InputError(f"specs.{spec.name} takes a function of {', '.join(spec.parameters)}, not {subject!r}")
        options, trials = checked(spec, given), []
        cases = cases_of(spec, options)
        for dtype in options.dtypes:
            whole = dtype.startswith("int")
            held = [case for case in cases if not (whole and (case.values.nan or case.values.inf))]
            trials += [Trial(spec, subject, options, dtype, case) for case in held if not case.grad_layout]
            if _has_gradient(spec, options) and not whole:
                trials += [Trial(spec, subject, options, dtype, case, True) for case in held if case.values.gradient]
        for gradient in {trial.gradient for trial in trials}:
            reasons = {reason_to_skip(trial) for trial in trials if trial.gradient == gradient}
            if all(reasons):
                what = "gradient case" if gradient else "case"
                raise InputError(f"specs.{spec.name}: every {what} is left out, by {' and '.join(sorted(reasons))}")
        return trials


def _has_gradient(spec: Spec, options: Options) -> bool:
    wanted = options.arrays == "torch" if options.backward is None else bool(options.backward)
    return wanted and spec.backward is not None


def reason_to_skip(trial: Trial) -> str:
    return left_out_by(trial.spec, trial.options, trial.case)


def _test(trials: list[Trial]) -> Callable[..., None]:
    def test(self: object, trial: Trial, request: pytest.FixtureRequest) -> None:
        try:
            found = finding(trial)
        except NoAutograd as why:
            said = f"the gradient of {trial.spec.name} is not checked, since {why}"
            pytest.skip(f"{said}. Give a backward=, or declare backward=False")
        if found:
            pytest.fail(f"{found}\n  replay: {replay_command(request.node, request.node.parent.name)}", pytrace=False)

    def parameter(trial: Trial) -> Any:
        reason = reason_to_skip(trial)
        marks = [pytest.mark.skip(reason=f"a case of {trial.spec.name} is left out by {reason}")] if reason else []
        return pytest.param(trial, id=f"{trial.dtype}-{trial.case.name}", marks=marks)

    return pytest.mark.parametrize("trial", list(map(parameter, trials)))(test)


def finding(trial: Trial) -> str:
    """What is wrong, or nothing. Two runs need not agree in their bits, since atomics may sum in any order."""
    __tracebackhide__ = True
    _check_reference(trial.spec, trial.dtype)
    for run in range(_RUNS):
        try:
            outputs = trial.run()
        except Unfit as why:
            return f"{_title(trial)} {why}\n  {_case(trial)}\n  {_ways_out(trial)}"
        except SimulationWarning as doubt:
            return f"{_title(trial)} can be right only by luck\n  {_case(trial)}\n  cause: {doubt}"
        except NoAutograd as why:
            if trial.options.backward is None and not _is_followed_elsewhere(trial):
                raise
            return f"{trial.spec.name} has no gradient for autograd, since {why}\n  {_case(trial)}"
        except (Exception, SystemExit) as error:
            # It goes on as it is, since a missing device or a kernel's fault is told by its type.
            if not isinstance(error, KernelbiteError) or isinstance(error, InputError):
                error.add_note(f"{_title(trial)} raised this {_case(trial)}\n{_ways_out(trial)}")
            raise
        for output in outputs:
            for witness in witnesses:
                witness(output.got, f"{trial.spec.name} {output.name}".strip())
            if output.wrong.any():
                cause = "the first run was right: is there a race, or state kept between calls?"
                return _out_of_bounds(trial, output, cause if run else cause_of(trial, output))
    return ""


def _is_followed_elsewhere(trial: Trial) -> bool:
    """A subject that has a gradient in the plainest case must not lose it in another."""
    plain = dataclasses.replace(trial, case=cases_of(trial.spec, trial.options)[0])
    return not reason_to_skip(plain) and plain.attempt() is not None


def _title(trial: Trial) -> str:
    if not trial.gradient:
        return trial.spec.name
    return (
        f"the backward of {trial.spec.name}"
        if callable(trial.options.backward)
        else f"{trial.spec.name}, under autograd,"
    )


def _case(trial: Trial) -> str:
    arguments = [
        f"{name} of shape {x.shape}" if isinstance(x, np.ndarray) else f"{name}={x!r}"
        for name, x in zip(trial.spec.parameters, trial.arguments, strict=True)
    ]
    return f"in case {trial.case.name}, in {trial.dtype}, with {', '.join(arguments)}"


def _ways_out(trial: Trial) -> str:
    if not _can_be_called(trial):
        return f"its subject must take {', '.join(trial.spec.parameters)}, in that order: wrap yours in a lambda"
    if misfit := trial.backward_misfit:
        return misfit
    options = flags_against(trial.options, trial.case)
    if not options:
        options = ["max_width=", "widths=", "lengths=", f'dtypes= without "{trial.dtype}"']
    if trial.case.name == trial.spec.cases[0].name:
        options += [f'arrays= other than "{trial.options.arrays}"']
    options += ["backward=False"] * trial.gradient
    return f'if it is not meant to take this case, declare {", ".join(options)} or leave_out=["{trial.case.name}"]'


def _can_be_called(trial: Trial) -> bool:
    try:
        inspect.signature(trial.subject, follow_wrapped=False).bind(*trial.arguments)
    except TypeError:
        return False
    except ValueError:  # a built-in may not tell
        pass
    return True


def _out_of_bounds(trial: Trial, output: Output, cause: str) -> str:
    wrong, limits = output.wrong, output.limits
    first = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
    digits = {2: 5, 4: 9}.get(np.empty(0, limits.dtype).real.itemsize, 17)
    got, nearest, lower, upper = (
        f"{x[first] + 0:.{digits}g}" for x in (output.got, limits.nearest, limits.lower, limits.upper)
    )
    index, part = first[: len(limits.shape)], first[len(limits.shape) :]
    where = f"index {index[0] if len(index) == 1 else index}" + (
        f", {('real', 'imaginary')[part[0]]} part" if part else ""
    )
    count = wrong.reshape(*limits.shape, -1).any(-1)
    title = f"the gradient of {output.name} in {trial.spec.name}" if output.name else trial.spec.name
    lines = [
        f"{title} breaks its error bound at {count.sum():,} of {count.size:,} elements",
        _case(trial),
        f"first at {where}: got {got}, exact {nearest}" + (f", allowed {lower} to {upper}" if lower != upper else ""),
        f"cause: {cause}",
    ]
    if flags := flags_against(trial.options, trial.case):
        lines.append(f"if it is not meant to take this case, declare {flags[0]}")
    return "\n  ".join(lines)


@functools.cache
def _check_reference(spec: Spec, dtype: str) -> None:
    """Once in a process, since the fast reference leans on this machine's long double and maths library."""
    first = spec.cases[0]
    case = dataclasses.replace(first, shape=(*first.shape[:-2], *_SAMPLE), columns=min(first.columns, 3))
    if not (excess := reference_excess(Trial(spec, spec.forward, Options(), dtype, case))) <= 1:
        raise KernelbiteError(
            f"the reference of {spec.name} is off by {excess:.3g} times its own bound on this machine"
        )


def reference_excess(trial: Trial) -> float:
    """The worst distance of the fast reference from mpmath, as a share of what its own roundings allow."""
    from kernelbite.conformance.specs import _exact

    wide = trial.arithmetic.wide
    own = dataclasses.replace(trial.arithmetic, ulp=float(np.finfo(wide).eps), store=0, store_tiny=0, operand=0)
    fast = trial.evaluated(trial.spec.forward, own)
    tested = dtype_named(trial.dtype)
    widest = complex if tested.kind == "c" else float
    arguments = [
        x.astype(widest) if getattr(x, "dtype", None) is not None and x.dtype == tested else x for x in trial.arguments
    ]
    with np.errstate(all="ignore"):
        apart = _exact.distances(fast.value, _exact.definition(trial.spec.name, *arguments))
        return float(np.where(apart == 0, 0, apart / fast.error).max())
