"""What the toolkit's headers say of the stand-in's functions and structs. Both differ between versions of CUDA."""

import ctypes
import functools
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

FILE = "declarations.json"

_WORD = ctypes.c_uint64
_KINDS = {"word": _WORD, "stream": _WORD, "long": ctypes.c_int64, "int": ctypes.c_int, "unsigned": ctypes.c_uint}
_PER_THREAD = re.compile("_pt(sz|ds)$")


class Declarations:
    def __init__(self, home: Path) -> None:
        known = json.loads((home / FILE).read_bytes())
        self.names: list[str] = known["names"]
        """In the order of the slots."""
        self.real: str = known["real"]
        """NVIDIA's libcudart."""
        self.simulated: bool = known["simulated"]
        self.enums: dict[str, int] = known["enums"]
        self._functions: dict[str, list[str]] = known["functions"]
        self._structs: dict[str, dict[str, list[int]]] = known["structs"]

    def parameters(self, name: str) -> list[str]:
        return self._functions.get(_PER_THREAD.sub("", name), [])

    def prototype(self, name: str) -> Any:
        return _prototype(tuple(self.parameters(name)))

    def size(self, struct: str) -> int:
        return self._structs[struct][""][1]

    def place(self, struct: str, field: str) -> int:
        return self._structs[struct][field][0]

    def get(self, struct: str, address: int, field: str) -> int:
        offset, size = self._structs[struct][field]
        return int.from_bytes(ctypes.string_at(address + offset, size), "little")

    def fill(self, struct: str, address: int, values: Mapping[str, int | bytes | tuple[int, ...]]) -> None:
        """A field that is not given is 0, and one that this version lacks is left out."""
        ctypes.memset(address, 0, self.size(struct))
        for field in values.keys() & self._structs[struct].keys():
            (offset, size), value = self._structs[struct][field], values[field]
            if isinstance(value, tuple):
                value = bytes((ctypes.c_int * len(value))(*value))
            elif isinstance(value, int):
                value = (value % (1 << 8 * size)).to_bytes(size, "little")
            ctypes.memmove(address + offset, value, min(len(value), size))


def plain_name(name: str) -> str:
    """As a program's source has it."""
    return _PER_THREAD.sub("", name).removesuffix("_v2")


def is_per_thread(name: str) -> bool:
    """Its stream 0 is the thread's own."""
    return bool(_PER_THREAD.search(name))


def put_int(address: int, value: int) -> None:
    _put(address, ctypes.c_int(value))


def put_word(address: int, value: int) -> None:
    _put(address, _WORD(value))


def put_float(address: int, value: float) -> None:
    _put(address, ctypes.c_float(value))


def words(value: Any, kind: Any = ctypes.c_uint) -> Any:
    """The fields of a struct that was passed by value."""
    return tuple((kind * (ctypes.sizeof(value) // ctypes.sizeof(kind))).from_buffer(value))


def _put(address: int, value: Any) -> None:
    if address:
        ctypes.memmove(address, bytes(value), ctypes.sizeof(value))


@functools.cache
def _prototype(kinds: tuple[str, ...]) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int64, *(_KINDS.get(kind) or _struct(int(kind)) for kind in kinds))


@functools.cache
def _struct(size: int) -> Any:
    fields = [(f"field{index}", ctypes.c_uint) for index in range(-(-size // 4))]
    return type("Struct", (ctypes.Structure,), {"_fields_": fields})
