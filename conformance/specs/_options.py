"""What the caller says of a subject, and the cases that are left to run then."""

import bisect
import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from kernelbite.conformance.specs._cases import LONGEST, Case, of_widths
from kernelbite.conformance.specs._libraries import LIBRARIES
from kernelbite.conformance.specs._spec import Spec
from kernelbite.core.arguments import whole_number
from kernelbite.core.errors import InputError

_FEW = 8
"""So many declared widths are each tried."""
_LARGEST = 2**19
"""In elements. A tall case that has to grow wider loses rows to stay within it."""
_COMPLEX = {"float32": "complex64", "float64": "complex128"}
_FLAGS = ("tf32", "in_place", "contiguous_only", "aligned_only", "nan", "inf", "three_axes")


@dataclass(frozen=True, kw_only=True)
class Options:
    """docs/checks/specs.md explains each."""

    dtypes: Collection[str] = ("float32",)
    arrays: str = "numpy"
    device: Any = None
    backward: Callable[..., Any] | bool | None = None
    out_dtype: str | None = None
    tf32: bool = False
    in_place: bool = False
    max_width: int | None = None
    widths: Sequence[int] | None = None
    lengths: Sequence[int] | None = None
    contiguous_only: bool = False
    aligned_only: bool = False
    nan: bool = True
    inf: bool = True
    three_axes: bool = True
    leave_out: Collection[str] = ()


def checked(spec: Spec, given: Mapping[str, Any]) -> Options:
    title, known = f"specs.{spec.name}", [field.name for field in dataclasses.fields(Options)]
    if unknown := [name for name in given if name not in known]:
        raise InputError(f"{title} has no option {unknown[0]}; it has {', '.join(known)}")
    options = Options(**given)
    for name in _FLAGS:
        if not isinstance(getattr(options, name), bool):
            raise InputError(f"{title}: {name} is True or False, not {getattr(options, name)!r}")
    if not isinstance(options.arrays, str) or options.arrays not in LIBRARIES:
        raise InputError(f"{title}: arrays is one of {', '.join(map(repr, LIBRARIES))}, not {options.arrays!r}")
    if options.device is not None and options.arrays != "torch":
        raise InputError(f'{title}: device is that of torch\'s tensors, so it needs arrays="torch"')
    if options.tf32 and not spec.multiplies_matrices:
        raise InputError(f"{title} multiplies no matrices, so tf32 does not apply to it")
    _check_backward(title, spec, options)
    most = None if options.max_width is None else whole_number(f"{title}: max_width", options.max_width)
    out = None if options.out_dtype is None else _dtype(title, spec, options.out_dtype)
    dtypes = [_dtype(title, spec, name) for name in _listed(title, "dtypes", options.dtypes, '["float32"]')]
    patterns = _listed(title, "leave_out", options.leave_out, '["long-*"]') if options.leave_out != () else []
    widths, lengths = (_sizes(title, name, getattr(options, name)) for name in ("widths", "lengths"))
    if not dtypes:
        raise InputError(f"{title}: dtypes is empty, so nothing would be checked")
    if out and out.startswith("int") and not spec.gives_indices and not all(name.startswith("int") for name in dtypes):
        raise InputError(f"{title}: out_dtype={out!r} cannot hold the result for inputs that are floats")
    if widths and widths[0] > spec.widths[-1]:
        raise InputError(f"{title}: its cases are at most {spec.widths[-1]:,} wide, and widths starts at {widths[0]:,}")
    normal: dict[str, Any] = {"widths": widths, "lengths": lengths, "leave_out": patterns, "out_dtype": out}
    options = dataclasses.replace(options, dtypes=list(dict.fromkeys(dtypes)), max_width=most, **normal)
    names = [case.name for case in cases_of(spec, options)]
    for pattern in patterns:
        if not any(fnmatchcase(name, str(pattern)) for name in names):
            raise InputError(f"{title}: {pattern!r} in leave_out matches none of its cases: {', '.join(names)}")
    return options


def _check_backward(title: str, spec: Spec, options: Options) -> None:
    backward = options.backward
    if not (backward is None or isinstance(backward, bool) or callable(backward)):
        raise InputError(f"{title}: backward is a function, True or False, not {backward!r}")
    if backward and spec.backward is None:
        raise InputError(f"{title} has no gradient, so it takes no backward")
    if backward is True and options.arrays != "torch":
        raise InputError(f'{title}: backward=True asks for autograd, which needs arrays="torch"; or give a function')


def _listed(title: str, name: str, value: object, example: str) -> list[Any]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise InputError(f"{title}: {name} is a list, such as {example}, not {value!r}")
    return list(value)


def _dtype(title: str, spec: Spec, given: Any) -> str:
    """A library's own type will do for its name."""
    name = given.__name__ if isinstance(given, type) else str(given).removeprefix("torch.")
    name = _COMPLEX[name] if _COMPLEX.get(name) in spec.dtypes else name
    if name not in spec.dtypes:
        raise InputError(f"{title} has no dtype {given!r}; it has {', '.join(spec.dtypes)}")
    return name


def _sizes(title: str, name: str, sizes: object) -> Sequence[int] | None:
    if sizes is None:
        return None
    if not isinstance(sizes, range) or sizes.start < 1 or sizes.step < 1:
        listed = _listed(title, name, sizes, "[64, 128]")
        sizes = sorted({whole_number(f"{title}: each of {name}", size) for size in listed})
    if not sizes:
        raise InputError(f"{title}: {name} is empty, so nothing would be checked")
    return sizes


def cases_of(spec: Spec, options: Options) -> list[Case]:
    """The spec's cases at the nearest sizes that the subject takes, and one more at each end of its widths."""
    sized, ends = [case for case in spec.cases if case.about == "width"], set()
    if options.max_width or options.widths:
        most = max(case.shape[-1] for case in spec.cases)
        taken = [width for width in _widths(spec, options) if width <= most]
        ends = set(taken if len(taken) <= _FEW else [taken[0], taken[-1]]) - {case.shape[-1] for case in sized}
    more = [dataclasses.replace(case, about="") for case in of_widths(sized[0], *sorted(ends))]
    return [fitted(spec, options, case) for case in (*spec.cases, *more)]


def fitted(spec: Spec, options: Options, case: Case) -> Case:
    widths = () if case.about == "width" else _widths(spec, options)
    lengths = () if case.about == "length" else options.lengths or ()
    *leading, length, width = case.shape
    width = _nearest(width, widths)
    shape = (*leading, _nearest(min(length, _LARGEST // width), lengths), width)
    return dataclasses.replace(
        case, shape=shape, columns=_nearest(case.columns, widths), keys=_nearest(case.keys, lengths)
    )


def _widths(spec: Spec, options: Options) -> Sequence[int]:
    """Those that both the op and the subject take, in order."""
    widths = options.widths or spec.widths
    widths = widths[: bisect.bisect(widths, min(options.max_width or LONGEST, LONGEST))]
    return [width for width in widths if width in spec.widths] if options.widths else widths


def _nearest(size: int, taken: Sequence[int]) -> int:
    place = bisect.bisect(taken, size)
    return min(taken[max(place - 1, 0) : place + 1], key=lambda near: abs(near - size)) if size and taken else size


def left_out_by(spec: Spec, options: Options, case: Case) -> str:
    """The option that leaves this case out, or nothing."""
    refusals = [_refuses_width(spec, options, width) for width in (case.shape[-1], case.columns) if width]
    refusals += [_refuses_length(options, length) for length in (case.shape[-2], case.keys) if length]
    refusals += [flag for flag in flags_against(options, case) if _is_set(options, flag)]
    refusals += ["leave_out" for pattern in options.leave_out if fnmatchcase(case.name, pattern)]
    return next(filter(None, refusals), "")


def flags_against(options: Options, case: Case) -> list[str]:
    """The declarations that would leave it out. autograd gives a backward any strides, whatever its subject wants."""
    layout = case.layout or (case.grad_layout if callable(options.backward) else "")
    applies = {
        "aligned_only=True": layout.startswith("misaligned"),
        "contiguous_only=True": bool(layout) and not layout.startswith("misaligned"),
        "nan=False": case.values.nan,
        "inf=False": case.values.inf,
        "three_axes=False": len(case.shape) == 3,
    }
    return [flag for flag, does in applies.items() if does]


def _is_set(options: Options, flag: str) -> bool:
    name, _, value = flag.partition("=")
    return str(getattr(options, name)) == value


def _refuses_width(spec: Spec, options: Options, width: int) -> str:
    if options.max_width is not None and width > options.max_width:
        return f"max_width={options.max_width}"
    return "widths" if width not in spec.widths or (options.widths and width not in options.widths) else ""


def _refuses_length(options: Options, length: int) -> str:
    return "lengths" if options.lengths and length not in options.lengths else ""
