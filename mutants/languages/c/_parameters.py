"""A kernel's parameters: how to read the bytes behind each, and whether it is an input."""

from dataclasses import replace

from kernelbite.mutants.languages.c.parse import built_ins
from kernelbite.mutants.languages.c.parse.tree import NARROW_FLOATS, Function, Node, Type
from kernelbite.mutants.languages.program import Parameter


def parameters(kernel: Function) -> tuple[Parameter, ...]:
    read = {node.key for node in kernel.body.walk() if node.kind == "name" and not _is_written(node)}
    given_away = {node.key for node in kernel.body.walk() if node.kind == "name" and not _is_only_loaded(node)}
    found = ((one.key, _parameter(one.word, one.type, one.key in read)) for one in kernel.parameters)
    return tuple(replace(one, written=one.space == "global" and key in given_away) for key, one in found)


def _parameter(name: str, given: Type, read: bool) -> Parameter:
    element, words = given.element or given, given.name.split()
    lanes = element.count if element.kind in ("float", "int") and not given.view else 0
    if given.kind != "pointer":
        return Parameter(name, _dtype(element), read, "value", lanes)
    if "__local" in words:
        return Parameter(name, _dtype(element), read, "local", lanes)
    return Parameter(
        name, _dtype(element), read, "constant" if {"const", "__constant"} & set(words) else "global", lanes
    )


def _is_only_loaded(name: Node) -> bool:
    element = name.parent
    if element is None or element.kind != "index" or element.type.kind not in ("float", "int") or not element.parent:
        return False
    user = element.parent
    if user.kind == "assign":
        return user.children[0] is not element
    return user.kind in ("binary", "index", "variable") and user.type.kind != "pointer"


def _is_written(name: Node) -> bool:
    node = name
    while (outer := node.parent) and outer.children[0] is node and outer.kind not in ("assign", "call"):
        if outer.kind not in ("index", "member", "lane", "unary", "cast") and outer.type.kind != "pointer":
            return False
        node = outer
    if outer is None:
        return False
    if outer.kind == "call":
        return bool(built_ins.ATOMIC.fullmatch(outer.word)) or outer.word.startswith("vstore")
    return outer.kind == "assign" and outer.children[0] is node and outer.word not in ("*=", "/=")


def float_in_memory(kernel: Function) -> str:
    """The one type of float that the kernel has pointers to, which a buffer of no stated type is taken to hold."""
    nodes = (node for function in kernel.reach() for node in function.body.walk())
    pointed = {_dtype(node.type.element) for node in nodes if node.type.kind == "pointer" and node.type.element}
    floats = {dtype for dtype in pointed if dtype.startswith(("f", "bf"))}
    return floats.pop() if len(floats) == 1 else "u1"


def _dtype(given: Type) -> str:
    if given.name in NARROW_FLOATS:
        return NARROW_FLOATS[given.name]
    if given.kind == "float" and given.bits in (16, 32, 64):
        return f"f{given.bits // 8}"
    if given.kind == "int" and given.bits in (8, 16, 32, 64):
        return f"{'u' if given.name.startswith('u') else 'i'}{given.bits // 8}"
    parts = [given.element] if given.kind == "array" and given.element else [field.type for field in given.fields]
    kinds = set(map(_dtype, parts))
    return kinds.pop() if len(kinds) == 1 else "u1"
