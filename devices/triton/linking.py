"""Linking a kernel with those functions of libdevice that it calls.

Triton reads all of libdevice for each kernel that calls any of it, which is much of the time that a small one takes.
"""

import hashlib
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from triton._C.libtriton import ir, llvm
from triton.backends.nvidia.compiler import file_hash
from triton.runtime.cache import get_cache_manager, triton_key

_EXCERPT = "excerpt.ll"
_link_whole = llvm.link_extern_libs


def install() -> None:
    llvm.link_extern_libs = _link


def _link(module: Any, paths: Sequence[str]) -> None:
    """A user's own libraries may call each other, and are linked whole."""
    if [PurePath(path).name for path in paths] == ["libdevice.10.bc"]:
        wanted = (function.name for function in module.get_functions() if function.is_declaration())
        paths = [_excerpt(paths[0], sorted(name for name in wanted if not name.startswith("llvm.")))]
    _link_whole(module, paths)


def _excerpt(library: str, names: Sequence[str]) -> str:
    """A file in Triton's cache: what the linker brings to a module that only declares `names`."""
    folder = get_cache_manager(hashlib.sha256(f"{triton_key()} {file_hash(library)} {names}".encode()).hexdigest())
    if path := folder.get_file(_EXCERPT):
        return str(path)
    ir.load_dialects(dialects := ir.context())
    declarations = folder.put("".join(f'llvm.func @"{name}"()\n' for name in names), "declarations.mlir")
    module = llvm.to_module(ir.parse_mlir_module(declarations, dialects), context := llvm.context())
    _link_whole(module, [library])
    text = str(module)
    del module, context  # in this order
    for name in names:  # Triton hides what it has linked
        text = re.sub(rf"^define internal (?=.*@{re.escape(name)}\()", "define ", text, flags=re.MULTILINE)
    return str(folder.put(text, _EXCERPT))
