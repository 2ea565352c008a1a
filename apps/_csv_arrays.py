"""A CSV file as arrays. It is read more strictly than a price file, so that no difference is tidied away."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kernelbite.apps._numbers import evident_decimal, is_missing, is_number, parse_plain
from kernelbite.apps._rows import Row, filled, quote, split_rows, transpose

_INTEGER = re.compile(r"[-+]?\d{1,400}", re.ASCII)
_HEX = re.compile(r"[-+]?0x[\da-f]+\.?[\da-f]*p[-+]?\d{1,4}", re.ASCII | re.IGNORECASE)
_HEADER_REACH = 20


def read_csv_arrays(path: Path, content: bytes) -> tuple[dict[str, NDArray[Any]], list[str]]:
    """One array for each column, or one unnamed array if there are only numbers; and notes on the reading."""
    rows, _ = split_rows(path, content)
    at = _header_row(rows)
    header, body = ([], rows) if at is None else (rows[at].cells, rows[at + 1 :])
    notes = [f"{path}: the text above the header on line {rows[at].line} is not compared"] if at else []
    width = len(header or body[0].cells)
    while header and not header[width - 1] and not any(any(row.cells[width - 1 :]) for row in body):
        width -= 1
    columns = transpose(path, body, width)
    comma = evident_decimal(chain.from_iterable(columns)) == ","
    arrays = {}
    for n, cells in enumerate(columns):
        name = header[n].removeprefix("#").strip() if header else ""
        name = name or f"column {n + 1}"
        while name in arrays:
            name += f" (column {n + 1})"
        values = [_number(cell, comma) for cell in cells]
        if None not in values:
            arrays[name] = _numbers(cells, np.array(values, np.float64))
            continue
        arrays[name] = np.array(cells, str)
        if any(map(is_number, cells[:1000])):
            row = values.index(None)
            notes.append(f"{path}, line {body[row].line:,}: {quote(cells[row])} makes {quote(name)} a column of text")
    if not header and len({array.dtype for array in arrays.values()}) == 1:
        return {"": np.atleast_1d(np.column_stack(list(arrays.values())).squeeze())}, notes
    return arrays, notes


def _number(cell: str, comma: bool) -> float | None:
    plain = parse_plain(cell.translate({ord(","): ".", ord("."): ","}) if comma else cell)
    if plain is None and _HEX.fullmatch(cell):
        try:
            return float.fromhex(cell)
        except OverflowError:
            return None
    return plain


def _numbers(cells: list[str], values: NDArray[np.float64]) -> NDArray[Any]:
    """As float64, unless that would round integers, and so make different ones equal."""
    large = (cells[row] for row in np.flatnonzero(np.abs(values) >= 2**53))
    if not any(map(_INTEGER.fullmatch, large)):
        return values
    if all(map(_INTEGER.fullmatch, cells)):
        integers = [int(cell) for cell in cells]
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(integers) and max(integers) <= np.iinfo(dtype).max:
                return np.array(integers, dtype)
    elif any(not is_missing(cell) and not _INTEGER.fullmatch(cell) for cell in cells):
        return values
    return np.array(cells, str)


def _is_value(cell: str) -> bool:
    return bool(cell) and (_number(cell, False) is not None or is_number(cell))


def _header_row(rows: list[Row]) -> int | None:
    top = rows[:_HEADER_REACH]
    wordy = [n for n, row in enumerate(top) if filled(row) and not any(map(_is_value, row.cells))]
    if wordy:
        at = max(wordy, key=lambda n: filled(top[n]))
        below = rows[at + 1 : at + 1000]
        titles = all(filled(row) < filled(top[at]) for row in top[:at])
        if titles and (not below or any(_is_value(cell) or not cell for row in below for cell in row.cells)):
            return at
    # A header can hold numbers, as in date,0,1,2. It still has a word above a number.
    pairs = zip(rows[0].cells, rows[1].cells, strict=False) if len(rows) > 1 else ()
    return 0 if any(name and not _is_value(name) and _is_value(cell) for name, cell in pairs) else None
