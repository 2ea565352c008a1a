"""The same random numbers for a test each time that it runs, whichever generator it asks for them."""

import contextlib
import functools
import os
import pickle
import random
import sys
import zlib
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from kernelbite.core.imports import when_imported

_WORDS = "the seeded generator of {}"
_SEEDERS = {
    "random": ("seed",),
    "numpy": ("random.seed",),
    "torch": ("manual_seed", "random.manual_seed"),
    "torch.cuda": ("manual_seed", "manual_seed_all", "random.manual_seed", "random.manual_seed_all"),
    "cupy": ("random.seed",),
}
"""By generator."""

_entropy = random.Random(0)
_number = 0
_chosen: set[str] = set()
"""Global generators that the project has seeded for many tests at once. They give what they would give without us."""
_for_many = True
_overruled = False
_inherited: dict[str, bytes] = {}
"""The state in which the test found each of those, until it seeds it."""
_reseeded: set[str] = set()


def install(is_projects: Callable[[FrameType | None], bool]) -> None:
    """A generator that is made without a seed gets one that follows from the test's."""
    seed_python = random.Random.seed

    @functools.wraps(seed_python)
    def seeded(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_python(self, _entropy.getrandbits(128) if a is None and _is_for_data() else a, version)

    def watch(name: str, path: str) -> None:
        holder, _, function = f"{name}.{path}".rpartition(".")
        module: Any = functools.reduce(getattr, holder.split(".")[1:], sys.modules[name.partition(".")[0]])
        original = getattr(module, function)

        @functools.wraps(original)
        def watched(*args: Any, **kwargs: Any) -> Any:
            given = any(value is not None for value in (*args, *kwargs.values()))
            if _for_many and given and is_projects(sys._getframe(1)):
                _chosen.add(name)
            elif given and name in _inherited and _inherited.pop(name) == pickle.dumps(_state(name)):
                _reseeded.add(name)
            return original(*args, **kwargs)

        setattr(module, function, watched)

    def meet(name: str) -> None:
        """A test may be the first to import it."""
        for path in _SEEDERS[name]:
            with contextlib.suppress(AttributeError):
                watch(name, path)
        _seed_arrays()

    random.Random.seed = seeded  # type: ignore[method-assign]
    vars(np.random.bit_generator)["randbits"] = _entropy.getrandbits
    for name in _SEEDERS:
        when_imported(name.partition(".")[0], functools.partial(meet, name))
    _seed("collection")


def seed(test: str) -> None:
    global _for_many
    _for_many = False
    _inherited.clear()
    _reseeded.clear()
    _seed(test)
    _inherited.update({name: pickle.dumps(_state(name)) for name in _chosen})


@contextlib.contextmanager
def for_many_tests() -> Iterator[None]:
    """Around a fixture that outlives a test."""
    global _for_many
    before, _for_many = _for_many, True
    try:
        yield
    finally:
        _for_many = before


def overrule(now: bool) -> None:
    """Seed even those for each test, so that it meets the same values again with no new process."""
    global _overruled
    _overruled = now


def chosen_states() -> dict[str, object]:
    """What a test that draws from one of those changes for the next."""
    return {_WORDS.format(name): _state(name) for name in _chosen}


def reseeded() -> set[str]:
    """Those of `chosen_states` that the last test seeded before it drew from them."""
    return set(map(_WORDS.format, _reseeded))


def _state(library: str) -> object:
    states: dict[str, Callable[[], object]] = {
        "random": lambda: hash(random.getstate()[1]),
        "numpy": lambda: np.random.get_state(legacy=False),
        "torch": lambda: (sys.modules["torch"].get_rng_state().numpy(), _draws_on_gpus()),
        "torch.cuda": _draws_on_gpus,
        "cupy": lambda: os.urandom(8),  # its state cannot be read, and so counts as changed
    }
    return states[library]()


def _draws_on_gpus() -> object:
    """A tensor on a GPU is drawn from that GPU's own generator. There are none until CUDA has started."""
    return sum(one.get_offset() for one in sys.modules["torch"].cuda.default_generators)


def _seed(name: str) -> None:
    global _number
    _number = zlib.crc32(name.encode())
    _entropy.seed(_number)
    if _is_ours("random"):
        random.seed(_number)
    if _is_ours("numpy"):
        np.random.seed(_number)
    _seed_arrays()


def _seed_arrays() -> None:
    if (torch := sys.modules.get("torch")) and _is_ours("torch"):
        (torch if _is_ours("torch.cuda") else torch.default_generator).manual_seed(_number)
    if (cupy := sys.modules.get("cupy")) and hasattr(cupy, "random") and _is_ours("cupy"):
        # Seeding CuPy builds a generator on the GPU. It reads this variable once a test asks for one.
        os.environ["CUPY_SEED"] = str(_number)
        getattr(cupy.random, "reset_states", lambda: cupy.random.seed(_number))()


def _is_ours(library: str) -> bool:
    return _overruled or library not in _chosen


def _is_for_data() -> bool:
    """Names of temporary files must still differ between workers."""
    frame = sys._getframe(2)
    return all(caller is None or caller.f_globals.get("__name__") != "tempfile" for caller in (frame, frame.f_back))
