"""Hypothesis's search for a case that breaks an op's bits or its bound."""

import dataclasses
import hashlib
from typing import TYPE_CHECKING

import hypothesis
import numpy as np
from hypothesis import strategies as st

from kernelbite.conformance import _checks
from kernelbite.conformance._case import Case, joins
from kernelbite.conformance._compare import is_vacuous
from kernelbite.conformance._trial import Trial
from kernelbite.core.errors import InputError

if TYPE_CHECKING:
    from kernelbite.conformance._op import Op


def search(op: "Op") -> None:
    """Raise `AssertionError` on the smallest failing case found. Hypothesis's profile says how long to look."""
    __tracebackhide__ = True
    strategy = op.strategy() if callable(op.strategy) else op.strategy
    if not isinstance(strategy, st.SearchStrategy):
        raise InputError(f"{op.name}: strategy is a Hypothesis strategy of cases, not a {type(strategy).__name__}")
    telling = 0

    def try_case(case: Case) -> None:
        __tracebackhide__ = True
        nonlocal telling
        if not isinstance(case, Case):
            raise InputError(f"{op.name}: the strategy must draw a Case, and it drew a {type(case).__name__}")
        # The oracle is slow, so a drawn case meets it only if it asks to.
        checks = case.checks or ("bar_by_bar", "error")
        # One drawn case may well be all NaN. It is the search as a whole that must not be.
        trial = Trial(op, dataclasses.replace(case, vacuous=True, kinks=True, checks=checks), on_disk=False)
        finding = _checks.bar_by_bar(trial, runs=1) or (_checks.error(trial) if joins(case, "error") else "")
        if finding := finding or (_checks.gradient(trial) if op.gradient else ""):
            with np.printoptions(floatmode="unique", threshold=10_000, linewidth=10**6):
                inputs = ", ".join(" ".join(repr(array).split()) for array in trial.inputs)
            raise AssertionError(f"{finding}\n  inputs: {inputs}")
        telling += not is_vacuous(trial.expected)

    # Hypothesis keys saved failures and its fixed seed on the function, which all ops share. Its own pytest plugin
    # tells parametrised tests apart in this way.
    vars(try_case)["_hypothesis_internal_add_digest"] = hashlib.sha256(op.name.encode()).digest()
    # The first call compiles the kernel, and other processes may hold the cores.
    patient = hypothesis.settings(
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check={*hypothesis.settings().suppress_health_check, hypothesis.HealthCheck.too_slow},
    )
    patient(hypothesis.given(strategy)(try_case))()
    if not telling:
        raise AssertionError(f"every case drawn for {op.name} gave an empty or all-NaN output, which shows nothing")
