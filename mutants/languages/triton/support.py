# mypy: disable-error-code="untyped-decorator, no-untyped-def"
"""What a rewritten kernel calls. All threads of a program see the same here, so they leave a loop together.

Triton compiles annotations too, so its functions have none.
"""

from typing import Any

import triton
import triton.language as tl

from kernelbite.mutants.languages import state

_SPENT, _PEAK = tl.constexpr(state.SPENT), tl.constexpr(state.PEAK)

unfit: set[int] = set()
"""The numbers of the mutants that `fitted` has turned down."""


@tl.core.builtin
def fitted(number: Any, mutated: Any, original: Any, _semantic: Any = None) -> Any:
    """Both sides of a switch must have one type."""
    if isinstance(mutated, tl.tensor) and isinstance(original, tl.tensor) and mutated.type == original.type:
        return mutated
    unfit.add(number.value)
    return original


@tl.core.builtin
def _counts_down(step: Any, _semantic: Any = None) -> Any:
    """Triton takes any step that it does not know for a positive one."""
    return tl.constexpr(isinstance(step, tl.constexpr) and step.value < 0)


@tl.core.builtin
def _element(pointer: Any, _semantic: Any = None) -> Any:
    return tl.constexpr(pointer.dtype.element_ty.scalar)


@tl.core.builtin
def word(words: Any, place: Any, _semantic: Any = None) -> Any:
    """This and `tell` are built in, since Triton would make a function anew for each place."""
    return tl.load(tl.add(words, place, _semantic=_semantic), _semantic=_semantic)


@tl.core.builtin
def tell(words: Any, place: Any, value: Any, _semantic: Any = None) -> None:
    tl.store(tl.add(words, place, _semantic=_semantic), value, _semantic=_semantic)


@triton.jit
def wide(number):
    """One of the unsigned words, in 64 bits."""
    widened = number
    return widened.to(tl.int64) & 0xFFFF_FFFF


@triton.jit
def record(words, count):
    exponent = (count.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 126
    tl.store(words + _PEAK + tl.minimum(tl.maximum(exponent, 0), 32), 1)


@triton.jit
def bounded(words, budget, count, start, end, step):
    """The ends of a `for` that makes no more iterations than are left, and the count once it has made them."""
    first, last, stride = start, end, step
    kind: tl.constexpr = (first | last | stride).dtype
    first, last = first.to(kind), last.to(kind)
    largest: tl.constexpr = (1 << (kind.primitive_bitwidth - 1)) - 1
    if _counts_down(step):
        low, high, size = last.to(tl.int64), first.to(tl.int64), -stride.to(tl.int64)
    else:
        low, high, size = first.to(tl.int64), last.to(tl.int64), stride.to(tl.int64)
    # With such a step the variable would stand still, go the wrong way, or wrap around before it came to the end.
    endless = (low < high) & ((size <= 0) | (high - 1 > largest - size))
    after_first = (high - low - 1).to(tl.uint64) // tl.maximum(size, 1).to(tl.uint64)
    over = endless | ((low < high) & (after_first >= (budget - count).to(tl.uint64)))
    trips = tl.where(endless | (low >= high), 0, tl.where(over, budget - count, after_first.to(tl.int64) + 1))
    tl.store(words + _SPENT, 1, mask=over)
    record(words, count + trips)
    early = (first.to(tl.int64) + trips * stride.to(tl.int64)).to(kind)
    return first, tl.where(over | (low >= high), early, last), count + trips


@triton.jit
def allowed(words, budget, count, condition):
    """The condition of a `while`, which is false once the budget is spent."""
    wanted = condition
    wanted = wanted.to(tl.int1)
    tl.store(words + _SPENT, 1, mask=wanted & (count >= budget))
    return wanted & (count < budget)


@triton.jit
def nudged(value, pointer, nudge):
    """As `state.NUDGE` says, in the type that is stored."""
    result = value
    kind: tl.constexpr = _element(pointer)
    if kind.is_floating():
        result, power = result.to(kind), nudge
        whole: tl.constexpr = tl.core.get_int_dtype(kind.primitive_bitwidth, False)
        ulps = (tl.full((), 1, tl.int64) << tl.maximum(power - 1, 0)).to(whole)
        moved = (result.to(whole, bitcast=True) + ulps).to(kind, bitcast=True)
        exact = result.to(tl.float64 if kind.primitive_bitwidth == 64 else tl.float32)
        added = (exact + 1e-12).to(kind)
        moved = tl.where((power == 0) & (added.to(exact.dtype) != exact), added, moved)
        result = tl.where(tl.abs(exact) < float("inf"), moved, result)
    return result
