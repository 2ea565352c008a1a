"""From a `Specialisation` to Triton's compiler. The user's own functions and their caches are never touched."""

import __future__

import ast
import contextlib
import functools
import hashlib
import json
import linecache
import re
import warnings
from collections.abc import Iterator
from pathlib import Path, PurePath
from types import ModuleType, SimpleNamespace
from typing import Any

import triton
from triton._C.libtriton import get_cache_invalidating_env_vars, ir
from triton.compiler import ASTSource, make_backend
from triton.runtime.cache import get_cache_key, get_cache_manager

from kernelbite.core.errors import CompileError, KernelbiteError
from kernelbite.devices.triton import linking
from kernelbite.devices.triton.describing import is_tritons, object_of, tuple_of
from kernelbite.devices.triton.specialisation import Function, Specialisation

_FILE = "<a form of a Triton kernel>"
_LOWERED = "lowered.json"
_PLACES = re.compile(r"//.*|^\s*\.(loc|file)\b.*|^\$L__(tmp|func_)\w+:|\.section\s+\.debug[\s\S]*", re.MULTILINE)


class Form(triton.JITFunction):  # type: ignore[misc]
    """A function that was made from text. Its code has the lines of the user's file."""

    def __init__(self, function: Function, scope: dict[str, Any]) -> None:
        self._lines = function.lines or range(function.line, function.line + function.text.count("\n") + 1)
        file = PurePath(function.file).name or function.name  # all that a finding shows, and the same in any checkout
        text = f"{function.text.rstrip()}\n"
        own: dict[str, Any] = {}
        linecache.cache[_FILE] = (len(text), None, text.splitlines(keepends=True), _FILE)
        exec(compile(text, _FILE, "exec", __future__.annotations.compiler_flag), scope, own)
        super().__init__(own[function.name], noinline=function.noinline)
        self.file_name = file
        self.fn.__code__ = self.fn.__code__.replace(co_filename=self.file_name)

    def parse(self) -> ast.Module:
        return self._tree

    @functools.cached_property
    def _tree(self) -> ast.Module:
        """It has no columns, which no finding shows, and in which two forms with the same code would differ."""
        tree: ast.Module = super().parse()
        for node in ast.walk(tree):
            if isinstance(node, ast.expr | ast.stmt | ast.arg | ast.keyword):
                node.lineno, node.col_offset = self._lines[node.lineno - 1], 0
        return tree


class Code(ASTSource):  # type: ignore[misc]
    """A specialisation in Triton's IR, before it is laid out on threads. It equals one of which Triton makes the same.

    Triton's cache would go by the text, and miss some of what that refers to. This goes by the simplified IR, so all
    mutants and specialisations that come to the same there are compiled once.
    """

    def __init__(self, given: Specialisation, target: Any) -> None:
        linking.install()
        self._given, self._target, self._backend = given, target, make_backend(target)
        with refusals():
            super().__init__(*_source(given))
            self.ext = "ttgir"  # the stage from which Triton goes on
            self._options = self._backend.parse_options(dict(given.options))
            self._stages: dict[str, Any] = {}
            self._backend.add_stages(self._stages, self._options, self.language)
            self._module = self._simplified()
        self._digest = hashlib.sha256(str(self._module).encode()).hexdigest()

    def hash(self) -> str:
        return self._digest

    def make_ir(self, *_: object) -> Any:
        """The passes change a module in place."""
        module, self._module = self._module, None
        return self._simplified() if module is None else module

    def _simplified(self) -> Any:
        ir.load_dialects(context := ir.context())
        self._backend.load_dialects(context)
        tools = self._backend.get_codegen_implementation(self._options), self._backend.get_module_map()
        return self._stages["ttir"](super().make_ir(self._target, self._options, *tools, context), {})

    def compiled(self) -> Any:
        with refusals():
            kernel = triton.compile(self, self._target, dict(self._given.options))
        self._module = None  # the kernel holds on to its source, and a module's context is large
        return kernel

    def lowered(self) -> SimpleNamespace:
        """Its `ptx` and its metadata, for which no assembler is run. They are kept in Triton's cache."""
        key = get_cache_key(self, self._backend, self._options, get_cache_invalidating_env_vars())
        folder = get_cache_manager(hashlib.sha256(f"{key} {_LOWERED}".encode()).hexdigest())
        if not (path := folder.get_file(_LOWERED)):
            metadata = {"target": self._target, **vars(self._options)}
            with refusals():
                code = self.make_ir()
                for stage in ("ttgir", "llir", "ptx"):
                    code = self._stages[stage](code, metadata)
            path = folder.put(json.dumps({**metadata, "ptx": code}, default=vars), _LOWERED)
        self._module = None
        return SimpleNamespace(**json.loads(Path(path).read_text()))

    def __eq__(self, other: object) -> bool:
        """This stage mostly tells, in a third of the time."""
        if not isinstance(other, Code):
            return False
        return (self._given.options == other._given.options and self._ttir == other._ttir) or self._ptx == other._ptx

    def __hash__(self) -> int:
        return 0

    @functools.cached_property
    def _ttir(self) -> str:
        with refusals():
            return str((self._module or self.make_ir()).str_nodebug())

    @functools.cached_property
    def _ptx(self) -> tuple[list[str], object]:
        """ptxas fuses a product and a sum unless the PTX forbids it, so the options need no comparing."""
        lowered = self.lowered()
        return _PLACES.sub("", lowered.ptx).split(), lowered.shared


@contextlib.contextmanager
def refusals() -> Iterator[None]:
    """Triton's passes raise what they like. Mutants draw warnings, which a project may have made errors."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (KernelbiteError, OSError, MemoryError):
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        why = getattr(cause, "error_message", None) or f"{type(cause).__name__}: {cause}"
        raise CompileError(f"Triton does not compile the kernel: {why.strip().splitlines()[0]}") from None


@functools.lru_cache(maxsize=64)
def _forms(functions: tuple[Function, ...]) -> list[Any]:
    scopes: list[dict[str, Any]] = [{"__name__": f"kernelbite_form_{index}"} for index in range(len(functions))]
    forms: list[Any] = [None] * len(scopes)
    # A default value is read as its function is made, and may be a function that comes later.
    for index in reversed(range(len(scopes))):
        _fill(scopes[index], functions[index], forms)
        forms[index] = Form(functions[index], scopes[index])
    for scope, function in zip(scopes, functions, strict=True):
        _fill(scope, function, forms)
    return forms


def _source(given: Specialisation) -> tuple[Any, ...]:
    """The arguments of an `ASTSource`."""
    forms = _forms(given.functions)
    return (
        forms[0],
        {name: _kind(kind) for name, kind in given.signature},
        {path: object_of(value, forms) for path, value in given.constants},
        {path: list(map(list, attributes)) for path, attributes in given.attributes},
    )


def _fill(scope: dict[str, Any], function: Function, forms: list[Any]) -> None:
    """A module whose attributes are named is stood in for, so that they can be our forms."""
    holders = {name.rpartition(".")[0] for name, _ in function.names}
    made: dict[str, Any] = {}
    for name, value in sorted(function.names):
        stands_in = name in holders and value[0] == "module" and not is_tritons(value[1])
        made[name] = ModuleType(value[1]) if stands_in else object_of(value, forms)
        holder, _, attribute = name.rpartition(".")
        (vars(made[holder]) if holder else scope)[attribute] = made[name]


def _kind(kind: Any) -> Any:
    return kind if isinstance(kind, str) else tuple_of(list(map(_kind, kind[0])), kind[1])
