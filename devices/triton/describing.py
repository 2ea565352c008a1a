"""From Triton's live objects to a `Specialisation`, and its values back to objects."""

import ast
import collections
import copy
import importlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, ModuleType
from typing import Any

import triton
import triton.language as tl
from triton.runtime.jit import ConstexprFunction, get_full_name

from kernelbite.core.errors import CompileError
from kernelbite.devices.triton.specialisation import Function, Specialisation, Value

_OPTIONS = (
    *("num_warps", "num_ctas", "num_stages", "maxnreg", "ptx_options", "extern_libs", "enable_fp_fusion"),
    *("enable_reflect_ftz", "launch_cooperative_grid", "launch_pdl", "default_dot_input_precision"),
    *("debug", "sanitize_overflow"),
)
_LIBRARIES = "_kernelbite_libraries"
_WARPS = re.compile(r'"ttg\.num-warps" = (\d+)')
_FLOATS = ("inf", "-inf", "nan")

_objects: dict[Value, object] = {}


def note_libraries() -> None:
    """A kernel from Triton's cache names its libraries where they lay for whoever compiled it first."""
    compiler = triton.compiler.compiler
    cache_key = compiler.get_cache_key

    def noting(source: Any, backend: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        vars(source)[_LIBRARIES] = getattr(options, "extern_libs", None)
        return cache_key(source, backend, options, *args, **kwargs)

    compiler.get_cache_key = noting


def describe(compiled: Any, is_mutable: Callable[[Any], bool]) -> Specialisation:
    """That of a `CompiledKernel`. `is_mutable` is asked of each function."""
    source, describer = compiled.src, _Describer(compiled.src.fn, compiled.asm.get("source", ""))
    options = {name: value for name, value in compiled.metadata._asdict().items() if name in _OPTIONS}
    if libraries := vars(source).get(_LIBRARIES):
        options["extern_libs"] = libraries
    if asked := _WARPS.search(compiled.asm.get("ttgir", "")):  # the metadata counts the warps that Triton adds
        options["num_warps"] = int(asked[1])
    constants = tuple((path, describer.value(value)) for path, value in sorted(source.constants.items()))
    return Specialisation(
        describer.functions(is_mutable),
        tuple((name, _kind(source.signature.get(name, "constexpr"))) for name in source.fn.arg_names),
        constants,
        tuple(sorted(source.attrs.items())),
        tuple(sorted(options.items())),
    )


def describe_unlaunched(kernel: Any, is_mutable: Callable[[Any], bool]) -> Specialisation:
    return Specialisation(_Describer(kernel).functions(is_mutable))


def object_of(value: Value, functions: Sequence[object]) -> Any:
    match value:
        case ("literal", text):
            return float(text) if text in _FLOATS else ast.literal_eval(text)
        case ("constexpr", inner):
            return tl.constexpr(object_of(inner, functions))
        case ("tuple", members, fields):
            return tuple_of([object_of(member, functions) for member in members], fields)
        case ("dtype", name):
            return tl.dtype(name)
        case ("function", index):
            return functions[index]
        case ("module", name):
            return importlib.import_module(name)
        case ("chooser", inner, helpers):
            return _choosing(object_of(inner, functions), dict(helpers), functions)
    if value in _objects:
        return _objects[value]
    try:
        return pkgutil.resolve_name(f"{value[1]}:{value[2]}")
    except (ImportError, AttributeError, ValueError):
        raise CompileError(f"{value[2]} exists only in the process that launched the kernel") from None


def _choosing(original: Any, helpers: dict[Value, Value], functions: Sequence[object]) -> Any:
    """A `constexpr_function` that gives our form of each helper that `original` gives."""

    def swapped(result: Any) -> Any:
        if isinstance(result, tuple):
            return tuple_of(list(map(swapped, result)), getattr(result, "_fields", ()))
        known = isinstance(result, triton.JITFunction) and helpers.get(_identity(result))
        return object_of(known, functions) if known else result

    chooser = copy.copy(original)
    chooser.hash = original.cache_key
    chooser.fn = lambda *args, **kwargs: swapped(original.fn(*args, **kwargs))
    return chooser


def tuple_of(members: Sequence[object], fields: Sequence[str]) -> tuple[object, ...]:
    make: Any = collections.namedtuple
    return make("Fields", fields)(*members) if fields else tuple(members)


def is_tritons(module: str) -> bool:
    return module.partition(".")[0] == "triton"


class _Describer:
    def __init__(self, kernel: Any, first_ir: str = "") -> None:
        self._found, self._first_ir = [kernel], first_ir

    def functions(self, is_mutable: Callable[[Any], bool]) -> tuple[Function, ...]:
        # The list grows as the functions in it are read.
        return tuple(self._function(function, is_mutable(function)) for function in self._found)

    def value(self, value: Any) -> Value:
        if value is None or type(value) in (bool, int, float, str):
            return "literal", repr(value)
        if isinstance(value, tl.constexpr):
            return "constexpr", self.value(value.value)
        if isinstance(value, tuple | list):
            return "tuple", tuple(map(self.value, value)), getattr(value, "_fields", ())
        if type(value) is tl.dtype:
            return "dtype", value.name
        if isinstance(value, ModuleType):
            return "module", value.__name__
        if isinstance(value, triton.JITFunction) and not is_tritons(value.__module__):
            if not any(value is known for known in self._found):
                self._found.append(value)
            return "function", [value is known for known in self._found].index(True)
        _objects[described := _identity(value)] = value
        in_reach = _helpers_of(value) if isinstance(value, ConstexprFunction) else ()
        if compiled := [one for one in in_reach if f"{get_full_name(one)}__" in self._first_ir]:
            return "chooser", described, tuple((_identity(one), self.value(one)) for one in compiled)
        return described

    def _function(self, function: Any, mutable: bool) -> Function:
        names = {name: self.value(value) for name, value in sorted(dict(_globals_of(function)).items())}
        decorators = next(index for index, line in enumerate(function.raw_src) if line.lstrip().startswith("def "))
        file, line = function.fn.__code__.co_filename, function.starting_line_number + decorators
        return Function(
            function.__name__, function.src, file, line, tuple(names.items()), bool(function.noinline), mutable
        )


def _identity(value: Any) -> Value:
    name = getattr(value, "__qualname__", None) or re.sub(" at 0x[0-9a-f]+", "", repr(value))
    module = getattr(value, "__module__", None) or ""
    return "object", module, name, "" if is_tritons(module) else getattr(value, "cache_key", "")


def _helpers_of(chooser: Any) -> list[Any]:
    """The user's `triton.jit` functions that a `constexpr_function` names, be it in a module or through another."""
    found: dict[tuple[object, ...], Any] = {}

    def visit(value: Any, names: Sequence[str]) -> None:
        module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        key = id(value), *(names if isinstance(value, ModuleType) else ())
        if key in found or is_tritons(str(module)):
            return
        found[key] = value
        if isinstance(value, ConstexprFunction):
            names, scope = _names_in(value.fn.__code__), value.get_capture_scope()
        else:
            scope = vars(value) if isinstance(value, ModuleType) else {}
        for name in filter(scope.__contains__, names):
            visit(scope[name], names)

    visit(chooser, ())
    return [value for value in found.values() if isinstance(value, triton.JITFunction)]


def _names_in(code: CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant))
    return [*code.co_names, *code.co_freevars, *inner]


def _globals_of(function: Any) -> Iterator[tuple[str, object]]:
    scope, (tree,) = function.get_capture_scope(), function.parse().body
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    own = {*function.arg_names, *(name.id for name in names if isinstance(name.ctx, ast.Store))}
    in_the_head = {node.id for node in ast.walk(tree.args) if isinstance(node, ast.Name)}
    for name in {name.id for name in names} & scope.keys():
        # A variable may be a global until it is assigned, but only if Triton takes such a global.
        if name not in own or name in in_the_head or isinstance(scope[name], tl.constexpr | triton.JITFunction):
            yield name, scope[name]
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and re.fullmatch(r"[\w.]+", dotted := ast.unparse(node)):
            root, *attributes = dotted.split(".")
            value = None if root in own else scope.get(root)
            for attribute in attributes:
                if not inspect.ismodule(value) or is_tritons(value.__name__) or not hasattr(value, attribute):
                    break
                value = getattr(value, attribute)
            else:
                yield dotted, value


def _kind(kind: Any) -> Any:
    return kind if isinstance(kind, str) else (tuple(map(_kind, kind)), getattr(kind, "_fields", ()))
