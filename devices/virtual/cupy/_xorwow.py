"""cuRAND's default generator, Marsaglia's xorwow, for many threads at once.

A state is a row for each thread: five words of xorshift, and a counter. A draw moves the rows that it is given.
"""

import functools

import numpy as np
from numpy.typing import DTypeLike, NDArray

State = NDArray[np.uint32]
Floats = NDArray[np.floating]

_APART = 67
"""Each thread starts 2**67 draws after the one before."""


def seeded(seed: int, threads: int) -> State:
    low, high = 1099087573 * (seed & 0xFFFFFFFF ^ 0xAAD26B49), 2591861531 * (seed >> 32 ^ 0xF7DCEFDD)
    first = 123456789 + low, 362436069 ^ low, 521288629 + high, 88675123 ^ high, 5783321 + low, 6615241 + low + high
    state = np.tile(np.array([word % 2**32 for word in first], np.uint32), (threads, 1))
    for level in range(max(threads - 1, 0).bit_length()):
        later = state[1 << level : 2 << level]
        later[:, :5] = _jumped(state[: len(later), :5], _APART + level)
    return state


def _jumped(words: State, power: int) -> State:
    """After 2**power draws. A xorshift is linear, so this is the sum of where each byte alone would be."""
    table, moved = _jumps(power), np.zeros_like(words)
    for place, values in enumerate(np.ascontiguousarray(words).view(np.uint8).T):
        moved ^= table[place, values]
    return moved


@functools.cache
def _jumps(power: int) -> State:
    """Where 2**power draws take each value of each of the 20 bytes."""
    bits = np.packbits(np.eye(160, 192, dtype=bool), axis=1, bitorder="little").view(np.uint32)
    if power:
        bits = _jumped(_jumped(bits[:, :5], power - 1), power - 1)
    else:
        integers(bits)
    table = np.zeros((20, 256, 5), np.uint32)
    for bit in range(8):
        table[:, 1 << bit : 2 << bit] = table[:, : 1 << bit] ^ bits[bit::8, None, :5]
    return table


def integers(state: State) -> NDArray[np.uint32]:
    oldest, newest = state[:, 0] ^ state[:, 0] >> 2, state[:, 4].copy()
    state[:, :4] = state[:, 1:5]
    state[:, 4] = newest ^ newest << 4 ^ oldest ^ oldest << 1
    state[:, 5] += 362437
    return state[:, 4] + state[:, 5]


def uniform(state: State, dtype: DTypeLike) -> Floats:
    """Above 0, and up to 1."""
    if np.dtype(dtype) == np.float32:
        return integers(state).astype(np.float32) * np.float32(2**-32) + np.float32(2**-33)
    bits = integers(state) ^ integers(state).astype(np.uint64) << 21
    return np.asarray(bits * 2.0**-53 + 2.0**-54)


def normal_pairs(state: State, dtype: DTypeLike) -> Floats:
    """By Box and Muller."""
    length, turn = uniform(state, dtype).astype(np.float64), uniform(state, dtype).astype(np.float64)
    directions = np.stack([np.sin(2 * np.pi * turn), np.cos(2 * np.pi * turn)], axis=1)
    pairs: Floats = (np.sqrt(-2 * np.log(length))[:, None] * directions).astype(dtype)
    return pairs
