"""One call of a subject, as data, and the cases that ops along rows share."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from kernelbite.conformance.specs import _values as values
from kernelbite.conformance.specs._libraries import UNLIKE
from kernelbite.conformance.specs._values import NOISE, Shape, Values

WIDTHS = (33, 1, 2, 7, 31, 64, 65, 127, 128, 129, 255, 256, 257, 1000, 1024, 1025)
ROUND_WIDTHS = (512, 768, 2048, 4096)
"""Of real models. A kernel often has a path of its own for them."""
LONG = 4099
LONGEST = 65539


@dataclass(frozen=True)
class Case:
    name: str
    shape: Shape
    """Of the first input. Its last axis is a width, and the one before a length."""
    values: Values = NOISE
    setting: Any = None
    """The argument that is no array, if there is one."""
    columns: int = 0
    """A second width, of a matrix product."""
    keys: int = 0
    """A second length, of attention."""
    layout: str = ""
    grad_layout: str = ""
    """A case that has one is for the gradient alone."""
    about: Literal["width", "length", ""] = ""
    """The size that it is there to try. Its other sizes give way to a subject's limits."""


def of_widths(like: Case, *widths: int) -> list[Case]:
    return [
        dataclasses.replace(like, name=f"width-{width}", shape=(*like.shape[:-1], width), about="width")
        for width in widths
    ]


def of_values(like: Case, *kinds: Values) -> list[Case]:
    prefix = f"{like.name}-" if like.name else ""
    return [dataclasses.replace(like, name=prefix + kind.name, values=kind) for kind in kinds]


def of_layouts(like: Case, *more: str) -> Iterator[Case]:
    for layout in ("sliced", "strided", "transposed", "misaligned", *more):
        yield dataclasses.replace(like, name=layout, layout=layout)
        if layout not in UNLIKE:
            yield dataclasses.replace(like, name=f"{layout}-grad", grad_layout=layout)
    yield dataclasses.replace(like, name="broadcast-grad", grad_layout="broadcast")


def row_cases(*kinds: Values, setting: Any = None, layouts: tuple[str, ...] = ()) -> list[Case]:
    """The first is the plainest, and those that catch most come soon after it."""

    def case(name: str, *shape: int) -> Case:
        return Case(name, shape, setting=setting)

    usual = (values.LARGE, values.HUGE, values.OFFSET, values.NEGATIVE, values.TINY, values.TIED, values.ZERO)
    return [
        case("plain", 8, 32),
        *of_widths(case("", 5, 0), *WIDTHS),
        *of_values(case("", 12, 29), *usual, *kinds),
        *of_values(case("wide", 6, 300), values.RAMPS, values.TIED, values.NEGATIVE),
        *of_layouts(case("", 6, 24), *layouts),
        case("one-row", 1, 40),
        case("three-axes", 2, 3, 20),
        case("many-rows", 259, 5),
        *of_values(case("square", 67, 67), values.PEAKS),
        *of_values(case("wide", 35, 1100), values.PEAKS),
        *of_widths(case("", 2, 0), *ROUND_WIDTHS),
        case("most-rows", LONG, 2),
        *of_values(case("long", 3, LONG), NOISE, values.ALIKE, values.WHOLE),
        *of_values(case("longest", 1, LONGEST), values.SPIKES, values.WHOLE),
        # Round widths and long rows often have paths of their own, which must meet the hard values too.
        *of_values(case("round", 12, 128), values.LARGE, values.OFFSET, values.NEGATIVE, *kinds),
        *of_values(case("long", 2, LONG), values.NEGATIVE, *(kind for kind in kinds if kind.nan)),
        dataclasses.replace(case("sliced-three-axes", 2, 3, 20), layout="sliced"),
    ]
