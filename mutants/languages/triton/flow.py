"""What each expression of a kernel is used for, through its variables, its helpers and its buffers.

The order of statements is ignored, so a variable has every role that any of its values has.
"""

import ast
import enum
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from kernelbite.mutants.languages.triton.function import Call, Function


class Role(enum.Flag):
    VALUE = 0
    """It is only computed with, and stored."""
    ADDRESS = enum.auto()
    MASK = enum.auto()
    LOOP = enum.auto()
    """It is an end or the step of a `for`."""
    STEERS = enum.auto()
    """It decides one of those, or a branch, or goes where it cannot be followed."""
    STATIC = enum.auto()
    """It is a shape, a type or an option, and gets no mutants of its own."""
    INDEX = ADDRESS | MASK | LOOP


REDUCTIONS = ("sum", "max", "min", "argmax", "argmin", "xor_sum", "reduce", "cumsum", "cumprod", "associative_scan")
RANGES = ("range", "static_range")
_ELEMENTWISE = (
    *("abs", "cdiv", "ceil", "clamp", "cos", "div_rn", "erf", "exp", "exp2", "fdiv", "floor", "fma", "log", "log2"),
    *("maximum", "minimum", "rsqrt", "sigmoid", "sin", "sqrt", "sqrt_rn", "umulhi", "add", "sub", "mul", "swizzle2d"),
    *("rand", "randn", "randint", "rand4x", "randn4x", "randint4x", "join", "interleave", "broadcast", "float", "int"),
)
_OPERANDS = {
    **dict.fromkeys(("arange", "zeros", "program_id", "num_programs", "constexpr", "len", "isinstance"), ()),
    **dict.fromkeys((*REDUCTIONS, "to", "cast", "reshape", "view", "ravel", "trans", "permute", "split"), (0,)),
    **dict.fromkeys(("expand_dims", "broadcast_to", "zeros_like", "softmax", "sort", "flip", "topk", "item"), (0,)),
    **dict.fromkeys(("multiple_of", "max_contiguous", "max_constancy"), (0,)),
    "full": (1,),
    "cat": (0, 1),
    "dot": (0, 1, 2),
    "where": (0, 1, 2),
}
"""Calls that only compute, and the places of their tensors."""
_TENSOR_KEYWORDS = ("x", "y", "z", "input", "other", "acc", "value", "condition", "min", "max", "seed", "offset")
_ASIDES = ("static_assert", "static_print", "device_assert", "device_print", "print", "assume")
_ANYWHERE = ""
"""Stands for the buffer of a pointer that came from no parameter."""

_Variable = tuple[Function, str]


class Flow:
    def __init__(self, functions: Sequence[Function], pointers: Collection[str], handed: Collection[int] = ()) -> None:
        """The first function is the kernel. Its arguments are `pointers`, and the functions in `handed`."""
        self.functions, self._pointers = functions, frozenset(pointers)
        self.roles: dict[ast.AST, Role] = defaultdict(lambda: Role.VALUE)
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.steering: set[str] = set()
        """The buffers whose contents steer. Whatever is stored to one does so too."""
        self.passed = self._passed(handed)
        """The functions that are handed over as values, and all that they call. Their callers are not known."""
        self._uses: dict[_Variable, Role] = defaultdict(lambda: Role.VALUE)
        self._buffers: dict[_Variable, frozenset[str]] = defaultdict(frozenset)
        self._buffers.update({(functions[0], name): frozenset([name]) for name in pointers})
        for step in (self._follow_pointers, self._follow_uses):
            before = None
            while before != (now := (dict(self._uses), dict(self._buffers), set(self.steering))):
                before = now
                for function in functions:
                    step(function)

    def is_risky(self, node: ast.AST) -> bool:
        return self.roles[node] is not Role.VALUE

    def steers(self, pointer: str) -> bool:
        return not self.steering.isdisjoint([pointer, _ANYWHERE])

    def is_value(self, node: ast.AST) -> bool:
        """It is data, as far as the text tells. This is the same in every specialisation."""
        return not self.roles[node] & (Role.INDEX | Role.STATIC)

    def _passed(self, handed: Collection[int]) -> set[Function]:
        kernel, *others = self.functions
        called = {call.helper for function in self.functions for call in function.calls()}
        passed = {function for index, function in enumerate(others, 1) if index not in called or index in handed}
        for function in self.functions:
            for node in ast.walk(function.tree):
                value = function.names.get(ast.unparse(node)) if isinstance(node, ast.Name | ast.Attribute) else None
                if value and (value[0] == "chooser" or getattr(function.parents[node], "func", 0) is not node):
                    passed.update(self.functions[index] for index in functions_in(value))
        for function in (waiting := list(passed)):
            callees = {self.functions[call.helper] for call in function.calls() if call.helper is not None}
            waiting += callees - passed
            passed |= callees
        return passed - {kernel}

    def _follow_pointers(self, function: Function) -> None:
        for node in function.nodes:
            if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.NamedExpr) and node.value:
                for name in assigned(node):
                    self._buffers[function, name] |= self._points_into(function, node.value)
            elif isinstance(node, ast.Call):
                for variable, argument in self._handed(function.call(node)):
                    self._buffers[variable] |= self._points_into(function, argument)

    def _points_into(self, function: Function, node: ast.AST) -> frozenset[str]:
        if isinstance(node, ast.Name):
            return self._buffers[function, node.id]
        if _is_of_the_type(node) or (isinstance(node, ast.Call) and is_access(function.call(node))):
            return frozenset()
        return frozenset().union(*(self._points_into(function, child) for child in ast.iter_child_nodes(node)))

    def _handed(self, call: Call) -> Iterable[tuple[_Variable, ast.expr]]:
        """The parameters of a helper, with what they are given."""
        if call.helper is None:
            return []
        helper, node = self.functions[call.helper], call.node
        names = [parameter.arg for parameter in helper.parameters]
        pairs = list(zip(names, node.args, strict=False))
        if helper.tree.args.vararg or any(isinstance(argument, ast.Starred) for argument in node.args):
            pairs = [(name, argument) for name in names for argument in node.args]
        return [((helper, name), value) for name, value in (*pairs, *((str(k.arg), k.value) for k in node.keywords))]

    def _follow_uses(self, function: Function) -> None:
        for node in reversed(function.nodes):
            match node:
                case ast.Assign() | ast.AugAssign() | ast.AnnAssign() if node.value:
                    self.roles[node] = self._role_of(function, assigned(node))
                    self._use(function, node.value, self.roles[node])
                case ast.Return(value=ast.expr() as value):
                    unknown = Role.STEERS if function in self.passed else Role.VALUE
                    self._use(function, value, self._uses[function, "return"] | unknown)
                case ast.If() | ast.While():
                    self._use(function, node.test, Role.STEERS)
                case ast.For():
                    self._use(function, node.iter, Role.LOOP)
                case ast.With():
                    for item in node.items:
                        self._use(function, item.context_expr, Role.STEERS)
                case ast.Expr():
                    self._use(function, node.value, Role.VALUE)
                    self.roles[node] = self.roles[node.value] = self._role_of_effect(function, node.value)
                case ast.Assert():
                    self._set_aside(node)
                case ast.Return():
                    self.roles[node] = Role.STEERS

    def _role_of(self, function: Function, names: Iterable[str]) -> Role:
        role = Role.VALUE
        for name in names:
            role |= self._uses[function, name]
        return role

    def _role_of_effect(self, function: Function, node: ast.expr) -> Role:
        """That of leaving a statement out, or of doing it in another way."""
        call = function.call(node) if isinstance(node, ast.Call) else None
        if call is None or call.name in _ASIDES:
            return Role.STATIC
        value = call.argument(1, "value") if call.name == "store" and not call.receiver else None
        return self.roles[value] if value else Role.STEERS

    def _use(self, function: Function, node: ast.AST, role: Role) -> None:
        steers = role & Role.STATIC or (Role.STEERS if role else Role.VALUE)
        self.roles[node] |= role
        match node:
            case ast.Name():
                self._uses[function, node.id] |= role
            case ast.Attribute() if _is_of_the_type(node):
                self._set_aside(node.value)
            case ast.Call():
                self._use_in_call(function, function.call(node), role, steers)
            case ast.Subscript():
                self._use(function, node.value, role)
                self._set_aside(node.slice)
            case ast.IfExp():
                for part, its in ((node.test, Role.STEERS), (node.body, role), (node.orelse, role)):
                    self._use(function, part, its)
            case ast.NamedExpr():
                self._use(function, node.value, role | self._uses[function, node.target.id])
            case _:
                for child in ast.iter_child_nodes(node):
                    self._use(function, child, steers if isinstance(node, ast.Compare) else role)

    def _use_in_call(self, function: Function, call: Call, role: Role, steers: Role) -> None:
        arguments = [*call.operands, *(keyword.value for keyword in call.node.keywords)]
        roles: dict[ast.expr | None, Role] = {}
        if call.name in _ASIDES:
            self._set_aside(call.node)
            return
        if call.helper is not None:
            self._uses[self.functions[call.helper], "return"] |= role
            for variable, argument in self._handed(call):
                roles[argument] = roles.get(argument, Role.VALUE) | self._uses[variable]
        elif is_access(call) and not call.receiver:
            roles = self._in_access(function, call, role)
        elif is_pure(call):
            places = _OPERANDS.get(call.name) if call.module != "builtins" or call.name not in ("min", "max") else None
            tensors = [one for place, one in enumerate(call.operands) if places is None or place in places]
            roles = dict.fromkeys([*tensors, *(k.value for k in call.node.keywords if k.arg in _TENSOR_KEYWORDS)], role)
            roles |= {call.argument(0, "condition"): steers} if call.name == "where" else {}
        elif call.name in RANGES:
            roles = dict.fromkeys(call.operands, Role.LOOP)
            roles |= {k.value: Role.LOOP for k in call.node.keywords if k.arg in ("arg1", "arg2", "step")}
        elif call.name in ("make_block_ptr", "advance"):
            words = ("base", "shape", "strides", "offsets") if call.name != "advance" else ("base", "offsets")
            roles = {call.argument(place, word): Role.ADDRESS for place, word in enumerate(words)}
        else:
            roles = {one: role | Role.STEERS for one in arguments if not isinstance(one, ast.Constant)}
            buffers = self._points_into(function, call.node)
            for kind in (self.read, self.written, self.steering):
                kind |= buffers
        for argument in arguments:
            if argument in roles:
                self._use(function, argument, roles[argument] | role & Role.STATIC)
            elif any(isinstance(node, ast.Call) and not is_pure(function.call(node)) for node in ast.walk(argument)):
                self._use(function, argument, Role.STEERS)
            else:
                self._use(function, argument, Role.STATIC)

    def _in_access(self, function: Function, call: Call, role: Role) -> dict[ast.expr | None, Role]:
        pointer = call.argument(0, "pointer")
        buffers = (pointer and self._points_into(function, pointer)) or frozenset([_ANYWHERE])
        named = self._pointers if _ANYWHERE in buffers else buffers
        roles: dict[ast.expr | None, Role] = {pointer: Role.ADDRESS}
        self.steering |= buffers if role else set()
        if call.name == "load":
            self.read |= named
            return roles | {call.argument(1, "mask"): Role.MASK, call.argument(2, "other"): role}
        self.written |= named
        steers = _ANYWHERE in self.steering or not self.steering.isdisjoint(named)
        stored = Role.STEERS if steers else Role.VALUE
        if call.name == "atomic_cas":
            return roles | dict.fromkeys([call.argument(1, "cmp"), call.argument(2, "val")], Role.STEERS)
        return roles | {stored_by(call): stored, call.argument(2, "mask"): Role.MASK}

    def _set_aside(self, node: ast.AST) -> None:
        """Its value makes no difference, so its variables take no role from it."""
        self.roles.update(dict.fromkeys(ast.walk(node), Role.STATIC))


def is_access(call: Call) -> bool:
    return call.name in ("load", "store") or call.name.startswith("atomic_")


def is_pure(call: Call) -> bool:
    return call.name in _OPERANDS or call.name in _ELEMENTWISE or call.module.endswith(("libdevice", ".math"))


def stored_by(call: Call) -> ast.expr | None:
    return call.argument(1, "value" if call.name == "store" else "val")


def assigned(node: ast.AST) -> list[str]:
    targets = getattr(node, "targets", None) or filter(None, [getattr(node, "target", None)])
    return [name.id for target in targets for name in ast.walk(target) if isinstance(name, ast.Name)]


def _is_of_the_type(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and node.attr in ("dtype", "type", "shape", "numel")


def functions_in(value: object) -> list[int]:
    match value:
        case ("function", int(index)):
            return [index]
        case tuple():
            return [index for member in value for index in functions_in(member)]
    return []
