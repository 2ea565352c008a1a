"""Which spec a kernel computes, told from one launch: by trying the shapes that its arguments allow."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernelbite.conformance.specs._bounded import Arithmetic, Array
from kernelbite.conformance.specs._limits import numbers
from kernelbite.conformance.specs._spec import Spec

_ROWS = 4
_BARS = 64
_USUAL_EPS = (1e-5, 1e-6)


class Buffer(NamedTuple):
    start: Array
    """Its first elements."""
    size: int


@dataclass(frozen=True)
class Call:
    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]
    scalars: Sequence[float]

    def divisors(self, total: int) -> list[int]:
        """The sizes that the launch shows, and which divide `total`."""
        shown = {n for n in self.scalars if isinstance(n, int)} | {one.size for one in (*self.inputs, *self.outputs)}
        found = {n for n in shown if n > 0 and total % n == 0}
        return sorted((found | {total // n for n in found}) - {1})


_Guesses = Iterator[tuple[Any, ...]]
"""Arguments for the start of the output."""


def recognised(specs: Sequence[Spec], call: Call) -> str:
    """The name of the spec that comes nearest to the main output, if any comes near. Otherwise nothing."""
    fits = []
    with np.errstate(all="ignore"):
        for spec in specs:
            guess = _GUESSES.get(spec.parameters[-1], _plain)
            count = sum(name not in ("eps", "causal", "window", "span", "period") for name in spec.parameters)
            for inputs in itertools.combinations(call.inputs, count):
                if inputs[0].start.dtype.kind == "f" and np.ptp(np.nan_to_num(inputs[0].start)) > 0:
                    guesses = (_matrices if spec.name == "matmul" else guess)(call, *inputs)
                    fits += [(_distance(spec, arguments, call), spec.name) for arguments in guesses]
    distance, name = min(fits, default=(np.inf, ""))
    return name if distance <= 1 else ""


def _distance(spec: Spec, arguments: tuple[Any, ...], call: Call) -> float:
    """From the nearest main output, where 1 is as far as a careless kernel may be."""
    arithmetic = Arithmetic.of(np.dtype(np.float32))
    lifted = [arithmetic.given(x) if isinstance(x, np.ndarray) and x.dtype.kind in "fc" else x for x in arguments]
    result = numbers(spec.forward(*lifted).value).ravel()
    finite = np.isfinite(result)
    if not result[finite].any():
        return np.inf

    def apart(other: Array) -> float:
        start = other[: result.size].astype(float)
        if start.size < result.size or (np.isfinite(start) != finite).any():
            return np.inf
        allowed = (2e-2 if other.itemsize == 2 else 1e-4) * np.abs(result[finite]).max()
        return float(np.abs(start - result)[finite].max() / allowed)

    # On such inputs the op is a copy, and so are many others.
    if apart(numbers(arguments[0]).ravel()) <= 1:
        return np.inf
    # A lesser output, such as the mean that a layer norm saves, does not say what the kernel is for.
    largest = max((one.size for one in call.outputs), default=0)
    beside_gradient = spec.name == "cross_entropy"
    main = [one for one in call.outputs if one.size == largest or beside_gradient]
    # A few numbers agree by chance, unless they are precise and the whole output.
    telling = [one for one in main if result.size >= _ROWS or (one.size == result.size and _is_precise(one))]
    return min((apart(one.start) for one in telling), default=np.inf)


def _is_precise(buffer: Buffer) -> bool:
    return buffer.start.dtype.kind == "f" and buffer.start.itemsize > 2


def _rows(call: Call, x: Buffer) -> Iterator[Array]:
    for width in call.divisors(x.size):
        if rows := min(x.start.size // width, _ROWS):
            yield x.start[: rows * width].reshape(rows, width)


def _is_whole(*buffers: Buffer) -> bool:
    return all(one.start.size == one.size and one.start.dtype.kind == "f" for one in buffers)


def _plain(call: Call, x: Buffer, *others: Buffer) -> _Guesses:
    if all(other.size == x.size and other.start.size >= x.start.size for other in others):
        for rows in _rows(call, x):
            yield rows, *(other.start[: rows.size].reshape(rows.shape).astype(float) for other in others)


def _norm(call: Call, x: Buffer, *vectors: Buffer) -> _Guesses:
    for rows in _rows(call, x):
        if _is_whole(*vectors) and all(vector.size == rows.shape[1] for vector in vectors):
            for eps in [n for n in call.scalars if isinstance(n, float) and n > 0] or _USUAL_EPS:
                yield rows, *(vector.start for vector in vectors), eps


def _classes(call: Call, logits: Buffer, targets: Buffer) -> _Guesses:
    for rows in _rows(call, logits):
        chosen = targets.start[: len(rows)]
        if chosen.dtype.kind in "iu" and targets.size * rows.shape[1] == logits.size and chosen.max() < rows.shape[1]:
            yield rows, chosen.astype(np.int64)


def _matrices(call: Call, a: Buffer, b: Buffer) -> _Guesses:
    for rows in _rows(call, a):
        if _is_whole(b) and b.size % rows.shape[1] == 0:
            yield rows, b.start.reshape(rows.shape[1], -1)


def _head(call: Call, q: Buffer, k: Buffer, v: Buffer) -> _Guesses:
    for rows in _rows(call, q):
        width = rows.shape[1]
        for keys in call.divisors(k.size // width) if k.size == v.size and k.size % width == 0 else ():
            if keys * width <= min(k.start.size, v.start.size):
                head = [one.start[: keys * width].reshape(keys, width).astype(float) for one in (k, v)]
                yield from ((rows[:keys], *head, causal) for causal in (False, True))


def _rotation(call: Call, x: Buffer, cos: Buffer, sin: Buffer) -> _Guesses:
    for rows in _rows(call, x):
        width = rows.shape[1]
        if width % 2 == 0 and _is_whole(cos, sin) and cos.size == sin.size and cos.size % width == 0:
            tables = [table.start.reshape(-1, width)[: len(rows)] for table in (cos, sin)]
            yield rows[: len(tables[0])], *tables


def _complex_rows(call: Call, z: Buffer) -> _Guesses:
    pairs = z.start[: z.start.size // 2 * 2].astype(float).view(complex)
    yield from ((rows,) for rows in _rows(call, Buffer(pairs, z.size // 2)) if rows.shape[1].bit_count() == 1)


def _series(call: Call, x: Buffer) -> _Guesses:
    for window in {n for n in call.scalars if isinstance(n, int) and 1 < n < min(x.start.size, 10 * _BARS)}:
        for bars in {min(width, window + _BARS) for width in call.divisors(x.size) if width > window + 2}:
            yield x.start[None, :bars], window


_GUESSES: dict[str, Callable[..., _Guesses]] = {
    "eps": _norm,
    "targets": _classes,
    "causal": _head,
    "sin": _rotation,
    "z": _complex_rows,
    **dict.fromkeys(("window", "span", "period"), _series),
}
"""By the name of a spec's last parameter."""
