"""The arrays in .npy, .npz, .safetensors and .csv files, paired up for comparison. Nothing is unpickled."""

import io
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from kernelbite.apps._csv_arrays import read_csv_arrays
from kernelbite.apps._rows import read_bytes
from kernelbite.core.errors import InputError

_TENSOR_TYPES = {"BOOL": "?", "C64": "<c8"} | {
    f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8) if (kind, size) != ("F", 1)
}


@dataclass(frozen=True, eq=False)
class Stored:
    values: NDArray[Any]
    dtype: str
    """As stored. The values of "bfloat16" are held as float32, and those of other types that NumPy lacks as bytes."""


@dataclass(frozen=True)
class ArrayFile:
    arrays: dict[str, Stored]
    """By name; the name is empty where the file gives none."""
    is_csv: bool = False
    notes: list[str] = field(default_factory=list)
    """What a reader of the comparison should know about how the file was read."""


def read_arrays(path: Path) -> ArrayFile:
    content = read_bytes(path)
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"cannot tell the format of {path}: its name must end in one of {', '.join(_READERS)}")
    return reader(path, content)


def align(a: ArrayFile, b: ArrayFile) -> tuple[dict[str, Stored], dict[str, Stored]]:
    """Both files' arrays, under the same name where they are to be compared."""
    left, right = _stack_to_meet(a, b), _stack_to_meet(b, a)
    if len(left) == len(right) == 1:
        (name, first), (other_name, second) = *left.items(), *right.items()
        name = name if name == other_name else ""
        left, right = {name: first}, {name: second}
    if a.is_csv and not b.is_csv:
        left = {name: _fit(array, right.get(name)) for name, array in left.items()}
    if b.is_csv and not a.is_csv:
        right = {name: _fit(array, left.get(name)) for name, array in right.items()}
    return left, right


def _stack_to_meet(file: ArrayFile, other: ArrayFile) -> dict[str, Stored]:
    """A CSV file's named columns as one matrix, if that is what the other file holds."""
    matrix = [array.values.ndim for array in other.arrays.values()] == [2]
    if file.is_csv and matrix and len(file.arrays) > 1 and all(a.dtype == "float64" for a in file.arrays.values()):
        return {"": _stored(np.column_stack([array.values for array in file.arrays.values()]))}
    return file.arrays


def _fit(text: Stored, other: Stored | None) -> Stored:
    """CSV cannot tell 1 from 1.0, or a vector from a single row or column, so there it follows the other file."""
    if other is None or text.dtype == "text":
        return text
    values, target = text.values, other.values
    if target.ndim <= 2 and values.shape == np.atleast_1d(target.squeeze()).shape:
        values = values.reshape(target.shape)
    if target.dtype.kind in "biu" and other.dtype == target.dtype.name:
        with np.errstate(invalid="ignore"):
            whole = values.astype(target.dtype)
        if whole.tolist() == values.tolist():
            values = whole
    return _stored(values)


def _stored(values: NDArray[Any]) -> Stored:
    return Stored(values, {"U": "text", "S": "bytes"}.get(values.dtype.kind, values.dtype.name))


def _fields(name: str, values: NDArray[Any]) -> dict[str, Stored]:
    if values.dtype.names is not None:
        parts = [_fields(f"{name}.{part}" if name else part, values[part]) for part in values.dtype.names]
        return {key: array for part in parts for key, array in part.items()}
    if values.dtype.kind == "V":
        raw = np.frombuffer(values.tobytes(), np.uint8).reshape(*values.shape, values.itemsize)
        return {name: Stored(raw, values.dtype.name)}
    return {name: _stored(values)}


def _read_numpy(path: Path, content: bytes) -> ArrayFile:
    if not content.startswith((b"\x93NUMPY", b"PK")):
        raise InputError(f"{path} is not a NumPy file: it was not written by numpy.save or numpy.savez")
    try:
        loaded = np.load(io.BytesIO(content), allow_pickle=False)
        members = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, MemoryError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        if "Object arrays" in str(error):
            raise InputError(
                f"{path} holds pickled Python objects, which are never loaded. Save plain arrays"
            ) from None
        raise InputError(
            f"{path} is damaged or cut short: {str(error).splitlines()[0] if str(error) else ''}"
        ) from None
    arrays: dict[str, Stored] = {}
    for name, values in members.items():
        if not isinstance(values, np.ndarray):
            raise InputError(f"{path} holds {name!r}, which is not an array")
        fields = _fields(name, values)
        if clash := fields.keys() & arrays.keys():
            raise InputError(f"{path} holds two arrays named {clash.pop()!r}")
        arrays |= fields
    return ArrayFile(arrays)


def _read_safetensors(path: Path, content: bytes) -> ArrayFile:
    try:
        tensors = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is not a readable safetensors file: {error}") from None
    return ArrayFile({name: _tensor(**tensor) for name, tensor in sorted(tensors, key=lambda pair: pair[0])})


def _tensor(dtype: str, shape: list[int], data: bytes) -> Stored:
    if dtype in _TENSOR_TYPES:
        return _stored(np.frombuffer(data, _TENSOR_TYPES[dtype]).reshape(shape))
    if dtype == "BF16":
        return Stored((np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape), "bfloat16")
    raw = np.frombuffer(data, np.uint8)
    if raw.size == np.prod(shape):
        return Stored(raw.reshape(shape), dtype)
    return Stored(raw, f"{dtype}, packed from shape {tuple(shape)}")


def _read_csv(path: Path, content: bytes) -> ArrayFile:
    arrays, notes = read_csv_arrays(path, content)
    return ArrayFile({name: _stored(values) for name, values in arrays.items()}, is_csv=True, notes=notes)


_READERS: dict[str, Callable[[Path, bytes], ArrayFile]] = {
    ".npy": _read_numpy,
    ".npz": _read_numpy,
    ".safetensors": _read_safetensors,
    ".csv": _read_csv,
    ".tsv": _read_csv,
    ".txt": _read_csv,
}
