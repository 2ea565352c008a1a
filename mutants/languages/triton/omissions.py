"""The finders of what a kernel leaves out or takes for something else: terms, guards, outputs, range and digits."""

import ast
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator

from kernelbite.mutants.languages.hints import FLOOR, STRIDE
from kernelbite.mutants.languages.literals import FINITE, mistyped
from kernelbite.mutants.languages.triton.expressions import is_infinity
from kernelbite.mutants.languages.triton.flow import Flow, Role, assigned, is_access
from kernelbite.mutants.languages.triton.function import Change, Function

_EXTREMES = {"maximum": "floor", "minimum": "ceiling"}
_PINNED = re.compile(r"(add|sub|mul)_r[nzud]|(div)_r[zud]")
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}


def first_elements(function: Function, flow: Flow) -> Iterator[Change]:
    for call in function.calls():
        pointer = call.argument(0, "pointer") if call.name == "load" and flow.is_value(call.node) else None
        if isinstance(pointer, ast.BinOp) and isinstance(pointer.op, ast.Add) and not _is_fixed(pointer.right):
            words = f"{_base(pointer)} read only at index 0"
            yield function.replace("first-element", pointer.right, f"0 * {function.atom(pointer.right)}", words)


def outputs(function: Function, flow: Flow) -> Iterator[Change]:
    stores = defaultdict(list)
    for call in function.calls():
        statement, pointer = function.parents[call.node], call.argument(0, "pointer")
        stores_it = is_access(call) and call.name != "load" and not call.receiver
        if stores_it and pointer and isinstance(statement, ast.Expr):
            stores[_base(pointer)].append(statement)
    for name, statements in stores.items():
        ends = [end for statement in statements for end in function.span(statement)]
        text = "None".join(["", *(function.text[a:b] for a, b in zip(ends[1:-1:2], ends[2::2], strict=True)), ""])
        node = function.tree if statements[1:] else statements[0]
        risky = any(map(flow.is_risky, statements))
        yield Change("output", node, ends[0], ends[-1], text, f"{name} never stored", text, risky)


def swaps(function: Function, flow: Flow) -> Iterator[Change]:
    """Neighbours among the kernel's sizes, among its other numbers, and among its inputs. Strides have `stride`."""
    alike = defaultdict(list)
    for one in function.parameters if function is flow.functions[0] else ():
        uses = [node for node in function.nodes if isinstance(node, ast.Name) and node.id == one.arg]
        roles = {flow.roles[use] for use in uses}
        kind = ast.unparse(one.annotation) if one.annotation else ""
        is_open = all(Role.STATIC not in role for role in roles) and "constexpr" not in kind
        is_plain = not any(isinstance(function.parents[use], ast.Subscript | ast.Starred) for use in uses)
        is_input = one.arg not in flow.written and (one.arg in flow.read or not _is_address(function, one.arg))
        if uses and is_open and is_plain and is_input and not STRIDE.search(one.arg):
            alike[kind, one.arg in flow.read, any(roles)].append(one.arg)
    for (_, _, steers), names in alike.items():
        for first, second in itertools.pairwise(names):
            statement = f"{first}, {second} = {second}, {first}"
            yield _at_the_top(function, "swap", statement, f"{first} and {second} swapped", risky=steers)


def parts(function: Function, flow: Flow) -> Iterator[Change]:
    for node in filter(flow.is_value, function.nodes):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub) and not _is_fixed(node):
            if not _is_fixed(node.left):
                yield function.keep("term", node, node.left, "the last term dropped")
            is_first = not isinstance(getattr(node.left, "op", None), ast.Add | ast.Sub)
            if isinstance(node.op, ast.Add) and is_first and not (_is_fixed(node.right) or _is_floor(node.right)):
                yield function.keep("term", node, node.right, "the first term dropped")
    for call in (call for call in function.calls() if flow.is_value(call.node)):
        given, name = call.operands, call.name + "imum" * (call.module == "builtins")
        limits = [one for one in given if _is_fixed(one) or _is_floor(one)]
        if name in _EXTREMES and len(given) == 2 and len(limits) == 1:
            if ast.unparse(limits[0]) not in assigned(function.statement(call.node)):  # as a running maximum is
                yield function.keep("floor", call.node, given[given[0] is limits[0]], f"the {_EXTREMES[name]} dropped")
        elif name == "where" and len(given) == 3 and _is_fixed(given[1]) and not _is_fixed(given[2]):
            yield function.keep("guard", call.node, given[2], "where dropped: always its last value")


def numbers(function: Function, flow: Flow) -> Iterator[Change]:
    for node in filter(flow.is_value, function.nodes):
        user = next(one for one in function.above(node) if not isinstance(one, ast.UnaryOp))
        if isinstance(user, ast.Compare):
            continue
        if isinstance(node, ast.Call) and is_infinity(function, node):
            sign = "-" * ("-" in ast.unparse(node))
            whole = "-" if bool(sign) != isinstance(function.parents[node], ast.UnaryOp) else ""
            yield function.replace("infinity", node, sign + FINITE, f"{whole}infinity made {whole}{FINITE}")
        elif type(getattr(node, "value", None)) is float and (new := mistyped(function.written(node))):
            yield function.replace("digit", node, new, f"{function.written(node)} made {new}")


def wide_integers(function: Function, flow: Flow) -> Iterator[Change]:
    """A parameter that is declared wide, and an index that is read from memory. `precision` drops a cast."""
    if not (tl := function.tl) or "pointer_type" in function.text:
        return
    for one in function.parameters:
        if one.annotation and ast.unparse(one.annotation).endswith(".int64"):
            statement = f"{one.arg} = {tl}.cast({one.arg}, {tl}.int32)"
            yield _at_the_top(function, "int32", statement, f"{one.arg} held in 32 bits", risky=True)
    for call in function.calls():
        names = assigned(function.parents[call.node])
        if call.name == "load" and names and Role.ADDRESS in flow.roles[call.node]:
            text = f"{function.written(call.node)}.to({tl}.int32)"
            yield function.replace("int32", call.node, text, f"{names[0]} held in 32 bits")


def halves(function: Function, flow: Flow) -> Iterator[Change]:
    """The first product or quotient of what has been loaded."""
    loaded: set[str] = set()

    def is_data(node: ast.AST) -> bool:
        loads = any(call.name == "load" for call in function.calls(node))
        return loads or any(isinstance(part, ast.Name) and part.id in loaded for part in ast.walk(node))

    for node in filter(flow.is_value, function.nodes if function.tl else ()):
        if isinstance(node, ast.Assign) and is_data(node.value):
            loaded.update(assigned(node))
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div) and is_data(node):
            text = "{0}.to({1}.float16).to({0}.dtype)".format(function.atom(node), function.tl)
            yield function.replace("half", node, text, "computed in half precision")
            return


def roundings(function: Function, flow: Flow) -> Iterator[Change]:
    """`fast-math` has `div_rn` and `sqrt_rn`."""
    for call in function.calls():
        if (pinned := _PINNED.fullmatch(call.name)) and len(call.operands) == 2:
            text = f" {_SIGNS[pinned[1] or pinned[2]]} ".join(map(function.atom, call.operands))
            yield function.replace("rounding", call.node, f"({text})", f"the rounding of {call.name} let go")


def _at_the_top(function: Function, operator: str, statement: str, words: str, *, risky: bool) -> Change:
    body = function.tree.body
    start = function.span(body[bool(ast.get_docstring(function.tree)) and len(body) > 1])[0]
    before = function.text[:start].rpartition("\n")[2]
    word = re.split(r"(?<=.)\b", function.text[start:], maxsplit=1)[0]
    text = f"{statement}; {word}" if before.strip() else f"{statement}\n{before}{word}"
    return Change(operator, function.tree, start, start + len(word), text, words, text, risky)


def _base(pointer: ast.AST) -> str:
    while isinstance(pointer, ast.BinOp):
        pointer = pointer.left
    return ast.unparse(pointer)


def _is_address(function: Function, name: str) -> bool:
    """It is a pointer that this specialisation is not given."""
    pointers = (call.argument(0, "pointer") for call in function.calls() if is_access(call))
    return any(pointer and _base(pointer) == name for pointer in pointers)


def _is_fixed(node: ast.AST) -> bool:
    return all(not isinstance(part, ast.Name) or part.id == "float" for part in ast.walk(node))


def _is_floor(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and bool(FLOOR.search(node.id))
