"""Whether a comparison that fails on a harder input shows a bug, or only rounding or the reference's own limits."""

import cmath
import dataclasses
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from kernelbite.mutants.stress._bench import Bench, Seen, Subject
from kernelbite.mutants.stress._measuring import limits_of
from kernelbite.mutants.stress.hardenings import Hardening, family_of
from kernelbite.mutants.stress.records import ASSERTED, FINITE, Asked, Compared, Element, Key, Overflowed

_GROSS = 0.01
"""No smaller relative error is reported, however exact the test is on its own inputs."""
_PLAINLY_WRONG = 0.5
_BEYOND = 30
"""An error is far beyond the clean one at so many times its size."""
_ULPS = 16
_OVERFLOWS_EXP = 88
_BEYOND_JITTER = 10
_JITTERS = ((1, 1), (1, -1), (2, 1), (2, -1))
"""Seeds and signs. With both signs, a value that lies at a step of the function is sure to cross it."""
_SHAKEN = (1, 0.5)
"""A jitter so large that whatever depends on the inputs moves."""
_EXACT_FAMILIES = ("zero", "tied", "repeated")
_FAILED_CASTS = (-(2**31), -(2**63))
"""What a CPU makes of a float that no integer can hold."""


@dataclass(frozen=True)
class Evidence:
    kind: str
    words: str
    key: Key | None = None
    is_bug: bool = True


class Oracle:
    """For one test."""

    def __init__(self, bench: Bench, subject: Subject) -> None:
        self._bench, self._subject = bench, subject
        self._runs: dict[tuple[Asked, bool], Seen] = {}

    @property
    def idle(self) -> Seen:
        """The test with every launch left out. What changes then is the kernel's side of a comparison."""
        return self._once(Asked(lenient=True), idle=True)

    def evidence(self, asked: Asked, seen: Seen) -> Evidence | None:
        """From the first comparison that shows a bug, or else the first that raises a doubt."""
        doubt = None
        for compared in seen.comparisons.values():
            if compared.held and not any(side.has_nan for side in compared.sides):
                continue
            if (side := self._kernels_side(compared)) is None:
                continue
            plain = self._plain(compared)
            if plain and side not in _moved(plain, compared) and not self._subject.is_reached(seen):
                continue  # what was changed feeds the reference alone
            found = None if compared.held else self._unexplained(asked, seen, compared, side)
            if found and found.is_bug:
                return found
            doubt = doubt or found or self._doubt(asked, compared, side)
        return doubt

    def sees_why_it_failed(self, seen: Seen) -> bool:
        def tells(one: Compared) -> bool:
            # An operand that draws for itself is computed again with no change.
            plain = self._plain(one)
            return self._kernels_side(one) is not None and (plain is None or bool(_moved(plain, one)))

        failed = (one for one in seen.comparisons.values() if not one.held and (one.elements or one.call != FINITE))
        return any(not _is_read(one) or tells(one) for one in failed)

    def reference_gives_up(self, seen: Seen) -> bool:
        """It is NaN or infinite where it was not, so a harsher input of the same kind would prove nothing."""
        for compared in seen.comparisons.values():
            lost = [not side.is_finite for side in compared.sides]
            if any(lost) and (plain := self._plain(compared)) and all(side.is_finite for side in plain.sides):
                side = None if all(lost) else self._kernels_side(compared)
                if side is None or lost[1 - side]:
                    return True
        return False

    def _once(self, asked: Asked, *, idle: bool) -> Seen:
        if (asked, idle) not in self._runs:
            self._runs[asked, idle] = self._bench.run(self._subject, asked, idle=idle)
        return self._runs[asked, idle]

    def _plain(self, compared: Compared) -> Compared | None:
        """The same comparison, on the test's own inputs."""
        seen = self._once(_seeing(compared), idle=False) if _is_read(compared) else self._subject.plain
        return seen.comparisons.get(compared.key)

    def _idle(self, compared: Compared) -> Compared | None:
        return self._once(_seeing(compared), idle=True).comparisons.get(compared.key)

    def _kernels_side(self, compared: Compared) -> int | None:
        """None if no launch matters to the comparison, or if it does not hold the kernel to a reference."""
        plain = self._plain(compared)
        if (plain and not plain.held) or (compared.call == ASSERTED and not (plain and _are_close(plain))):
            return None
        idle = self._idle(compared)
        if plain and idle:
            if (moved := _moved(plain, idle)) or self._bench.clean.observations.at_import.launches:
                return moved[0] if moved else 0
        elif not (idle and any(side.is_zero for side in idle.sides)):
            return None if compared.call == ASSERTED else self._usual_side()
        # An output that nothing stores to holds zeros.
        return next((number for number, side in enumerate(idle.sides) if side.is_zero), None)

    def _usual_side(self) -> int:
        plain, idle = self._subject.plain.comparisons, self.idle.comparisons
        usual = Counter(side for key in plain.keys() & idle.keys() for side in _moved(plain[key], idle[key])[:1])
        return usual.most_common(1)[0][0] if usual else 0

    def _unexplained(self, asked: Asked, seen: Seen, compared: Compared, side: int) -> Evidence | None:
        assert asked.hardening is not None
        hardening, plain = asked.hardening, self._plain(compared)
        if compared.call == FINITE:
            return _nan_with_no_reference(hardening, seen, compared)
        case = _Case(self._subject, hardening, seen, compared, side, plain, plain or self._idle(compared))
        lost = case.not_finite()
        if firm := lost and (lost if hardening.exact else self._firm(asked, case, lost)):
            return case.evidence(firm[0]) if hardening.finite or self._follows(asked, compared, side) else None
        if not (suspects := case.far_off()):
            return None
        if not (firm := self._firm(asked, case, suspects)):
            is_step = hardening.exact and not case.is_float
            return _doubted(case.evidence(suspects[0]), "a tie may be rounded either way") if is_step else None
        if self._follows(asked, compared, side):
            return case.evidence(firm[0])
        why = "the test expects the same of any input, and may count on how its own is drawn"
        return _doubted(case.evidence(firm[0]), why) if hardening.finite else None

    def _follows(self, asked: Asked, compared: Compared, side: int) -> bool:
        """The reference is computed from the inputs, and is no constant, such as their distribution's variance."""
        plain = self._plain(compared)
        if plain is None or 1 - side in _moved(plain, compared):
            return True
        if asked.hardening and asked.hardening.of == "integers":  # which no jitter moves
            return True
        shake = dataclasses.replace(_seeing(compared), inputs=asked.inputs, jitter=_SHAKEN)
        shaken = self._once(shake, idle=True).comparisons.get(compared.key)
        return shaken is None or 1 - side in _moved(plain, shaken)

    def _firm(self, asked: Asked, case: "_Case", suspects: list[Element]) -> list[Element]:
        """Those at which the reference hardly moves when the inputs move by a rounding error, if they are most."""
        key, firm = case.compared.key, suspects
        focused = dataclasses.replace(asked, focus=(key, tuple(one.index for one in suspects)))
        for seed, sign in _JITTERS:
            again = self._bench.run(self._subject, dataclasses.replace(focused, jitter=(seed, sign * case.jitter)))
            moved = again.comparisons.get(key)
            now = {one.index: one for one in moved.elements} if moved else {}
            firm = [one for one in firm if one.index in now and case.outlasts(one, now[one.index])]
            if 2 * len(firm) < len(suspects):
                return []
        return firm

    def _doubt(self, asked: Asked, compared: Compared, side: int) -> Evidence | None:
        assert asked.hardening is not None
        family, result, reference = family_of(asked.hardening), compared.sides[side], compared.sides[1 - side]
        plain = self._plain(compared)
        if plain and any(one.has_nan for one in plain.sides):
            return None
        if family == "nan" and reference.has_nan and not result.has_nan:
            words = "the NaN is lost: the reference passes it on, and the result holds none"
            return Evidence("lost-nan", words, compared.key, is_bug=False)
        if family in _EXACT_FAMILIES and result.has_nan and reference.has_nan:
            words = "the result holds NaN, from finite inputs. So does the reference, which therefore cannot judge it"
            return Evidence("nan-in-both", words, compared.key, is_bug=False)
        return None


class _Case:
    """One comparison that has failed on a harder input."""

    def __init__(
        self,
        subject: Subject,
        hardening: Hardening,
        seen: Seen,
        compared: Compared,
        side: int,
        plain: Compared | None,
        usual: Compared | None,
    ) -> None:
        self.compared, self._side, self._hardening, self._seen, self._plain = compared, side, hardening, seen, plain
        self._result, self._reference = compared.sides[side], compared.sides[1 - side]
        self._usual_size = usual.sides[1 - side].typical if usual else 0.0
        own_eps = limits_of(self._result.dtype)[0]
        # Halves are as a rule worked in float32.
        self.is_float, self._input_eps = bool(own_eps), min(subject.eps, limits_of("float32")[0])
        written = [limits_of(dtype) for dtype in (self._result.dtype, *(subject.written_types if own_eps else ()))]
        self._eps = max(subject.eps, limits_of(self._reference.dtype)[0], *(eps for eps, _, _ in written))
        self._least, self._most = max(least for _, least, _ in written), min(most for _, _, most in written)
        # Where zeros would pass, the clean error says nothing of how exact the kernel is.
        known = self._plain is not None and not self._plain.sides[side].could_be_zero
        self._clean = clean = self._plain.relative if self._plain and known else 0.0
        beyond = min(_BEYOND * clean, max(_PLAINLY_WRONG, 4 * clean)) if known else _PLAINLY_WRONG
        self._threshold = max(_GROSS, _ULPS * self._eps, beyond)
        self.jitter = max(self._eps, min(clean / 4, _GROSS))

    def not_finite(self) -> list[Element]:
        found = []
        for one in self.compared.elements:
            got, want = self._values(one)
            if cmath.isfinite(want):
                if not cmath.isfinite(got) and abs(want) < self._most / 2:
                    found.append(one)
            # The milder masks have left the reference finite, so it does take -inf for a mask.
            elif self._hardening.name == "mask-row" and want == -math.inf and not got.real < -1e30:
                found.append(one)
        return found

    def far_off(self) -> list[Element]:
        in_doubt = self._hardening.underflows or self._seen.has(Overflowed) or not self._reference.is_finite
        if (in_doubt and self._hardening.finite) or (not self.is_float and family_of(self._hardening) == "nan"):
            return []
        return [one for one in self.compared.elements if self._is_far_off(*self._values(one))]

    def _is_far_off(self, got: complex, want: complex) -> bool:
        error = abs(got - want)
        if not (cmath.isfinite(got) and cmath.isfinite(want) and self._least < error and abs(want) <= self._most):
            return False
        # What wraps around comes out smaller, and NumPy's integers do so in silence.
        if self._hardening.outside and self._hardening.orders and abs(got) > abs(want):
            return False
        if not self.is_float:
            return want not in _FAILED_CASTS and (self._plain is None or error > _BEYOND * self._plain.error)
        # Where terms cancel, the reference may give an exact 0, and the two differ by what rounding leaves of them.
        noise = max(_GROSS, 4 * max(self._eps, self._clean) * _growth(self._seen)) * self._usual_size
        if abs(got) > 2 * abs(want) and error < noise:
            return False
        return error > self._threshold * max(abs(got), abs(want), self._reference.typical)

    def outlasts(self, before: Element, after: Element) -> bool:
        (got, want), moved = self._values(before), self._values(after)[1]
        if moved == want:
            return True
        error = abs(got - want) if cmath.isfinite(got) else max(abs(want), self._reference.typical, self._usual_size)
        return abs(moved - want) * (_BEYOND_JITTER if cmath.isfinite(got) else 2) < error

    def evidence(self, element: Element) -> Evidence:
        got, want = self._values(element)
        words = f"the result is {_number(got)}{_at(self.compared, element)}, and the reference {_number(want)}"
        if not (cmath.isfinite(got) and cmath.isfinite(want)):
            largest = max((draw.largest for draw in self._seen.draws if draw.changed), default=0.0)
            if self._input_eps * largest > _OVERFLOWS_EXP:
                words += "; at this size, a product or the exponential of a rounding error may overflow"
            return Evidence("non-finite", words, self.compared.key, self._input_eps * largest <= _OVERFLOWS_EXP)
        if self._plain is not None:
            words += f"; on the test's own inputs they differ by {self._plain.error:.2g} at most"
        # Which number to make of a NaN or an infinity is a convention.
        return Evidence("error", words, self.compared.key, family_of(self._hardening) not in ("nan", "infinite"))

    def _values(self, element: Element) -> tuple[complex, complex]:
        return element.values[self._side], element.values[1 - self._side]


def failure_in(seen: Seen, kind: str) -> Evidence:
    """Of a run whose inputs were not changed, so that rounding is no excuse."""
    for compared in seen.comparisons.values():
        if not compared.held and compared.elements:
            first, second = map(_number, compared.elements[0].values)
            words = f"the test compares {first}{_at(compared, compared.elements[0])} with {second}"
            return Evidence(kind, words, compared.key)
    return Evidence(kind, seen.run.reason)


def _at(compared: Compared, element: Element) -> str:
    index = [int(at) for at in np.unravel_index(element.index, compared.shape)]
    return f" at {index}" if index else ""


def _nan_with_no_reference(hardening: Hardening, seen: Seen, compared: Compared) -> Evidence | None:
    if not (hardening.finite and compared.elements and _growth(seen) < 1e6):
        return None
    words = "the result holds NaN, from finite inputs, and the test asserts that it does not"
    found, changed = Evidence("non-finite", words, compared.key), (draw for draw in seen.draws if draw.changed)
    if family_of(hardening) in (*_EXACT_FAMILIES, "tiny") or all(draw.signed for draw in changed):
        return found
    return _doubted(found, "its own input is never negative, so the function may have a domain")


def _doubted(found: Evidence, why: str) -> Evidence:
    return dataclasses.replace(found, words=f"{found.words}; but {why}", is_bug=False)


def _is_read(compared: Compared) -> bool:
    """From the source of a check, which is done only where that fails or is watched."""
    return compared.key[1] < 0


def _seeing(compared: Compared) -> Asked:
    return Asked(lenient=True, watch=compared.key[0] if _is_read(compared) else None)


def _are_close(plain: Compared) -> bool:
    """Two arrays in a check need not be a result and its reference."""
    return plain.relative < _PLAINLY_WRONG or any(side.is_zero for side in plain.sides)


def _moved(plain: Compared, other: Compared) -> list[int]:
    return [side for side in (0, 1) if plain.sides[side].digest != other.sides[side].digest]


def _growth(seen: Seen) -> float:
    """That of a product of two inputs."""
    by_input = {draw.input: max(draw.growth, 1.0) for draw in seen.draws if draw.changed}
    return math.prod(sorted(by_input.values())[-2:])


def _number(value: complex) -> str:
    return f"{value:.7g}" if value.imag else f"{value.real:.7g}"
