"""The same random numbers for a test each time that it runs, whichever generator it asks for them."""

import functools
import os
import random
import sys
import zlib
from typing import Any

import numpy as np

from kernelbite.core._imports import when_imported

_entropy = random.Random(0)
_number = 0


def install() -> None:
    """A generator that is made without a seed gets one that follows from the test's."""
    seed_python = random.Random.seed

    @functools.wraps(seed_python)
    def seeded(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_python(self, _entropy.getrandbits(128) if a is None and _is_for_data() else a, version)

    random.Random.seed = seeded  # type: ignore[method-assign]
    vars(np.random.bit_generator)["randbits"] = _entropy.getrandbits
    for library in ("torch", "cupy"):  # a test may be the first to import one
        when_imported(library, _seed_arrays)
    seed("collection")


def seed(test: str) -> None:
    global _number
    _number = zlib.crc32(test.encode())
    _entropy.seed(_number)
    random.seed(_number)
    np.random.seed(_number)
    _seed_arrays()


def _seed_arrays() -> None:
    if torch := sys.modules.get("torch"):
        torch.manual_seed(_number)
    if (cupy := sys.modules.get("cupy")) and hasattr(cupy, "random"):
        # Seeding CuPy builds a generator on the GPU. It reads this variable once a test asks for one.
        os.environ["CUPY_SEED"] = str(_number)
        getattr(cupy.random, "reset_states", lambda: cupy.random.seed(_number))()


def _is_for_data() -> bool:
    """Names of temporary files must still differ between workers."""
    frame = sys._getframe(2)
    return all(caller is None or caller.f_globals.get("__name__") != "tempfile" for caller in (frame, frame.f_back))
