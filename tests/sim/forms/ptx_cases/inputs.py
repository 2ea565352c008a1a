"""Hard values and seeded ones. A kind is a type of PTX, or a name in `CHOICES`."""

import functools
import itertools
import math
import random
import re

from ptx_cases.formats import FORMATS

CHOICES = {
    "pred": [0, 1],
    "count": [0, 1, 7, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 255, 256, 257, 2**16, 2**31, 2**32 - 1, *range(64)],
    "byte": [0, 1, 7, 8, 31, 32, 33, 63, 64, 65, 128, 255, *range(64)],
    "lane": list(range(32)),
    "step": [0, 1, *(n % 2**32 for n in (-1, 2, -2, 31, -31, 32, -32, 33, *range(-16, 17)))],
    "few32": [0, 1, 2**31, 2**32 - 1, 5],
    "few64": [0, 1, 2**32, 2**32 + 1, 2**63],
}
_PAIRED = 20
"""So many hard values of a kind meet each of another's."""
_EDGES = (
    *(
        0.5,
        1,
        1.5,
        2,
        2.5,
        3.5,
        1 / 3,
        0.1,
        math.pi,
        2 * math.pi,
        100,
        126,
        127.5,
        128.5,
        149,
        255.5,
        32767.5,
        65504,
        65520,
    ),
    *(65535.5, 2**23 + 0.5, 2**24 + 1, 2**31 - 0.5, 2**31, 2**32 - 0.5, 2**32, 2**52, 2**63, 2**64, 2.0**126, 2.0**127),
    *(1 + odd * 2.0**-bits for bits in (8, 11, 24) for odd in (1, 3)),
    *(2.0**-14, 2.0**-24, 2.0**-25, 3 * 2.0**-25, 2.0**-126, 2.0**-133, 2.0**-134, 2.0**-149, 2.0**-150),
    *(2.0**-126 * (1 - 2.0**-bits) for bits in (24, 25)),
    *(2.0**128 * (1 - 2.0**-bits) for bits in (9, 12, 25)),
)


def bits_in(kind):
    if found := re.fullmatch(r"(?:\w+ )?(?:[bsuf]|bf|tf|few)(\d+)(x2)?", kind):
        return int(found[1]) * (2 if found[2] else 1)
    return 1 if kind == "pred" else 32


@functools.cache
def columns(kinds, rows):
    """The first two inputs take each pair of hard values. The rest is seeded, and now and then hard."""
    chance = random.Random(" ".join(kinds))
    hard = [_hard(kind)[: _PAIRED if len(kinds) > 1 else None] for kind in kinds[:2]]
    starts = list(itertools.product(*hard))
    table = []
    for start in [*starts * (len(starts) < rows * 0.7), *[()] * rows][:rows]:
        row = list(start)
        for kind in kinds[len(row) :]:
            is_hard = chance.random() < (0.7 if start else 0.2)
            before = [value for value, its in zip(row, kinds, strict=False) if its == kind]
            row.append(_pick(_hard(kind), chance) if is_hard and " " not in kind else _seeded(kind, before, chance))
        table.append(row)
    return list(zip(*table, strict=True))


def _pick(values, chance):
    return values[int(chance.random() * len(values))]


@functools.cache
def _hard(kind):
    if kind in CHOICES or " " in kind:
        return CHOICES.get(kind, [])
    if kind.endswith("x2"):
        halves = _hard(kind[:-2])
        return [
            low | halves[at // _PAIRED * _PAIRED - at % _PAIRED * 7 % _PAIRED + _PAIRED - 1 - len(halves)] << 16
            for at, low in enumerate(halves)
        ]
    if form := FORMATS.get(kind):
        one, normal = form.rounded(1), 1 << form.fraction
        signed = [0, 1, normal, one, form.infinity - 1, form.infinity]
        first = [*signed, *(form.sign + size for size in signed), form.nan, form.sign + form.infinity + 1]
        first += [
            normal - 1,
            one - 1,
            one + 1,
            form.rounded(3),
            form.rounded(0.5),
            form.rounded(2.0 ** -(form.fraction + 1)),
        ]
        around = (
            max(form.rounded(edge) + step, 0) + sign
            for edge in _EDGES
            for step in (-1, 0, 1)
            for sign in (0, form.sign)
        )
        return list(dict.fromkeys([*first, *around, form.infinity + normal // 2, form.sign + form.nan]))
    bits = bits_in(kind)
    top, half = 1 << bits - 1, 1 << bits // 2
    first = [0, 1, 2, 3, -1, -2, -3, top, top - 1, top + 1, half, half - 1, -half, 0x80, 0x7F, 0xFF7F_8001_807F_01FF]
    first += [2**23, 2**23 - 1, 0x5555_5555_5555_5555, 0x0123_4567_89AB_CDEF]
    around = (sign * (2**power + step) for power in range(bits) for step in (-1, 0) for sign in (1, -1))
    # Halfway between two floats, and just beside.
    ties = [
        (2**digits + odd << shift) + step
        for digits in (11, 24, 53)
        for shift in (0, bits - digits - 2, bits - digits - 1)
        if shift >= 0
        for odd in (1, 3)
        for step in (-1, 0, 1)
    ]
    return list(
        dict.fromkeys(value % 2**bits for value in (*first, *around, *ties, *(-tie for tie in ties), 65519, 65520))
    )


def _seeded(kind, before, chance):
    """A `whole` float is a small integer, so that sums of products are exact. A `usual` one is seldom far from 1.

    A `least` one is a few last bits from the least normal number or twice that, and a `one` from 1.
    """
    if kind in CHOICES:
        return _pick(CHOICES[kind], chance)
    if kind.endswith("x2"):
        return sum(_seeded(kind[:-2], [one >> at & 0xFFFF for one in before], chance) << at for at in (0, 16))
    manner, _, kind = kind.rpartition(" ")
    bits, way = bits_in(kind), chance.random()
    anything = chance.getrandbits(bits)
    if not (form := FORMATS.get(kind.replace("tf32", "f32"))):
        if before and way < 0.15:
            return before[-1] ^ anything % 2
        return (
            anything
            if way < 0.6 or manner
            else (anything >> int(chance.random() * bits)) * (1 if way < 0.8 else -1) % 2**bits
        )
    if manner == "whole":
        return form.rounded(anything % 9 - 4)
    if manner in ("least", "one"):
        near = form.rounded(1) if manner == "one" else 1 + (way < 0.3) << form.fraction
        return near + anything % 7 - 3 + form.sign * (chance.random() < 0.5)
    usual = form.rounded((2 * chance.random() - 1) * 2.0 ** int(chance.random() * 12 - 5))
    if manner:
        return (_pick(_hard(kind.replace("tf32", "f32"))[:_PAIRED], chance) if way < 0.01 else usual) & (
            -8192 if kind == "tf32" else -1
        )
    if before and way < 0.3:  # nearly cancels the input before it, or the product of two
        near = form.rounded(-math.prod(map(form.value, before[-2:])))
        return near ^ anything % 4 ^ form.sign * (way < 0.1)
    return anything if way < 0.45 else usual & -1 << form.fraction // 2 if way < 0.65 else usual
