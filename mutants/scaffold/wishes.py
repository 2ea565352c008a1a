"""What the user has told `init`, so that it need not be guessed."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelbite.core.errors import InputError

NAMED_FILLS = ("mixed", "ascending", "distinct")
EVERY_BUFFER = ""


@dataclass(frozen=True)
class Build:
    defines: tuple[str, ...] = ()
    folders: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        for define in self.defines:
            if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, ]*\))?(=.*)?", define):
                raise InputError(f"-D takes NAME or NAME=VALUE, not {define!r}")
        for folder in self.folders:
            if not folder.is_dir():
                raise InputError(f"-I takes a folder that exists, not {folder}")


@dataclass(frozen=True)
class Wishes:
    values: dict[str, float] = field(default_factory=dict)
    lengths: dict[str, int] = field(default_factory=dict)
    fills: dict[str, str] = field(default_factory=dict)
    groups: tuple[int, ...] = ()
    group: tuple[int, ...] = ()
    shared: int | None = None


def read_wishes(
    values: Sequence[str],
    lengths: Sequence[str],
    fills: Sequence[str],
    grid: str | None,
    block: str | None,
    shared: int | None,
) -> Wishes:
    wishes = Wishes(groups=_sizes("--grid", grid), group=_sizes("--block", block), shared=shared)
    for text in values:
        name, _, value = text.partition("=")
        if (number := _number({"true": "1", "false": "0"}.get(value.lower(), value))) is None:
            raise InputError(f"--set takes NAME=NUMBER, not {text!r}")
        wishes.values[name] = number
    for text in lengths:
        name, _, value = text.rpartition("=")
        if not re.fullmatch(r"[1-9]\d{0,7}", value):
            raise InputError(f"--length takes NAME=COUNT or COUNT, with a count from 1 to 99999999, not {text!r}")
        wishes.lengths[name] = int(value)
    for text in fills:
        name, _, value = text.partition("=")
        ends = list(map(_number, value.split(":")))
        if value not in NAMED_FILLS and (None in ends or len(ends) > 2):
            raise InputError(
                f"--fill takes NAME= and then LOW:HIGH, a number, {' or '.join(NAMED_FILLS)}; not {text!r}"
            )
        wishes.fills[name] = value if value in NAMED_FILLS else ":".join(map(str, ends))
    return wishes


def _number(text: str) -> float | None:
    try:
        return int(text) if re.fullmatch(r"[-+]?\d+", text) else (x if math.isfinite(x := float(text)) else None)
    except ValueError:
        return None


def _sizes(flag: str, text: str | None) -> tuple[int, ...]:
    if text is not None and not re.fullmatch(r"[1-9]\d{0,8}([,x][1-9]\d{0,8}){0,2}", text):
        raise InputError(f"{flag} takes one to three sizes, such as 256 or 16,16; not {text!r}")
    return tuple(map(int, re.findall(r"\d+", text or "")))
