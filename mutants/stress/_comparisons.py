"""Seeing what a test compares, and within what tolerance."""

import dataclasses
import functools
import inspect
import linecache
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from kernelbite.conformance.compare.arrays import belongs
from kernelbite.mutants.stress._callers import Callers, line_of, module_of
from kernelbite.mutants.stress._measuring import dtype_of, measure
from kernelbite.mutants.stress._wrapping import on_import, wrap
from kernelbite.mutants.stress.records import Asked, Key, Line

_Read = Callable[..., tuple[Any, Any, tuple[Any, Any] | None]]
"""Takes a comparison's arguments, and gives its two arrays, and its `rtol` and `atol` if it has them."""

_ASSERTED = re.compile(r"\s*(assert\b|self\.assertTrue\()(?!\s*not\b)")
_HELPER = re.compile(r"assert\w*(close|equal|similar|match|identical|ulps)|\w*all_?close", re.IGNORECASE)
_FOR_THE_TEST = ("cupy.testing", "kernelbite.devices.virtual.standin._testing")
_USUAL_IN_TORCH = {
    "bfloat16": (1.6e-2, 1e-5),
    **dict.fromkeys(("float16", "complex32"), (1e-3, 1e-5)),
    **dict.fromkeys(("float32", "complex64"), (1.3e-6, 1e-5)),
    **dict.fromkeys(("float64", "complex128"), (1e-7, 1e-7)),
}


def _reader(names: str, tolerance: Callable[..., tuple[Any, Any] | None]) -> _Read:
    """`names` are those of the two arrays' parameters, and `tolerance` takes the other arguments."""

    def read(*args: Any, **kwargs: Any) -> tuple[Any, Any, tuple[Any, Any] | None]:
        first, second = (*args[:2], *(kwargs.pop(name) for name in names.split()[len(args) :]))
        return first, second, tolerance(*args[2:], **kwargs)

    return read


def _close(names: str, usual_rtol: float = 1e-5, usual_atol: float = 1e-8) -> _Read:
    return _reader(names, lambda rtol=usual_rtol, atol=usual_atol, *_, **__: (rtol, atol))


def _to_decimals(usual: int) -> _Read:
    return _reader("actual desired", lambda decimal=usual, *_, **__: (0, 1.5 * 10.0**-decimal))


def _exact(names: str) -> _Read:
    return _reader(names, lambda *_, **__: (0, 0))


_WITH_A_TOLERANCE: dict[str, dict[str, _Read]] = {
    "numpy": {"allclose": _close("a b"), "isclose": _close("a b")},
    "cupy": {"allclose": _close("a b"), "isclose": _close("a b")},
    "torch": {"allclose": _close("input other"), "isclose": _close("input other")},
    "numpy.testing": {
        "assert_allclose": _close("actual desired", 1e-7, 0),
        "assert_almost_equal": _to_decimals(7),
        "assert_array_almost_equal": _to_decimals(6),
    },
    "torch.testing": {"assert_close": _reader("actual expected", lambda rtol=None, atol=None, **_: (rtol, atol))},
}
_OTHERS: dict[str, dict[str, _Read]] = {
    "numpy": {"array_equal": _exact("a1 a2")},
    "cupy": {"array_equal": _exact("a1 a2")},
    "torch": {"equal": _exact("input other")},
    "numpy.testing": {
        "assert_array_equal": _exact("actual desired"),
        "assert_equal": _exact("actual desired"),
        "assert_array_max_ulp": _reader("a b", lambda *_, **__: None),
        "assert_array_almost_equal_nulp": _reader("x y", lambda *_, **__: None),
    },
}


class Comparisons:
    def __init__(self, callers: Callers, tell: Callable[[object], None], asked: Callable[[], Asked | None]) -> None:
        self._callers, self._tell, self._asked = callers, tell, asked
        self._made: Counter[Line] = Counter()
        self._searched: set[str] = set()
        self._all_kinds = False

    def install(self, *, all_kinds: bool) -> None:
        self._all_kinds = all_kinds
        for table in (_WITH_A_TOLERANCE, _OTHERS)[: 1 + all_kinds]:
            for module, readers in table.items():
                on_import(module, functools.partial(self._wrap, readers))

    def begin(self) -> None:
        self._made.clear()

    def find_helpers(self, modules: Mapping[str, ModuleType]) -> None:
        """Many projects have an `assert_close` of their own, which does its own arithmetic."""
        for name in modules.keys() - self._searched:
            for key, value in list(vars(modules[name]).items()):
                if inspect.isfunction(value) and _HELPER.match(key) and (self._all_kinds or _has_tolerance(value)):
                    wrap(modules[name], key, functools.partial(self._in_helper, key))
        self._searched.update(modules)

    def note(self, key: Key, call: str, pair: tuple[Any, Any], tolerance: Any, held: bool | None) -> None:
        """`held` is the test's or the library's own word."""
        asked = self._asked() or Asked()
        focus = asked.focus[1] if asked.focus and asked.focus[0] == key else None
        try:
            with self._callers.inside():
                found = measure(key, call, pair, _settled(tolerance, *pair), focus)
        except Exception:  # ragged, sparse, or of unlike shapes: the test has the last word on those
            return
        if found is not None:
            self._tell(found if held is None else dataclasses.replace(found, held=held))

    def _note_all(self, call: str, line: Line, pair: tuple[Any, Any], tolerance: Any, held: bool | None) -> None:
        for arrays in _arrays_in(*pair):
            self._made[line] += 1
            self.note((line, self._made[line] - 1), call, arrays, tolerance, held)

    def _wrap(self, readers: Mapping[str, _Read], module: Any) -> None:
        for name, read in readers.items():
            wrap(module, name, functools.partial(self._in_library, name, read))
            if module.__name__ == "torch" and hasattr(module, "Tensor"):
                wrap(module.Tensor, name, functools.partial(self._in_library, name, read))

    def _in_library(self, call: str, read: _Read, compare: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        callers = self._callers
        if self._asked() is None or callers.is_inside:
            return compare(*args, **kwargs)
        frame = callers.nearest()
        if not (callers.is_projects(frame) or module_of(frame).startswith(_FOR_THE_TEST)):
            return compare(*args, **kwargs)
        with callers.inside():
            result, failure = _attempt(compare, args, kwargs)
            try:
                first, second, tolerance = read(*args, **kwargs)
            except (KeyError, TypeError):  # an older release's names for the parameters
                return self._conclude(result, failure, frame)
        # A helper's one line would stand for all the tests. That of `isclose` tells whether it is asserted.
        outside = (one for one in callers.chain(frame) if call == "isclose" or not _is_helper(one.f_code.co_name))
        line = line_of(next(outside, None) or next(callers.chain(frame), frame))
        self._note_all(call, line, (first, second), tolerance, _held(result, failure))
        return self._conclude(result, failure, frame)

    def _in_helper(self, call: str, compare: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        arrays = [one for one in (*args, *kwargs.values()) if hasattr(one, "dtype") and np.ndim(one)]
        if self._asked() is None or self._callers.is_inside or len(arrays) < 2:
            return compare(*args, **kwargs)
        frame, before = self._callers.nearest(), self._made.total()
        result, failure = _attempt(compare, args, kwargs)
        if self._made.total() == before:  # otherwise it has left the work to a library, whose tolerance is known
            tolerance = _tolerance_given(compare, args, kwargs)
            self._note_all(call, line_of(frame), (arrays[0], arrays[1]), tolerance, _held(result, failure))
        return self._conclude(result, failure, frame)

    def _conclude(self, result: Any, failure: AssertionError | None, frame: FrameType) -> Any:
        __tracebackhide__ = True
        lenient = (self._asked() or Asked()).lenient
        if failure is not None and not lenient:
            raise failure
        # Only under an `assert`: elsewhere the answer may steer the code.
        return result | True if lenient and _is_verdict(result) and is_asserted(line_of(frame)) else result


def is_asserted(line: Line) -> bool:
    return bool(_ASSERTED.match(linecache.getline(*line)))


def _has_tolerance(helper: Callable[..., Any]) -> bool:
    return _is_helper(helper.__name__) and {"rtol", "atol"} <= inspect.signature(helper).parameters.keys()


def _is_helper(name: str) -> bool:
    return bool(_HELPER.match(name)) and not name.startswith("test")


def _tolerance_given(helper: Callable[..., Any], args: Any, kwargs: Any) -> tuple[float, float] | None:
    """A helper's `rtol` and `atol` are taken to mean what they do in the libraries."""
    try:
        bound = inspect.signature(helper).bind(*args, **kwargs)
    except TypeError:  # a decorator has added to them
        return None
    bound.apply_defaults()
    rtol, atol = bound.arguments.get("rtol"), bound.arguments.get("atol")
    return (rtol, atol) if isinstance(rtol, int | float) and isinstance(atol, int | float) else None


def _attempt(compare: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Any, AssertionError | None]:
    __tracebackhide__ = True
    try:
        return compare(*args, **kwargs), None
    except AssertionError as failure:
        return None, failure


def _is_verdict(result: Any) -> bool:
    return isinstance(result, bool) or "bool" in str(getattr(result, "dtype", ""))


def _held(result: Any, failure: AssertionError | None) -> bool | None:
    """None where that would take work on the device."""
    if isinstance(result, bool | np.bool_):
        return bool(result)
    return None if _is_verdict(result) else failure is None


def _arrays_in(first: Any, second: Any) -> Iterator[tuple[Any, Any]]:
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        pairs = ((first[key], second[key]) for key in first if key in second)
    elif all(isinstance(one, list | tuple) and one and belongs(one[0], "torch", "Tensor") for one in (first, second)):
        pairs = zip(first, second, strict=False)
    else:
        yield first, second
        return
    for pair in pairs:
        yield from _arrays_in(*pair)


def _settled(tolerance: tuple[Any, Any] | None, first: Any, second: Any) -> tuple[float, float] | None:
    """None also where each element has a tolerance of its own."""
    if tolerance is None or any(np.ndim(one) for one in tolerance):
        return None
    if tolerance[0] is None:
        rtols, atols = zip(*(_USUAL_IN_TORCH.get(dtype_of(one), (0, 0)) for one in (first, second)), strict=True)
        return max(rtols), max(atols)
    return float(tolerance[0]), float(tolerance[1])
