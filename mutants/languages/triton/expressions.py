"""The finders that Triton shares with other languages: signs, constants, calls and statements.

A finder is called with each function of a program, and the program's `Flow`. It yields changes.
"""

import ast
from collections.abc import Iterator

from kernelbite.mutants.languages.triton.flow import RANGES, Flow, Role, assigned, is_access
from kernelbite.mutants.languages.triton.function import Call, Change, Function
from kernelbite.mutants.languages.triton.numerics import cast_of, is_check_for_missing

_SIGNS: dict[type, str] = {
    ast.Add: "-",
    ast.Sub: "+",
    ast.Mult: "/",
    ast.Div: "*",
    ast.FloorDiv: "%",
    ast.Mod: "//",
    ast.LShift: ">>",
    ast.RShift: "<<",
    ast.BitAnd: "|",
    ast.BitOr: "&",
    ast.BitXor: "&",
}
_BOUNDARY: dict[type, str] = {ast.Lt: "<=", ast.LtE: "<", ast.Gt: ">=", ast.GtE: ">"}
_REVERSED: dict[type, str] = {ast.Lt: ">=", ast.LtE: ">", ast.Gt: "<=", ast.GtE: "<", ast.Eq: "!=", ast.NotEq: "=="}
_PAIRS = (
    *(("max", "min"), ("maximum", "minimum"), ("argmax", "argmin"), ("atomic_max", "atomic_min")),
    *(("sin", "cos"), ("floor", "ceil"), ("exp", "exp2"), ("log", "log2")),
)
_OTHER_NAME = {**dict(_PAIRS), **{second: first for first, second in _PAIRS}, "rsqrt": "sqrt", "cumsum": "cumprod"}
_DROPPED = ("abs", "sqrt", "sqrt_rn", "clamp", "sigmoid", "tanh", "erf", "log1p", "softmax", "flip", "sort")
_PLAIN = {"add": "{} + {}", "or": "{} | {}", "and": "{} & {}", "xor": "{} ^ {}"}
_PLAIN |= {"max": "{tl}.maximum({}, {})", "min": "{tl}.minimum({}, {})"}


def signs(function: Function, flow: Flow) -> Iterator[Change]:
    for node in _open_nodes(function, flow):
        match node:
            case ast.BinOp(left, sign, right) | ast.AugAssign(left, sign, right) if type(sign) in _SIGNS:
                new = "+" if isinstance(sign, ast.Mult) and not flow.is_value(node) else _SIGNS[type(sign)]
                logical = isinstance(sign, ast.BitAnd | ast.BitOr) and _is_condition(node, flow)
                operator = "comparison" if logical else "arithmetic"
                yield function.swap(operator, node, (left, right), new + "=" * isinstance(node, ast.AugAssign))
            case ast.UnaryOp(ast.USub() | ast.Invert() as sign, operand) if not _is_number(operand):
                yield function.keep(
                    "arithmetic", node, operand, f"{'-' if isinstance(sign, ast.USub) else '~'} dropped"
                )


def conditions(function: Function, flow: Flow) -> Iterator[Change]:
    static = {
        part for node in function.nodes if is_static_branch(function, node) for part in ast.walk(vars(node)["test"])
    }
    for node in _open_nodes(function, flow):
        match node:
            case _ if node in static:
                pass
            case ast.Compare(left, [sign], [right]) if type(sign) in _REVERSED:
                if is_check_for_missing(function, node):
                    continue
                if type(sign) in _BOUNDARY:
                    in_while = isinstance(function.parents[node], ast.While)
                    operator = "mask" if Role.MASK in flow.roles[node] else "bounds" if in_while else "comparison"
                    yield function.swap(operator, node, (left, right), _BOUNDARY[type(sign)])
                if type(sign) not in _BOUNDARY or Role.MASK not in flow.roles[node]:
                    yield function.swap("comparison", node, (left, right), _REVERSED[type(sign)])
            case ast.BoolOp(sign, [left, right, *_]):
                yield function.swap("comparison", node, (left, right), "or" if isinstance(sign, ast.And) else "and")
            case ast.UnaryOp(ast.Not(), operand):
                yield function.keep("comparison", node, operand, "not dropped")
            case ast.If() | ast.IfExp() if node.test in static:
                if isinstance(node, ast.IfExp) or _can_be_skipped(function, flow, node):
                    yield function.replace("comparison", node.test, "False", "the branch never taken")
            case ast.If(test) | ast.IfExp(test) if not isinstance(test, ast.Compare | ast.UnaryOp):
                yield function.replace("comparison", test, f"not {function.atom(test)}", "the condition negated")


def constants(function: Function, flow: Flow) -> Iterator[Change]:
    others = {call.argument(2, "other") for call in function.calls() if call.name == "load"}
    for node in _open_nodes(function, flow):
        above = list(function.above(node))
        padding = node in others or (above[0] in others and isinstance(above[0], ast.UnaryOp))
        if padding or any(_tests(function, one, node) for one in above):
            continue
        if isinstance(node, ast.Constant) and type(node.value) in (int, float):
            new = repr(vars(node)["value"] + 1)
            if float(new) != node.value or type(node.value) is int:
                yield function.replace("constant", node, new, f"{function.written(node)} made {new}")
        elif isinstance(node, ast.Call) and is_infinity(function, node):
            yield function.replace("constant", node, "0.0", "infinity made 0")


def calls(function: Function, flow: Flow) -> Iterator[Change]:
    for call in function.calls():
        node, name, operands = call.node, call.name, call.operands
        if Role.STATIC in flow.roles[node] or not operands or any(isinstance(one, ast.Starred) for one in operands):
            continue
        if name in _OTHER_NAME:
            yield from renamed(function, "call", call, _OTHER_NAME[name])
        if name in _DROPPED:
            yield function.keep("call", node, operands[0], f"{name} dropped")
        elif name == "cdiv" and len(operands) == 2:
            yield function.replace(
                "call", node, "({} // {})".format(*map(function.atom, operands)), "cdiv rounded down"
            )
        elif name == "fma" and len(operands) == 3:
            product = "({} * {})".format(*map(function.atom, operands))
            yield function.replace("call", node, product, "fma without its last term")
        elif name == "dot" and (total := call.argument(2, "acc")):
            yield function.replace("call", total, "None", "dot without its accumulator")
        elif name == "where" and len(operands) == 3:
            yield function.keep("mask", node, operands[1], "where dropped: always its first value")


def statements(function: Function, flow: Flow) -> Iterator[Change]:
    for node in _open_nodes(function, flow):
        match node:
            case ast.Expr(ast.Call() as inner) if (call := function.call(inner)).name == "debug_barrier":
                yield function.drop("barrier", node, "the barrier dropped")
            case ast.Expr(ast.Call() as inner) if is_access(call := function.call(inner)) or not call.name:
                yield from _made_plain(function, call)
                yield function.drop("statement", node, f"the {'store' if call.name == 'store' else 'call'} dropped")
            case ast.AugAssign(target, _, value):
                yield function.drop("statement", node, "the update dropped")
                if isinstance(node.op, ast.Add) and flow.is_value(node):
                    yield function.swap("statement", node, (target, value), "=")
            case ast.Assign([ast.Name(name)], value) if name in _defined_before(function, node):
                uncast = isinstance(value, ast.Call) and cast_of(function.call(value))
                if not (uncast and ast.unparse(uncast[0]) == name):
                    yield function.drop("statement", node, "the assignment dropped")
            case ast.Return(None) if isinstance(guard := function.parents[node], ast.If):
                alone = guard.body == [node]
                yield function.drop(
                    "bounds" if alone else "statement", node, f"the {'guard' if alone else 'return'} dropped"
                )


def ends(function: Function, flow: Flow) -> Iterator[Change]:
    """Addresses and loops that are off by one."""
    blocks = any(call.name == "make_block_ptr" for call in function.calls())
    for call in function.calls():
        if Role.STATIC in flow.roles[call.node]:
            continue
        if call.name in RANGES and call.operands:
            end = call.operands[:2][-1]
            yield function.replace("bounds", end, f"{function.atom(end)} - 1", "the loop ends one early")
        elif is_access(call) and not call.receiver and (pointer := call.argument(0, "pointer")):
            checked = any(keyword.arg == "boundary_check" for keyword in call.node.keywords)
            if isinstance(pointer, ast.BinOp) or not (checked or blocks):  # a block pointer takes no sum
                moved = function.written(pointer) if isinstance(pointer, ast.BinOp) else function.atom(pointer)
                yield function.replace("bounds", pointer, f"{moved} + 1", "the address off by one")


def renamed(function: Function, operator: str, call: Call, new: str) -> Iterator[Change]:
    """A function that was imported by its name is left alone, if its module has no name here."""
    callee, description = call.node.func, f"{call.name} made {new}"
    start, end = function.span(callee)
    if isinstance(callee, ast.Attribute):
        if ast.unparse(callee) not in function.names:
            yield Change(operator, call.node, end - len(callee.attr), end, new, description, new)
    elif call.module == "builtins" or function.tl:
        name = new if call.module == "builtins" else f"{function.tl}.{new}"
        yield Change(operator, call.node, start, end, name, description, name)


def is_infinity(function: Function, node: ast.Call) -> bool:
    return function.call(node).name == "float" and "inf" in ast.unparse(node).lower() and _is_number(node)


def _open_nodes(function: Function, flow: Flow) -> list[ast.AST]:
    return [node for node in function.nodes if Role.STATIC not in flow.roles[node]]


def _is_number(node: ast.AST) -> bool:
    match node:
        case ast.Constant() | ast.Call(ast.Name("float"), [ast.Constant()]):
            return True
    return False


def _is_condition(node: ast.AST, flow: Flow) -> bool:
    return Role.MASK in flow.roles[node] or any(isinstance(part, ast.Compare) for part in ast.walk(node))


def _tests(function: Function, branch: ast.AST, node: ast.AST) -> bool:
    return is_static_branch(function, branch) and node in ast.walk(vars(branch)["test"])


def is_static_branch(function: Function, node: ast.AST) -> bool:
    """The compiler decides it. The branch that it leaves out often would not compile."""
    if not isinstance(node, ast.If | ast.IfExp):
        return False
    annotated = [(one.arg, one.annotation) for one in function.parameters]
    annotated += [(assigned(one)[0], one.annotation) for one in function.nodes if isinstance(one, ast.AnnAssign)]
    known = {*function.names, *(name for name, kind in annotated if kind and "constexpr" in ast.unparse(kind))}

    def is_static(part: ast.AST) -> bool:
        match part:
            case ast.Name(name):
                return name in known
            case ast.Compare(_, [ast.Is() | ast.IsNot()]) | ast.Attribute(_, "dtype" | "shape" | "type"):
                return True
            case ast.Call() if function.call(part).name in ("program_id", "num_programs", "load"):
                return False
        return all(map(is_static, ast.iter_child_nodes(part)))

    return is_static(node.test)


def _can_be_skipped(function: Function, flow: Flow, branch: ast.If) -> bool:
    """It does something, and no later statement needs a variable that it alone defines."""

    def defined(block: list[ast.stmt]) -> set[str]:
        return {name for statement in block for node in ast.walk(statement) for name in assigned(node)}

    own = defined(branch.body) - defined(branch.orelse) - _defined_before(function, branch)
    later = (node for node in function.nodes if isinstance(node, ast.Name) and node.lineno > (branch.end_lineno or 0))
    idle = all(Role.STATIC in flow.roles[statement] for statement in branch.body)
    return not idle and own.isdisjoint(node.id for node in later)


def _defined_before(function: Function, statement: ast.stmt) -> set[str]:
    """The variables that are assigned on the way to it, as far as the text tells."""
    names = {parameter.arg for parameter in function.parameters}
    inner: ast.AST = statement
    for outer in function.above(statement):
        block = next(block for _, block in ast.iter_fields(outer) if isinstance(block, list) and inner in block)
        names.update(name for earlier in block[: block.index(inner)] for name in assigned(earlier))
        inner = outer
    read = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    return names | (read - function.names.keys() if isinstance(statement, ast.Assign) else set())


def _made_plain(function: Function, call: Call) -> Iterator[Change]:
    tl, form = function.tl, _PLAIN.get(call.name.removeprefix("atomic_"))
    pointer, value, mask = call.argument(0, "pointer"), call.argument(1, "val"), call.argument(2, "mask")
    if tl and form and pointer and value and call.name.startswith("atomic_"):
        at, masked = function.written(pointer), f", mask={function.written(mask)}" if mask else ""
        result = form.format(f"{tl}.load({at}{masked})", function.atom(value), tl=tl)
        yield function.replace("atomic", call.node, f"{tl}.store({at}, {result}{masked})", f"{call.name} made plain")
