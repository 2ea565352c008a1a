"""cuRAND's host interface, under `cupy.random.RandomState`. Its default generator gives a GPU's numbers."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kernelbite.devices.virtual.api.operands import Array, Library, vector
from kernelbite.devices.virtual.cupy import _xorwow as xorwow
from kernelbite.devices.virtual.refusal import refusal

CALLS = Library("cuRAND")

_PSEUDO = {"DEFAULT": 100, "XORWOW": 101, "MRG32K3A": 121, "MTGP32": 141, "MT19937": 142, "PHILOX4_32_10": 161}
_THREADS = 4096


@dataclass
class _Generator:
    kind: int
    seed: int = 0
    turn: int = 0
    """The thread that draws next."""

    @functools.cached_property
    def state(self) -> xorwow.State:
        """The other kinds are xorwow too, from other seeds."""
        return xorwow.seeded(self.seed ^ (self.kind - _PSEUDO["XORWOW"]) << 56, _THREADS)

    def draw(self, how: Callable[[xorwow.State], Array], count: int) -> Array:
        drawn = [how(self.state[:0])]
        while count:
            threads = self.state[self.turn : self.turn + count]
            drawn.append(how(threads))
            self.turn, count = (self.turn + len(threads)) % _THREADS, count - len(threads)
        return np.concatenate(drawn).ravel()


_generators: dict[int, _Generator] = {}
_handles = itertools.count(1)

CALLS.update({f"CURAND_RNG_PSEUDO_{name}": number for name, number in _PSEUDO.items()})
CALLS.update(CURANDError=type("CURANDError", (RuntimeError,), {}))
CALLS.update(destroyGenerator=lambda generator, forget=_generators.pop: forget(generator))
CALLS.constant("setStream")
CALLS.constant("getVersion", 10400)


@CALLS.add
def createGenerator(rng_type: int) -> int:
    if rng_type not in _PSEUDO.values():
        raise refusal("cuRAND's quasirandom generators")
    handle = next(_handles)
    _generators[handle] = _Generator(max(rng_type, _PSEUDO["XORWOW"]))
    return handle


@CALLS.add
def setPseudoRandomGeneratorSeed(generator: int, seed: int) -> None:
    _generators[generator] = _Generator(_generators[generator].kind, int(seed))


@CALLS.add
def setGeneratorOffset(generator: int, offset: int) -> None:
    if offset:
        raise refusal("an offset into cuRAND's sequence")


@CALLS.add
def generate(generator: int, ptr: int, count: int) -> None:
    vector(ptr, "u4", count).set(_generators[generator].draw(xorwow.integers, count))


def _uniform(dtype: str, generator: int, ptr: int, count: int) -> None:
    vector(ptr, dtype, count).set(_generators[generator].draw(lambda state: xorwow.uniform(state, dtype), count))


def _normal(
    dtype: str, then: Callable[[Array], Array], generator: int, ptr: int, count: int, mean: float, deviation: float
) -> None:
    if count % 2:
        raise ValueError("normal random numbers are made in pairs, so their count must be even")
    drawn = _generators[generator].draw(lambda state: xorwow.normal_pairs(state, dtype), count // 2)
    vector(ptr, dtype, count).set(then(float(mean) + float(deviation) * drawn.astype(np.float64)))


for _suffix, _dtype in (("", "f4"), ("Double", "f8")):
    CALLS.serve(f"generateUniform{_suffix}", functools.partial(_uniform, _dtype))
    CALLS.serve(f"generateNormal{_suffix}", functools.partial(_normal, _dtype, np.asarray))
    CALLS.serve(f"generateLogNormal{_suffix}", functools.partial(_normal, _dtype, np.exp))
